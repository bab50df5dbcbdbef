//! A merge of two lists of triplets that sorts them together, rather than coalescing each and merging the results.
//!
//! Small lists then take one launch instead of three. Large ones make half as many passes over memory after their top
//! digits, since one kernel sorts each bucket, sums its repeats and combines the two lists.

use super::{Merge, Rule};
use crate::abi;
use crate::data::{Kind, Value};
use crate::error::{Error, Fault};
use crate::kernels::{
    self, Combiner, Compaction, JointMergeArgs, Keys, Move, UnsortedMergeArgs, UnsortedOperand, by_width,
};
use crate::ops::array::{Buckets, Reduction, Sort, SortedEntries};
use crate::ops::sparse::formats::coalesce::Coalesce;
use crate::ops::support::prelude::*;
use crate::ops::support::{Binary, Reduce};

const MOST_IN_ONE_BLOCK: usize = abi::UNSORTED_MERGE_ENTRIES as usize;
/// Up to here each list is coalesced by one block, which is quicker than passes are.
const MOST_COALESCED_APART: usize = (abi::BLOCK_SORT_MAX_ITEMS * abi::BLOCK_SORT_THREADS) as usize;
/// What is added to the index of an entry of B that is out of range.
const SECOND: usize = abi::SECOND_OPERAND_ENTRY as usize;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct UnsortedMerge {
    merge: Merge,
    /// Of the nodes that would have coalesced A and B.
    labels: [String; 2],
}

impl UnsortedMerge {
    /// `merge` after a coalesce of each of these, if its kernels can do that and are quicker.
    pub fn of(merge: Merge, [a, b]: [Spec; 2], labels: [String; 2]) -> Option<Self> {
        let Merge { rule: Rule::Apply(op), mask: None, .. } = merge else { return None };
        // A zero divisor is named by its place in B once that is coalesced, which the kernels never learn.
        let is_possible = a.kind == Kind::Triplets && b.kind == Kind::Triplets && !op.may_fail_on(a.dtype);
        let (row_bits, col_bits) = a.shape.index_bits();
        let suits_buckets = merge == Merge { prune: merge.prune, ..Merge::of_matrices(op) }
            && matches!(a.dtype.size(), 4 | 8)
            && row_bits + col_bits < u64::BITS
            && (MOST_COALESCED_APART + 1..SECOND).contains(&a.capacity.max(b.capacity));
        (is_possible && (a.capacity + b.capacity <= MOST_IN_ONE_BLOCK || suits_buckets))
            .then_some(Self { merge, labels })
    }

    fn lower_in_block(&self, node: &mut Lowering<'_>, [a, b]: [&DeviceValue; 2], result: &DeviceValue) {
        let operand = |of: &DeviceValue| UnsortedOperand {
            rows: of.parts[0],
            cols: of.parts[1],
            values: of.values(),
            len: of.len,
        };
        let (rows, cols) = a.spec.shape.matrix();
        let (sort, grid) = Sort::of_both([a, b], result.len).in_one_block(size_of::<u64>());
        let args = UnsortedMergeArgs {
            a: operand(a),
            b: operand(b),
            out_keys: Keys::of(result),
            values: Move::values(a, result),
            out_len: result.len.counted_word(),
            combiner: Combiner::of(&self.merge, node.inputs, true),
            sort,
            rows,
            cols,
        };
        node.launch(kernels::MERGE_UNSORTED, grid, args);
    }

    /// A prune takes a pass of its own. Until then the result's memory is free for the sort.
    fn lower_in_buckets(&self, node: &mut Lowering<'_>, op: Binary, lists: [&DeviceValue; 2], result: &DeviceValue) {
        let sort = Sort::of_both(lists, node.counted_length());
        let has_room = self.merge.prune.is_some() && result.spec.capacity >= sort.capacity;
        let spare = if has_room { sort.as_spare(result) } else { sort.scratch(node) };
        let buckets = sort.lower_joint(node, lists, spare);
        let Some(threshold) = self.merge.prune else { return merge_buckets(node, op, (&sort, buckets), result) };
        let len = node.counted_length();
        let merged = node.scratch_value(result.spec, len);
        merge_buckets(node, op, (&sort, buckets), &merged);
        let compaction = Compaction::between(node, &merged, result);
        node.compact(compaction, &merged, threshold.get());
    }
}

fn merge_buckets(node: &mut Lowering<'_>, op: Binary, (sort, buckets): (&Sort, Buckets), result: &DeviceValue) {
    let (entries, (keys, values)) = (buckets.entries, buckets.large);
    let grid = sort.window_grid(entries.stride as usize);
    let kernel = match sort.value_bytes {
        4 => by_width!(merge_joint4, sort.key_bytes()),
        _ => by_width!(merge_joint8, sort.key_bytes()),
    };
    // The tags are in the keys. Their pointer is never read, and only says that a run has two sides.
    let large = SortedEntries { keys, values, len: sort.len, tags: Some(values), positions: None };
    let result = DeviceValue { spec: result.spec.with_capacity(sort.capacity), ..result.clone() };
    Reduction::Tagged(op).lower_by(node, &large, (Keys::of(&result), &result), grid.blocks as usize, |node, runs| {
        node.launch(kernel, grid, JointMergeArgs { entries, runs, dtype: result.spec.dtype as u32 });
    });
}

fn coalesced(inputs: &[Spec]) -> Vec<Spec> {
    let (sides, factors) = inputs.split_at(2);
    sides.iter().map(|side| side.with_kind(Kind::Coo)).chain(factors.iter().copied()).collect()
}

impl Operation for UnsortedMerge {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        self.merge.infer(&coalesced(inputs))
    }

    fn error_of_part(&self, cause: &Cause) -> Option<Error> {
        let &Cause::Entry { fault: Fault::OutOfRange, index, .. } = cause else { return None };
        Some(Error::at(&self.labels[index / SECOND], cause.clone().renumbered(|index| index % SECOND)))
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (lists, len) = ([&node.inputs[0], &node.inputs[1]], node.counted_length());
        let result = node.allocate(len);
        match self.merge.rule {
            Rule::Apply(op) if lists[0].spec.capacity + lists[1].spec.capacity > MOST_IN_ONE_BLOCK => {
                self.lower_in_buckets(node, op, lists, &result)
            }
            _ => self.lower_in_block(node, lists, &result),
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let input_specs = &coalesced(node.input_specs);
        let mut inputs: Values = smallvec![];
        for (side, matrix) in node.inputs[..2].iter().enumerate() {
            let columns = Coalesce(Reduce::Sum)
                .on_cpu(matrix)
                .map_err(|cause| cause.renumbered(|index| index + side * SECOND))?;
            inputs.push(Value::from_columns(input_specs[side].with_capacity(columns[0].len()), columns));
        }
        inputs.extend(node.inputs[2..].iter().cloned());
        self.merge.run_on_cpu(&CpuNode { inputs: &inputs, input_specs, output_specs: node.output_specs })
    }
}
