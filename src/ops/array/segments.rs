//! Reducing each segment of a list to one member, where a segment's place in the result is known beforehand.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::sort::{Pairs, Sort};
use crate::abi;
use crate::data::{Column, DType, Number, with_number};
use crate::kernels::{Compaction, Keys, RunEndsArgs, SegmentRowsArgs, SegmentValuesArgs, by_type, by_width};
use crate::launch::{DeviceValue, Length, Lowering, Pointer, ScalarArgument};
use crate::ops::support::{GRAIN, HostKeys, Reduce, Segments, column_in_chunks, flagged};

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

    /// Reduces each segment into the values of `out`. An empty one gives the bits `empty`. Member `i` is `values[i]`, or
    /// `values[order[i]]`, and a place out of range fails the run.
    pub(crate) fn reduce_values(
        &self,
        node: &mut Lowering<'_>,
        (values, order): (Pointer, Option<Pointer>),
        (reduce, empty): (Reduce, u64),
        out: &DeviceValue,
    ) {
        self.fold_values(node, (values, order), (reduce, empty), (out, None));
    }

    /// Adds each segment's sum to the element of `out` that `slots` names, and only then rounds.
    pub(crate) fn add_values_to(&self, node: &mut Lowering<'_>, values: Pointer, out: &DeviceValue, slots: Pointer) {
        self.fold_values(node, (values, None), (Reduce::Sum, 0), (out, Some(slots)));
    }

    fn fold_values(
        &self,
        node: &mut Lowering<'_>,
        (values, order): (Pointer, Option<Pointer>),
        (reduce, empty): (Reduce, u64),
        (out, slots): (&DeviceValue, Option<Pointer>),
    ) {
        let dtype = out.spec.dtype;
        let (out, reduce) = (out.values(), reduce.code(dtype));
        let empty = ScalarArgument::Bits(empty);
        let kernels = [by_type!(segment_values, dtype), by_type!(long_segment_values, dtype)];
        self.fold(node, dtype, kernels, |segments| SegmentValuesArgs {
            segments,
            values,
            order,
            out,
            slots,
            empty,
            reduce,
        });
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
    let key = |place: usize| keys.get(order[place] as usize);
    let is_last = column_in_chunks(DType::Bool, order.len(), GRAIN, &|first, flags| {
        let mut own = key(first);
        for (flag, next) in flags.iter_mut().zip(first + 1..) {
            *flag = u8::from(next == order.len() || std::mem::replace(&mut own, key(next)) != own);
        }
    });
    flagged(0, is_last.bytes()).into_iter().map(|place| (place + 1, order[place as usize])).unzip()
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
    let (dtype, members) = (values.dtype(), ends.last().map_or(0, |&end| end as usize));
    let segments_a_chunk = (GRAIN * ends.len() / ((members + ends.len()) * width).max(1)).max(1);
    column_in_chunks(dtype, ends.len() * width, segments_a_chunk * width, &|first, out| {
        let segments = (first / width..).map(|index| segment(ends, index));
        with_number!(dtype, T => {
            let (values, out) = (values.as_slice::<T>(), cast_slice_mut::<_, T>(out));
            match width {
                1 => reduce_values(reduce, (values, order), out.iter_mut().zip(segments)),
                _ => reduce_rows(reduce, (values, order), out.chunks_mut(width).zip(segments)),
            }
        });
    })
}

fn reduce_values<'a, T: Number>(
    reduce: Reduce,
    (values, order): (&[T], Option<&[u32]>),
    segments: impl Iterator<Item = (&'a mut T, Range<usize>)>,
) {
    for (out, members) in segments.filter(|(_, members)| !members.is_empty()) {
        *out = match order.map(|order| &order[members.clone()]) {
            None => reduce.fold(&values[members]),
            // Whether it has one member or two is as good as random, so this selects where it could branch.
            Some(places) if places.len() <= 2 => {
                let ends = [places[0], places[places.len() - 1]].map(|place| values[place as usize]);
                select_unpredictable(places.len() == 1, ends[0], reduce.fold(&ends))
            }
            Some(places) => T::narrow(reduce.fold_as(places, |place| values[place as usize].widen())),
        };
    }
}

fn reduce_rows<'a, T: Number>(
    reduce: Reduce,
    (values, order): (&[T], Option<&[u32]>),
    segments: impl Iterator<Item = (&'a mut [T], Range<usize>)>,
) {
    let mut rows = Vec::new();
    for (out, members) in segments {
        rows.clear();
        rows.extend(members.map(|i| &values[order.map_or(i, |order| order[i] as usize) * out.len()..][..out.len()]));
        match rows[..] {
            [] => {}
            [only] => out.copy_from_slice(only),
            _ => out.iter_mut().enumerate().for_each(|(column, out)| {
                *out = T::narrow(reduce.fold_as(&rows, |row| row[column].widen()));
            }),
        }
    }
}
