//! Reducing each segment of a list to one member, where a segment's place in the result is known beforehand.

use std::ops::Range;

use rayon::prelude::*;

use super::sort::{Pairs, Sort};
use crate::abi;
use crate::data::{Column, DType, Number, with_number};
use crate::kernels::{Compaction, Keys, RunEndsArgs, SegmentRowsArgs, SegmentValuesArgs, by_type, by_width};
use crate::launch::{DeviceValue, Length, Lowering, Pointer, ScalarArgument};
use crate::ops::support::{GRAIN, HostKeys, InGrains, Reduce, Segments};

const FOLD_WIDTH: usize = abi::FOLD_WIDTH as usize;

impl Segments {
    /// The rows of a [`Csr`](crate::Csr).
    pub(crate) fn of_rows(matrix: &DeviceValue) -> Self {
        let ((rows, cols), ends) = (matrix.spec.shape.matrix(), matrix.parts[0].plus(size_of::<u32>()));
        let (most_segments, len, capacity) = (rows as usize, matrix.len, matrix.spec.capacity);
        Self { ends, count: Length::Known(most_segments), most_segments, len, capacity, longest: cols as usize }
    }

    /// One segment for each entry of `result`.
    pub(crate) fn behind(result: &DeviceValue, ends: Pointer, len: Length, capacity: usize) -> Self {
        Self { ends, count: result.len, most_segments: result.spec.capacity, len, capacity, longest: capacity }
    }

    /// Reduces each segment into the values of `out`. An empty one gives zero. Member `i` is `values[i]`, or
    /// `values[order[i]]`, and a place out of range fails the run.
    pub(crate) fn reduce_values(
        &self,
        node: &mut Lowering<'_>,
        (values, order): (Pointer, Option<Pointer>),
        reduce: Reduce,
        out: &DeviceValue,
    ) {
        self.fold_values(node, (values, order), reduce, (out, None));
    }

    /// Adds each segment's sum to the element of `out` that `slots` names, and only then rounds.
    pub(crate) fn add_values_to(&self, node: &mut Lowering<'_>, values: Pointer, out: &DeviceValue, slots: Pointer) {
        self.fold_values(node, (values, None), Reduce::Sum, (out, Some(slots)));
    }

    fn fold_values(
        &self,
        node: &mut Lowering<'_>,
        (values, order): (Pointer, Option<Pointer>),
        reduce: Reduce,
        (out, slots): (&DeviceValue, Option<Pointer>),
    ) {
        let dtype = out.spec.dtype;
        let (out, reduce) = (out.values(), reduce.code(dtype));
        let kernels = [by_type!(segment_values, dtype), by_type!(long_segment_values, dtype)];
        self.fold(node, dtype, kernels, |segments| SegmentValuesArgs { segments, values, order, out, slots, reduce });
    }

    /// The same where member `i` is the row at `rows[i]`. Each result is rounded, and then multiplied by any `factor`.
    pub(crate) fn reduce_rows(
        &self,
        node: &mut Lowering<'_>,
        (rows, factor): (Pointer, Option<ScalarArgument>),
        reduce: Reduce,
        out: &DeviceValue,
    ) {
        let (dtype, width, threads) = (out.spec.dtype, out.spec.row_len(), abi::SEGMENT_THREADS as usize);
        let pack = abi::PACK_BYTES as usize / dtype.size();
        let (packs, short, long) = match dtype {
            DType::F16 | DType::BF16 | DType::F32 if width.is_multiple_of(pack) => (
                width / pack,
                by_type!(segment_packs, dtype, [F16, BF16, F32]),
                by_type!(long_segment_packs, dtype, [F16, BF16, F32]),
            ),
            _ => (width, by_type!(segment_rows, dtype), by_type!(long_segment_rows, dtype)),
        };
        let blocks = |rows: usize| (rows * packs).div_ceil(threads);

        let whole_groups = self.capacity / FOLD_WIDTH;
        let wide_bytes = with_number!(dtype, T => size_of::<<T as crate::data::Arithmetic>::Wide>());
        let args = SegmentRowsArgs {
            count: self.count,
            ends: self.ends,
            rows,
            out: out.values(),
            long_segments: node.scratch(whole_groups * abi::LONG_SEGMENT_BYTES as usize),
            long_counts: node.counters(2),
            partials: node.scratch(2 * whole_groups * width * wide_bytes),
            arrivals: node.scratch(whole_groups * packs * size_of::<u64>()),
            packs: packs as u32,
            reduce: reduce.code(dtype),
            scaled: factor.is_some(),
            factor: factor.unwrap_or_default(),
        };
        node.launch(short, node.resident_grid(blocks(self.most_segments), 20, abi::SEGMENT_THREADS), args);
        if self.capacity > FOLD_WIDTH {
            let grid = node.resident_grid(blocks(2 * whole_groups), 4, abi::SEGMENT_THREADS);
            node.launch(long, grid, args).continues = true;
        }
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
    let lasts = (0..order.len()).into_par_iter().in_grains(GRAIN).filter(|&place| key(place) != key(place + 1));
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
        let rows = reduced.par_chunks_mut(width.max(1)).enumerate().in_grains(GRAIN.div_ceil(width.max(1)));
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
