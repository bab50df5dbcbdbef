//! Sorting integers or floats in either direction, and finding only the greatest.

use bytemuck::cast_slice_mut;
use rayon::prelude::*;

use super::Dimensions;
use super::sort::{Sort, sorted_order};
use crate::abi;
use crate::data::{Array, Column, DType, IntOrFloat, Scalar, Value};
use crate::kernels::{
    self, Candidates, Compaction, Keys, ListSelectedArgs, Ranked, SelectDigitArgs, TakeRankedArgs, by_width,
};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{
    GRAIN, HostKeys, InGrains, Keyed, Ranking, column_in_chunks, pick, read_bits, sort_unstable, thread_count,
    vectorised,
};

/// A selection stops once at most this many elements more than are wanted remain.
const SLACK_BITS: u32 = 12;

/// Which way a [`sort`](Graph::sort) goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SortOrder {
    /// The least comes first.
    Ascending,
    /// The greatest comes first.
    Descending,
}

impl SortOrder {
    /// The bits to flip in an element's rank, so that the least key comes first.
    fn flips(self, dtype: DType) -> u64 {
        if self == Self::Descending { Ranking::of(dtype).all_bits } else { 0 }
    }

    /// Fills `ranks` with the keys of the elements from `first` on.
    pub(super) fn read_ranks(self, elements: &Column, first: usize, ranks: &mut [u64]) {
        let (ranking, flips) = (Ranking::of(elements.dtype()), self.flips(elements.dtype()));
        read_bits(elements, first, ranks);
        vectorised(
            #[inline(always)]
            move || ranks.iter_mut().for_each(|bits| *bits = ranking.sorting_rank(*bits) ^ flips),
        );
    }
}

impl Ranked {
    pub(super) fn of(array: &DeviceValue, order: SortOrder) -> Self {
        let (elements, dtype) = (array.values(), array.spec.dtype);
        Self { elements, len: array.len, flips: order.flips(dtype), dtype: dtype as u32, width: dtype.size() as u32 }
    }
}

impl Graph {
    /// The elements in order, and the index that each had. `other.at(indices)` puts another array in the same order.
    ///
    /// NaN is the greatest, −0 equals 0, and equal elements keep their order in either direction.
    #[doc(alias = "argsort")]
    pub fn sort<T: IntOrFloat>(
        &mut self,
        array: impl IntoExpr<Data = Array<T>>,
        order: SortOrder,
    ) -> Result<Keyed<T, u32>> {
        self.apply(Op::sort(order), array)
    }

    /// The first `k` of a descending [`sort`](Self::sort), or all if there are fewer. The others are not sorted.
    ///
    /// A literal `k` bounds the results' capacity. For one that the run gives, the plan learns a reservation.
    pub fn top_k<T: IntOrFloat>(
        &mut self,
        array: impl IntoExpr<Data = Array<T>>,
        k: impl IntoExpr<Data = Scalar<u32>>,
    ) -> Result<Keyed<T, u32>> {
        self.apply_sized(Op::top_k_of, k, array)
    }
}

declare_ops! {
    sort(order: SortOrder), arity 1 => Rank { order, wanted: None };
}

impl Op {
    /// See [`Graph::top_k`]. `k` is a literal, or `Expr::port(1)` for a second operand.
    pub fn top_k(k: impl IntoExpr<Data = Scalar<u32>>) -> Self {
        Self::top_k_of(k)
    }

    fn top_k_of(k: impl Dimensions) -> Self {
        let rank =
            |k: Option<Vec<u32>>| Rank { order: SortOrder::Descending, wanted: Some(k.map_or(u32::MAX, |k| k[0])) };
        Self::sized("top_k", 1, k, rank)
    }
}

/// A sort, or with `wanted` a top-k. The length of a second operand, if there is one, is the run's own k.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Rank {
    order: SortOrder,
    wanted: Option<u32>,
}

impl Rank {
    /// How many elements to find.
    fn wanted(&self, k: Option<&Spec>) -> u32 {
        k.map(|k| k.capacity as u32).or(self.wanted).unwrap_or(u32::MAX)
    }

    /// Lists at most `room` elements, among which are all that are wanted, and returns their count.
    fn select(&self, node: &mut Lowering<'_>, candidates: Candidates, wanted: u32, room: usize) -> Length {
        let (array, capacity) = (candidates.array, node.inputs[0].spec.capacity);
        let selection = node.counters(abi::SELECT_STATE_WORDS as usize);
        let tile = (abi::SELECT_THREADS * abi::SELECT_PACKS * abi::PACK_BYTES / array.width) as usize;
        let grid = node.resident_grid(capacity.div_ceil(tile), 1, abi::SELECT_THREADS);
        let mut chosen = [0u64; 2];
        for (of_index, bits) in [(false, 0..8 * array.width), (true, SLACK_BITS..capacity.next_power_of_two().ilog2())]
        {
            for end in bits.clone().rev().step_by(abi::SELECT_DIGIT_BITS as usize) {
                let shift = (end + 1).saturating_sub(abi::SELECT_DIGIT_BITS).max(bits.start);
                let digit = u64::MAX << shift & !chosen[usize::from(of_index)];
                let (chosen_key, chosen_index) = (chosen[0], chosen[1] as u32);
                let (wanted, room) = (wanted.max(1), room as u32);
                let args = SelectDigitArgs {
                    array,
                    selection,
                    chosen_key,
                    digit,
                    chosen_index,
                    shift,
                    of_index,
                    wanted,
                    room,
                };
                node.launch(kernels::SELECT_NEXT_DIGIT, grid, args);
                chosen[usize::from(of_index)] |= digit;
            }
        }
        let count = node.counted_length();
        let (compaction, grid) = Compaction::counting(node, array.len, capacity, count);
        node.launch(
            by_width!(list_selected, array.width),
            grid,
            ListSelectedArgs { compaction, candidates, selection },
        );
        count
    }
}

impl Operation for Rank {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_array()?;
        inputs[0].expect_numeric_values()?;
        let capacity = inputs[0].capacity.min(self.wanted(inputs.get(1)) as usize);
        Ok(smallvec![Spec::array(inputs[0].dtype, capacity), Spec::array(DType::U32, capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        const INDEX: usize = size_of::<u32>();
        let (operand, k) = (&node.inputs[0], node.inputs.get(1));
        let wanted = self.wanted(k.map(|k| &k.spec));
        let (dtype, width) = (operand.spec.dtype, operand.spec.dtype.size() as u32);
        let array = Ranked::of(operand, self.order);
        let (room, key_bytes) =
            (operand.spec.capacity.min(wanted as usize + (1 << SLACK_BITS)), dtype.size().max(INDEX));
        let candidates =
            Candidates { array, keys: node.scratch(room * key_bytes), indices: node.scratch(room * INDEX) };
        let count = if room < operand.spec.capacity {
            self.select(node, candidates, wanted, room)
        } else {
            node.launch(kernels::LIST_CANDIDATES, node.map_grid(room), candidates);
            operand.len
        };

        let len = match (k, operand.len) {
            (Some(k), _) => k.len,
            (None, Length::Known(len)) => Length::Known(len.min(wanted as usize)),
            (None, len) if self.wanted.is_none() => len,
            _ => node.counted_length(),
        };
        // The last kernel writes the length, unless it is an operand's.
        let out_len = len.word().filter(|_| self.wanted.is_some() && k.is_none());
        let (out, indices) = (node.allocate(len), node.allocate(len).values());
        let sort = Sort {
            idle_bits: Ranking::of(dtype).infinity.count_ones(),
            ..Sort::of_words(candidates.keys, (candidates.indices, INDEX), count, room, 8 * width)
        };
        let order = if self.wanted.is_some() { node.scratch(room * INDEX) } else { indices };
        let (keys, spare) = (node.scratch(room * key_bytes), sort.scratch(node));
        sort.lower(node, (Keys::unsigned(keys, key_bytes), order), spare);
        let args = TakeRankedArgs {
            array,
            keys,
            order,
            out: out.values(),
            out_indices: self.wanted.map(|_| indices),
            out_len,
            wanted,
        };
        node.launch(kernels::TAKE_RANKED, node.map_grid(out.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (elements, wanted) = (node.column(0), self.wanted(node.inputs.get(1).map(Value::spec)) as usize);
        let ranks_from = |first: usize, ranks: &mut [u64]| self.order.read_ranks(elements, first, ranks);
        let order = if wanted < elements.len() {
            first_by_rank(elements.len(), wanted, &ranks_from)
        } else {
            let fill = |first, bytes: &mut [u8]| ranks_from(first, cast_slice_mut(bytes));
            sorted_order(HostKeys::Wide(column_in_chunks(DType::U64, elements.len(), GRAIN, &fill).bits(), 0))
        };
        node.results([pick(elements, &order), order.into()])
    }
}

/// The indices of the `wanted` least of `len` ranks, in order. `ranks_from` fills a slice with those from an index on.
fn first_by_rank(len: usize, wanted: usize, ranks_from: &(dyn Fn(usize, &mut [u64]) + Sync)) -> Vec<u32> {
    const STEP: usize = 1024;
    // Returns the least rank that it dropped.
    let trim = |best: &mut Vec<(u64, u32)>| {
        let dropped = (best.len() > wanted).then(|| best.select_nth_unstable(wanted).1.0);
        best.truncate(wanted);
        dropped
    };
    let part_len = len.div_ceil(thread_count()).max(GRAIN);
    let parts = (0..len).into_par_iter().step_by(part_len).in_grains(1).map(|start| {
        let (end, mut ranks, mut best, mut bar) = (len.min(start + part_len), [0; STEP], Vec::new(), None);
        for first in (start..end).step_by(STEP) {
            let ranks = &mut ranks[..STEP.min(end - first)];
            ranks_from(first, ranks);
            let entries = ranks.iter().zip(first..).map(|(&rank, index)| (rank, index as u32));
            best.extend(entries.filter(|&(rank, _)| bar.is_none_or(|bar| rank < bar)));
            if best.len() > 2 * wanted {
                bar = trim(&mut best);
            }
        }
        best
    });
    let mut best = parts.collect::<Vec<_>>().concat();
    trim(&mut best);
    sort_unstable(&mut best);
    best.into_iter().map(|(_, index)| index).collect()
}
