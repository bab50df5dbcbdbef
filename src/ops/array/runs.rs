//! Reducing each run of equal keys in a sorted array to one entry.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::mark::mark_runs_on_cpu;
use crate::abi;
use crate::data::{Array, Column, Number, Order, SortKey, with_number};
use crate::error::Fault;
use crate::kernels::{Keys, RunsArgs, by_type};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{
    Binary, Counted, HostKeys, Keyed, Piece, Reduce, common_capacity, flagged, join_pieces, keyed_piece,
};

impl Graph {
    /// One entry for each run of equal keys, with its values reduced. A key out of order fails the run.
    pub fn reduce_runs<K: SortKey, T: Number>(
        &mut self,
        keys: impl IntoExpr<Data = Array<K>>,
        values: impl IntoExpr<Data = Array<T>>,
        reduce: Reduce,
    ) -> Result<Keyed<K, T>> {
        self.apply(Op::reduce_runs(reduce), (keys, values))
    }

    /// As [`reduce_runs`](Self::reduce_runs), given where each run goes. `positions` must be the exclusive
    /// [`scan`](Self::scan) of [`mark_unique`](Self::mark_unique).
    pub fn reduce_runs_at<K: SortKey, T: Number>(
        &mut self,
        keys: impl IntoExpr<Data = Array<K>>,
        values: impl IntoExpr<Data = Array<T>>,
        positions: impl IntoExpr<Data = Array<u32>>,
        reduce: Reduce,
    ) -> Result<Keyed<K, T>> {
        self.apply(Op::reduce_runs_at(reduce), (keys, values, positions))
    }

    /// [`merge`](Self::merge) for two operands that are already in one sorted array, A's tagged false and B's true.
    ///
    /// Each operand's values for a key are summed before `op` is applied. In a run of equal keys A's must come first,
    /// as sorting a [`concat_tagged`](Self::concat_tagged) leaves them.
    pub fn merge_runs<K: SortKey, T: Number>(
        &mut self,
        keys: impl IntoExpr<Data = Array<K>>,
        values: impl IntoExpr<Data = Array<T>>,
        tags: impl IntoExpr<Data = Array<bool>>,
        op: Binary,
    ) -> Result<Keyed<K, T>> {
        self.apply(Op::merge_runs(op), (keys, values, tags))
    }

    /// As [`merge_runs`](Self::merge_runs), given where each run goes. `positions` must be the exclusive
    /// [`scan`](Self::scan) of [`mark_unique`](Self::mark_unique), or to multiply or divide, of
    /// [`mark_intersections`](Self::mark_intersections).
    pub fn merge_runs_at<K: SortKey, T: Number>(
        &mut self,
        keys: impl IntoExpr<Data = Array<K>>,
        values: impl IntoExpr<Data = Array<T>>,
        tags: impl IntoExpr<Data = Array<bool>>,
        positions: impl IntoExpr<Data = Array<u32>>,
        op: Binary,
    ) -> Result<Keyed<K, T>> {
        self.apply(Op::merge_runs_at(op), (keys, values, tags, positions))
    }
}

declare_ops! {
    reduce_runs(reduce: Reduce), arity 2 => Runs { reduction: Reduction::Whole(reduce), positioned: false };
    reduce_runs_at(reduce: Reduce), arity 3 => Runs { reduction: Reduction::Whole(reduce), positioned: true };
    merge_runs(op: Binary), arity 3 => Runs { reduction: Reduction::Tagged(op), positioned: false };
    merge_runs_at(op: Binary), arity 4 => Runs { reduction: Reduction::Tagged(op), positioned: true };
}

/// How a run's values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Whole(Reduce),
    /// Each tag's values are summed, and then the two sums combined.
    Tagged(Binary),
}

impl Reduction {
    pub fn is_intersection(self) -> bool {
        matches!(self, Self::Tagged(op) if op.is_intersection())
    }

    fn steps(self) -> (Reduce, Binary) {
        match self {
            Self::Whole(reduce) => (reduce, Binary::Add),
            Self::Tagged(op) => (Reduce::Sum, op),
        }
    }

    /// Reduces the runs of `sorted` into `keys` and `values`, whose counted length it writes.
    pub(crate) fn lower(self, node: &mut Lowering<'_>, sorted: &SortedEntries, keys: Keys, values: &DeviceValue) {
        let (capacity, dtype) = (values.spec.capacity, values.spec.dtype);
        let items = node.items_for(capacity, abi::RUNS_THREADS, 2, abi::RUNS_MAX_ITEMS).max(2);
        let items = if capacity <= 4 * abi::RUNS_THREADS as usize { 4 } else { items };
        let blocks = capacity.div_ceil((items * abi::RUNS_THREADS) as usize);
        let shared = (items * abi::RUNS_THREADS) as usize * (abi::RUNS_ANCHOR_BYTES as usize + dtype.size());
        self.lower_by(node, sorted, (keys, values), blocks, |node, args| {
            let (grid, args) = (Grid::new(blocks, abi::RUNS_THREADS).with_shared(shared), RunsArgs { items, ..args });
            node.launch(by_type!(reduce_runs, dtype), grid.or_larger(), args);
        });
    }

    /// The same, with a first kernel of this many blocks that `launch` adds. That may leave long runs to a second.
    pub(crate) fn lower_by(
        self,
        node: &mut Lowering<'_>,
        sorted: &SortedEntries,
        (keys, values): (Keys, &DeviceValue),
        blocks: usize,
        launch: impl FnOnce(&mut Lowering<'_>, RunsArgs),
    ) {
        /// Up to here, one warp folds the longest possible run in less time than a second launch would add to all.
        const ONE_LAUNCH: usize = 1 << 15;
        let (capacity, dtype) = (values.spec.capacity, values.spec.dtype);
        let tiles = node.tiles(blocks.max(1));

        let most_long_runs = capacity / abi::LONG_RUN as usize;
        let most_chunks = capacity / abi::FOLD_CHUNK as usize + 2 * most_long_runs;
        let long_runs =
            (capacity > ONE_LAUNCH).then(|| node.scratch(most_long_runs * abi::LONG_RUN_RECORD_BYTES as usize));
        let long_counts = long_runs.map(|_| node.counters(2));
        let chunk_sums = long_runs.map(|_| node.scratch(most_chunks * abi::WIDEST_SUM_BYTES as usize));

        let (reduce, op) = self.steps();
        let args = RunsArgs {
            keys: sorted.keys,
            len: sorted.len,
            values: sorted.values,
            tags: sorted.tags,
            positions: sorted.positions,
            tiles,
            out_keys: keys,
            out_values: values.values(),
            out_len: values.len.counted_word(),
            long_runs,
            long_counts,
            chunk_sums,
            items: 0,
            reduce: reduce.code(dtype),
            op: op.code(dtype),
            keep: op.keep(),
        };
        launch(node, args);
        if long_runs.is_some() {
            let warps = abi::RUNS_THREADS as usize / 32;
            let grid = node.resident_grid(most_chunks.div_ceil(warps), 4, abi::RUNS_THREADS);
            node.launch(by_type!(reduce_long_runs, dtype), grid.or_larger(), args).continues = true;
        }
    }

    /// Reduces sorted entries into columns whose keys take the form of `like`. Without tags, `tags` is empty.
    pub(crate) fn on_cpu(self, keys: HostKeys<'_>, values: &Column, tags: &[u8], like: &Spec) -> Result<Piece, Cause> {
        join_pieces(keys.len(), keys.len(), &|range| {
            with_number!(values.dtype(), T => {
                let (keys, values) = self.runs_starting_in::<T>(range, keys, values.as_slice(), tags)?;
                Ok(keyed_piece(like, keys, values.into()))
            })
        })
    }

    fn runs_starting_in<T: Number>(
        self,
        range: Range<usize>,
        keys: HostKeys<'_>,
        values: &[T],
        tags: &[u8],
    ) -> Result<(Vec<u64>, Vec<T>), Cause> {
        let (reduce, op) = self.steps();
        let mut flags = vec![0; range.len()];
        keys.mark_starts(range.start, &mut flags);
        let mut starts = flagged(range.start, &flags);
        starts.extend(starts.last().map(|&last| keys.run_end(last as usize) as u32));
        let mut reduced = (Vec::with_capacity(starts.len()), Vec::with_capacity(starts.len()));
        for ends in starts.windows(2) {
            let (start, end) = (ends[0] as usize, ends[1] as usize);
            if tags.is_empty() && end - start <= 2 {
                // Whether a key is repeated is as good as random, so this selects where it could branch.
                let pair = reduce.fold(&[values[start], values[end - 1]]);
                reduced.extend([(keys.get(start), select_unpredictable(end - start == 1, values[start], pair))]);
                continue;
            }
            let split = tags.get(start..end).map_or(end, |tags| start + tags.partition_point(|&tag| tag == 0));
            let value = match (&values[start..split], &values[split..end]) {
                ([], _) | (_, []) if op.is_intersection() => continue,
                (a, []) => reduce.fold(a),
                ([], b) => op.of_b(reduce.fold(b)),
                (a, b) => op.of_both(reduce.fold(a), reduce.fold(b)).ok_or_else(|| Fault::DivisionByZero.at(split))?,
            };
            reduced.extend([(keys.get(start), value)]);
        }
        Ok(reduced)
    }
}

/// Entries on the device whose order, tags and positions are proved or checked.
pub(crate) struct SortedEntries {
    pub keys: Keys,
    pub values: Pointer,
    pub len: Length,
    pub tags: Option<Pointer>,
    pub positions: Option<Pointer>,
}

/// Its operands are keys, values, tags if the reduction has them, and positions if it is `positioned`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Runs {
    pub reduction: Reduction,
    pub positioned: bool,
}

impl Runs {
    fn is_tagged(&self) -> bool {
        matches!(self.reduction, Reduction::Tagged(_))
    }
}

impl Operation for Runs {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (keys, values, capacity) = (inputs[0], inputs[1], common_capacity(inputs));
        keys.expect_keys()?;
        values.expect_array()?;
        let (reduce, op) = self.reduction.steps();
        reduce.check(&values).and(op.check(&values))?;
        if self.is_tagged() {
            inputs[2].expect_flags()?;
        }
        if self.positioned {
            inputs[inputs.len() - 1].expect_indices()?;
        }
        Ok(smallvec![keys.with_capacity(capacity).with_order(Order::Unique), Spec::array(values.dtype, capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (inputs, len) = (node.inputs, node.common_length(node.inputs));
        let (keys, tags) = (Keys::of(&inputs[0]), self.is_tagged().then(|| inputs[2].values()));
        node.require_order(&inputs[0], Order::Sorted, tags);
        let counted = Counted::Runs(keys, tags.filter(|_| self.reduction.is_intersection()));
        let positions = self.positioned.then(|| node.require_positions(&inputs[inputs.len() - 1], counted));

        let reduced_len = node.counted_length();
        let (reduced_keys, reduced_values) = (node.allocate(reduced_len), node.allocate(reduced_len));
        let sorted = SortedEntries { keys, values: inputs[1].values(), len, tags, positions };
        self.reduction.lower(node, &sorted, Keys::of(&reduced_keys), &reduced_values);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..node.inputs.len())?;
        let (keys, tags) = (HostKeys::of(&node.inputs[0]), self.is_tagged().then(|| node.column(2).bytes()));
        node.require_order(0, Order::Sorted, tags)?;
        if self.positioned {
            let flags = mark_runs_on_cpu(keys, tags.filter(|_| self.reduction.is_intersection()));
            node.require_positions(node.inputs.len() - 1, flags.bytes())?;
        }
        node.results(self.reduction.on_cpu(keys, node.column(1), tags.unwrap_or_default(), &node.output_specs[0])?)
    }
}
