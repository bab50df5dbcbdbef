//! The sum of many matrices, rounded once.

use smallvec::smallvec;

use super::join::{Join, Joined, join_on_cpu};
use super::{Coalesce, Reduce};
use crate::data::{Coo, Entries, Kind, Number, Spec, Value};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Lowering, Node, Op, Operation, Placed, Prerequisite, Source, Specs, Values};

impl Graph {
    /// The sum of one or more matrices of one shape, wherever any has an entry.
    ///
    /// A chain of [`add`](Self::add)s rounds at each step. This sums each position's values as [`Reduce::Sum`] does, in
    /// the order of the operands, and rounds once. [`Triplets`](crate::Triplets) are first coalesced.
    pub fn sum<T: Number>(&mut self, matrices: &[impl Source<Data: Entries<Element = T>>]) -> Result<Node<Coo<T>>> {
        self.apply(Op::sum(matrices.len()), &Vec::from_iter(matrices.iter().map(|matrix| matrix.port())))
    }
}

impl Op {
    /// See [`Graph::sum`]. It has a port for each of its `operands`.
    pub fn sum(operands: usize) -> Self {
        Self::new(Sum { operands })
    }
}

#[derive(Debug)]
struct Sum {
    operands: usize,
}

impl Operation for Sum {
    fn name(&self) -> &str {
        "sum"
    }

    fn arity(&self) -> usize {
        self.operands
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let first = inputs.first().ok_or(Cause::MissingPort(0))?;
        first.expect_number_values()?;
        for matrix in inputs {
            matrix.expect_entries()?;
            matrix.expect(matrix.kind, first.dtype)?;
            first.expect_same_shape(matrix)?;
        }
        Ok(smallvec![first.with_kind(Kind::Coo).with_capacity(inputs.iter().map(|matrix| matrix.capacity).sum())])
    }

    fn prerequisite(&self, inputs: &[Spec]) -> Option<Prerequisite> {
        Coalesce::before(inputs)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let operands = Vec::from_iter(node.inputs.iter().map(|Placed { spec, parts, len }| Joined {
            len: *len,
            capacity: spec.capacity,
            arrays: std::array::from_fn(|part| Some(parts[part])),
        }));
        let spec = node.output_specs[0].with_kind(Kind::Triplets);
        let widths = [size_of::<u32>(), size_of::<u32>(), spec.dtype.size()];
        let parts = widths.map(|width| node.scratch(spec.capacity * width));
        let join = Join { copies: std::array::from_fn(|part| Some((parts[part], widths[part]))), addresses: None };
        let len = join.lower(node, &operands);
        let sum_len = node.counted_length();
        let sum = node.allocate(sum_len);
        Coalesce(Reduce::Sum).lower_into(node, &Placed { spec, parts: parts.into(), len }, &sum);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let part = |part| join_on_cpu(&Vec::from_iter(node.inputs.iter().map(|matrix| &matrix.columns()[part])));
        let triplets = Value::from_columns(node.output_specs[0].with_kind(Kind::Triplets), [0, 1, 2].map(part));
        node.results(Coalesce(Reduce::Sum).on_cpu(&triplets)?)
    }
}
