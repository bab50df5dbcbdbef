//! Turning triplets into a sorted matrix without repeats.

use super::as_numbers::as_numbers;
use crate::data::{Kind, Number, Sparse, Value};
use crate::kernels::Keys;
use crate::ops::array::{Reduction, Sort, SortedEntries, sorted_order};
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, Piece, Reduce, check_range, pick};

impl Graph {
    /// Sorts the entries, and reduces those at one position to one. An entry out of range fails the run.
    ///
    /// [`Triplets`](crate::Triplets) give a [`Coo`](crate::Coo). The other formats have no repeats, and stay as they are.
    pub fn coalesce<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        reduce: Reduce,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::coalesce(reduce), matrix)
    }
}

declare_ops! {
    coalesce(reduce: Reduce), arity 1 => Coalesce(reduce);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Coalesce(pub Reduce);

impl Coalesce {
    /// `operation`, after a coalesce of each operand that is triplets. Operands that it refuses are left as they are,
    /// so that its error describes what the user gave.
    pub(crate) fn before(operation: impl Operation + Copy, inputs: &[Spec]) -> Option<Decomposition> {
        operation.infer(inputs).ok()?;
        let triplets = (0..inputs.len()).filter(|&port| inputs[port].kind == Kind::Triplets);
        Decomposition::preparing(operation, triplets.map(|port| (port, Op::coalesce(Reduce::Sum))))
    }

    /// Writes the entries and the counted length of `coalesced`, whose rows must have room for whole keys. `sort` is
    /// that of the matrix's entries.
    pub(crate) fn lower_into(&self, node: &mut Lowering<'_>, sort: &Sort, coalesced: &DeviceValue) {
        if sort.lower_in_block(node, (Keys::of(coalesced), coalesced.values()), Some((coalesced, self.0))) {
            return;
        }
        let (keys, values) = sort.scratch(node);
        let has_room = coalesced.spec.capacity >= sort.capacity;
        let spare = if has_room { sort.as_spare(coalesced) } else { sort.scratch(node) };
        sort.lower(node, (keys, values), spare);
        let coalesced = &DeviceValue { spec: coalesced.spec.with_capacity(sort.capacity), ..coalesced.clone() };
        let sorted = SortedEntries { keys, values, len: sort.len, tags: None, positions: None };
        Reduction::Whole(self.0).lower(node, &sorted, Keys::of(coalesced), coalesced);
    }

    pub(crate) fn on_cpu(&self, matrix: &Value) -> Result<Piece, Cause> {
        check_range(matrix)?;
        let order = sorted_order(HostKeys::of(matrix));
        let sorted = Value::from_columns(*matrix.spec(), matrix.columns().iter().map(|column| pick(column, &order)));
        Reduction::Whole(self.0).on_cpu(HostKeys::of(&sorted), sorted.values(), &[], sorted.spec())
    }
}

impl Operation for Coalesce {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        self.0.check(&inputs[0])?;
        Ok(smallvec![inputs[0].sorted()])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        as_numbers(*self, &inputs[0], 1).filter(|_| self.0 == Reduce::Sum)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let matrix = &node.inputs[0];
        if matrix.spec.kind != Kind::Triplets {
            node.alias(matrix.parts.clone(), matrix.len);
            return;
        }
        let len = node.counted_length();
        let coalesced = node.allocate(len);
        self.lower_into(node, &Sort::of_entries(matrix), &coalesced);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        if matrix.spec().kind != Kind::Triplets {
            return Ok(smallvec![matrix.clone()]);
        }
        node.results(self.on_cpu(matrix)?)
    }
}
