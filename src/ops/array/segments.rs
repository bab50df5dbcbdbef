//! Reducing each segment of a list to one member, where a segment's place in the result is known beforehand.

use std::ops::Range;

use rayon::prelude::*;

use super::sort::{Pairs, Sort};
use crate::abi;
use crate::data::{Column, DType, Number, with_number};
use crate::kernels::{Compaction, Keys, RunEndsArgs, SegmentsArgs, by_type, by_width};
use crate::launch::{DeviceValue, Grid, Length, Lowering, Pointer, ScalarArgument};
use crate::ops::support::{GRAIN, HostKeys, Reduce};

const FOLD_WIDTH: usize = abi::FOLD_WIDTH as usize;

/// Where the members of segments are, on the device.
#[derive(Clone, Copy)]
pub(crate) enum Members {
    /// Member `i` is `values[i]`, or `values[order[i]]`. A place out of range fails the run.
    Values { values: Pointer, order: Option<Pointer> },
    /// Member `i` is the row at `addresses[i]`. Each result is rounded, and then multiplied by any `factor`.
    Rows { addresses: Pointer, factor: Option<ScalarArgument> },
}

/// Segments on the device, one for each entry of a result.
pub(crate) struct Segments {
    /// They never fall, and the last is `len`.
    pub ends: Pointer,
    pub members: Members,
    pub len: Length,
    pub capacity: usize,
}

impl Segments {
    /// Reduces each segment into the values of `out`. An empty one gives zero.
    pub(crate) fn lower(&self, node: &mut Lowering<'_>, reduce: Reduce, out: &DeviceValue) {
        let (dtype, width, threads) = (out.spec.dtype, out.spec.row_len(), abi::SEGMENT_THREADS as usize);
        let pack = abi::PACK_BYTES as usize / dtype.size();
        let is_packed = matches!(dtype, DType::F16 | DType::BF16 | DType::F32) && width.is_multiple_of(pack);
        let packs = if is_packed { width / pack } else { width };
        let tile = self.tile(node, out);
        let multiprocessors = node.target.multiprocessors;
        let grid = |rows: usize, blocks_per_sm: usize| {
            Grid::new((rows * packs).div_ceil(threads).min(multiprocessors * blocks_per_sm), abi::SEGMENT_THREADS)
        };
        let (kernel, first_grid, values, order, rows, factor) = match self.members {
            Members::Values { values, order } => {
                let grid = Grid::new(out.spec.capacity.div_ceil(tile), abi::SEGMENT_THREADS);
                (by_type!(segment_values, dtype), grid, Some(values), order, None, None)
            }
            Members::Rows { addresses, factor } => {
                let kernel = if is_packed {
                    by_type!(segment_packs, dtype, [F16, BF16, F32])
                } else {
                    by_type!(segment_rows, dtype)
                };
                (kernel, grid(out.spec.capacity, 20), None, None, Some(addresses), factor)
            }
        };

        let whole_groups = self.capacity / FOLD_WIDTH;
        let wide_bytes = with_number!(dtype, T => size_of::<<T as crate::data::Arithmetic>::Wide>());
        let (long_segments, long_counts) =
            (node.scratch(whole_groups * abi::LONG_SEGMENT_BYTES as usize), node.counters(2));
        let partials = node.scratch(2 * whole_groups * width * wide_bytes);
        let arrivals = node.scratch(whole_groups * packs * size_of::<u64>());
        let args = SegmentsArgs {
            count: out.len,
            len: self.len,
            ends: self.ends,
            values,
            order,
            rows,
            out: out.values(),
            long_segments,
            long_counts,
            partials,
            arrivals,
            packs: packs as u32,
            tile: tile as u32,
            reduce: reduce as u32,
            scaled: factor.is_some(),
            factor: factor.unwrap_or_default(),
        };
        node.launch(kernel, first_grid, args);
        if self.capacity > FOLD_WIDTH {
            let kernel = if is_packed {
                by_type!(long_segment_packs, dtype, [F16, BF16, F32])
            } else {
                by_type!(long_segments, dtype)
            };
            node.launch(kernel, grid(2 * whole_groups, 4), args).continues = true;
        }
    }

    /// Segments of values a block: as many as its shared memory holds on average, unless that leaves the device idle.
    fn tile(&self, node: &Lowering<'_>, out: &DeviceValue) -> usize {
        let (count, staged) = (out.spec.capacity, abi::SEGMENT_STAGED_BYTES as usize / out.spec.dtype.size());
        let fitting = count * (staged - staged / 8) / self.capacity.max(1);
        let spread = count.div_ceil(2 * node.target.multiprocessors);
        fitting.min(spread).clamp(32, (abi::SEGMENT_THREADS * abi::SEGMENT_MAX_ITEMS) as usize)
    }
}

impl Sort {
    /// Sorts the values into `order`, writes each distinct key to `keys`, and where its run ends to `ends`.
    pub(crate) fn lower_grouping(
        &self,
        node: &mut Lowering<'_>,
        (order, spare): (Pointer, Pairs),
        (keys, ends, count): (Keys, Pointer, Length),
    ) {
        let sorted = node.scratch(self.capacity * self.key_bytes());
        self.lower(node, (Keys::unsigned(sorted, self.key_bytes()), order), spare);
        let (compaction, grid) = Compaction::counting(node, self.len, self.capacity, count);
        let args = RunEndsArgs { compaction, keys: sorted, out_keys: keys, ends };
        node.launch(by_width!(run_ends, self.key_bytes()), grid, args);
    }
}

/// Where each run of equal keys ends once they are in `order`, and the index of a key of each.
pub(crate) fn group_on_cpu(keys: HostKeys<'_>, order: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let key = |place: usize| order.get(place).map(|&index| keys.get(index as usize));
    let lasts = (0..order.len()).into_par_iter().with_min_len(GRAIN).filter(|&place| key(place) != key(place + 1));
    lasts.map(|place| (place as u32 + 1, order[place])).unzip()
}

fn segment(ends: &[u32], index: usize) -> Range<usize> {
    index.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[index] as usize
}

/// Reduces each segment of the rows of `width` in `values`. Member `i` is row `order[i]`, or else row `i`.
pub(crate) fn reduce_on_cpu(
    reduce: Reduce,
    ends: &[u32],
    values: &Column,
    order: Option<&[u32]>,
    width: usize,
) -> Column {
    fn typed<T: Number>(reduce: Reduce, ends: &[u32], values: &[T], order: Option<&[u32]>, width: usize) -> Vec<T> {
        let mut reduced = vec![T::zeroed(); ends.len() * width];
        let rows = reduced.par_chunks_mut(width.max(1)).with_min_len(GRAIN.div_ceil(width.max(1))).enumerate();
        rows.for_each_init(Vec::new, |members, (index, row)| {
            for (column, out) in row.iter_mut().enumerate().filter(|_| !segment(ends, index).is_empty()) {
                members.clear();
                let places = segment(ends, index).map(|i| order.map_or(i, |order| order[i] as usize));
                members.extend(places.map(|place| values[place * width + column]));
                *out = reduce.fold(members);
            }
        });
        reduced
    }
    with_number!(values.dtype(), T => typed::<T>(reduce, ends, values.as_slice(), order, width).into())
}
