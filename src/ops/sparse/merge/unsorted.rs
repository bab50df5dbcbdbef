//! A merge of two small lists of triplets in one launch, where coalescing each and then merging would take three.

use super::{Merge, Rule};
use crate::abi;
use crate::data::{Kind, Value};
use crate::error::{Error, Fault};
use crate::kernels::{self, Combiner, Keys, Move, UnsortedMergeArgs, UnsortedOperand};
use crate::ops::array::Sort;
use crate::ops::sparse::formats::coalesce::Coalesce;
use crate::ops::support::Reduce;
use crate::ops::support::prelude::*;

/// It is also what is added to the index of an entry of B that is out of range.
const MOST_ENTRIES: usize = abi::UNSORTED_MERGE_ENTRIES as usize;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct UnsortedMerge {
    merge: Merge,
    /// Of the nodes that would have coalesced A and B.
    labels: [String; 2],
}

impl UnsortedMerge {
    /// `merge` after a coalesce of each of these, if one block can do it all.
    pub fn of(merge: Merge, [a, b]: [Spec; 2], labels: [String; 2]) -> Option<Self> {
        let Merge { rule: Rule::Apply(op), mask: None, .. } = merge else { return None };
        // A zero divisor is named by its place in B once that is coalesced, which the kernel never learns.
        let may_fail = op.may_fail_on(a.dtype);
        let fits = a.kind == Kind::Triplets && b.kind == Kind::Triplets && a.capacity + b.capacity <= MOST_ENTRIES;
        (fits && !may_fail).then_some(Self { merge, labels })
    }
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
        Some(Error::at(&self.labels[index / MOST_ENTRIES], cause.clone().renumbered(|index| index % MOST_ENTRIES)))
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (a, b, len) = (&node.inputs[0], &node.inputs[1], node.counted_length());
        let (result, (rows, cols)) = (node.allocate(len), a.spec.shape.matrix());
        let operand = |of: &DeviceValue| UnsortedOperand {
            rows: of.parts[0],
            cols: of.parts[1],
            values: of.values(),
            len: of.len,
        };
        let (sort, grid) =
            Sort { capacity: a.spec.capacity + b.spec.capacity, ..Sort::of_entries(a) }.in_one_block(size_of::<u64>());
        let (out_keys, values, combiner) =
            (Keys::of(&result), Move::values(a, &result), Combiner::of(&self.merge, node.inputs, true));
        let args = UnsortedMergeArgs {
            a: operand(a),
            b: operand(b),
            out_keys,
            values,
            out_len: len.counted_word(),
            combiner,
            sort,
            rows,
            cols,
        };
        node.launch(kernels::MERGE_UNSORTED, grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let input_specs = &coalesced(node.input_specs);
        let mut inputs: Values = smallvec![];
        for (side, matrix) in node.inputs[..2].iter().enumerate() {
            let columns = Coalesce(Reduce::Sum)
                .on_cpu(matrix)
                .map_err(|cause| cause.renumbered(|index| index + side * MOST_ENTRIES))?;
            inputs.push(Value::from_columns(input_specs[side].with_capacity(columns[0].len()), columns));
        }
        inputs.extend(node.inputs[2..].iter().cloned());
        self.merge.run_on_cpu(&CpuNode { inputs: &inputs, input_specs, output_specs: node.output_specs })
    }
}
