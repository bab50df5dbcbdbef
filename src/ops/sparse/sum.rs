//! Many matrices as one: their entries end to end, or their sum rounded once.

use smallvec::SmallVec;

use super::formats::coalesce::Coalesce;
use super::formats::convert::Convert;
use crate::data::{Kind, Number, Sparse, Triplets, Value};
use crate::ops::array::Sort;
use crate::ops::support::prelude::*;
use crate::ops::support::{Join, Joined, Reduce, join_on_cpu};

impl Graph {
    /// The sum of one or more matrices of one shape, wherever any has an entry.
    ///
    /// A chain of [`add`](Self::add)s rounds at each step. This sums each position's values as [`Reduce::Sum`] does, in
    /// the order of the operands, and rounds once. [`Triplets`](crate::Triplets) are first coalesced.
    pub fn sum<M: Sparse<Element: Number>>(&mut self, matrices: &[impl Source<Data = M>]) -> Result<Node<M::Sorted>> {
        self.apply(Op::sum(matrices.len()), matrices)
    }

    /// The entries of one or more matrices of one shape, end to end. Nothing is sorted or checked, so one
    /// [`coalesce`](Self::coalesce) afterwards is enough for all of them.
    pub fn concat_entries<M: Sparse>(
        &mut self,
        matrices: &[impl Source<Data = M>],
    ) -> Result<Node<Triplets<M::Element>>> {
        self.apply(Op::concat_entries(matrices.len()), matrices)
    }
}

declare_ops! {
    /// It has a port for each of its `operands`.
    sum(operands: usize), arity operands => Sum { operands };
    /// It has a port for each of its `operands`.
    concat_entries(operands: usize), arity operands => ConcatEntries { operands };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Sum {
    operands: usize,
}

impl Sum {
    /// Its steps if any operand is compressed. The result has the first operand's format.
    fn of_entries(self, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
        let format = steps.spec(operands[0]).kind;
        let sum = steps.as_entries(operands[0], |steps, first| {
            let others = operands[1..].iter().map(|&other| steps.entries_beside(format, other));
            let terms = [Ok(first)].into_iter().chain(others).collect::<Result<Ports>>()?;
            steps.step(self, &terms)
        });
        Ok(smallvec![sum?])
    }
}

impl Operation for Sum {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let triplets = joined_spec(inputs)?;
        triplets.expect_number_values()?;
        triplets.check_size()?;
        Ok(smallvec![triplets.with_kind(Kind::Coo).without_repeats()])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        if self.infer(inputs).is_ok() && inputs.iter().any(Spec::is_compressed) {
            return Some(Decomposition::of(*self, Self::of_entries));
        }
        Coalesce::before(*self, inputs)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let capacity = node.inputs.iter().map(|matrix| matrix.spec.capacity).sum();
        let spec = node.output_specs[0].with_kind(Kind::Triplets).with_capacity(capacity);
        let parts: SmallVec<[_; 3]> =
            spec.parts().iter().map(|(dtype, count)| node.scratch(count * dtype.size())).collect();
        let (len, sum_len) = (join_entries(node, &parts), node.counted_length());
        let sum = node.allocate(sum_len);
        Coalesce(Reduce::Sum).lower_into(node, &Sort::of_entries(&DeviceValue::new(spec, parts, len)), &sum);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results(Coalesce(Reduce::Sum).on_cpu(&join_entries_on_cpu(node))?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ConcatEntries {
    operands: usize,
}

impl Operation for ConcatEntries {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![joined_spec(inputs)?])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Convert::before(*self, inputs, Kind::Triplets)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (starts, bytes) = node.output_specs[0].packed();
        let memory = node.result_part(bytes);
        let parts = Vec::from_iter(starts.into_iter().map(|start| memory.plus(start)));
        let len = join_entries(node, &parts);
        node.alias(parts, len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![join_entries_on_cpu(node)])
    }
}

/// The triplets that hold all these matrices' entries.
fn joined_spec(matrices: &[Spec]) -> Result<Spec, Cause> {
    let first = matrices.first().ok_or(Cause::MissingPort(0))?;
    for matrix in matrices {
        matrix.expect_sparse()?;
        matrix.expect(matrix.kind, first.dtype)?;
        first.expect_same_shape(matrix)?;
    }
    Ok(first.with_kind(Kind::Triplets).with_capacity(matrices.iter().map(|matrix| matrix.capacity).sum()))
}

/// Copies every operand's rows, columns and values to `parts`, and returns their length.
fn join_entries(node: &mut Lowering<'_>, parts: &[Pointer]) -> Length {
    let operands = Vec::from_iter(node.inputs.iter().map(|DeviceValue { spec, parts, len, .. }| Joined {
        len: *len,
        capacity: spec.capacity,
        arrays: std::array::from_fn(|part| Some(parts[part])),
    }));
    let widths = [size_of::<u32>(), size_of::<u32>(), node.output_specs[0].dtype.size()];
    Join { copies: std::array::from_fn(|part| Some((parts[part], widths[part]))), addresses: None }
        .lower(node, &operands)
}

fn join_entries_on_cpu(node: &CpuNode<'_>) -> Value {
    let part = |part| join_on_cpu(&Vec::from_iter(node.inputs.iter().map(|matrix| &matrix.columns()[part])));
    Value::from_columns(node.output_specs[0].with_kind(Kind::Triplets), [0, 1, 2].map(part))
}
