//! Reading an array at a list of indices.

use smallvec::smallvec;

use super::checks::check_each;
use super::launching::Move;
use super::pieces::pick;
use crate::data::{Array, DType, Element, Kind, Order, Spec};
use crate::error::{Cause, Fault, Result};
use crate::graph::{CpuNode, Graph, Lowering, Node, Op, Operation, Source, Specs, Values};

impl Graph {
    /// `values[i]` for each `i` of `indices`, such as a sort's permutation. An index out of range fails the run.
    pub fn gather<T: Element>(
        &mut self,
        values: impl Source<Data = Array<T>>,
        indices: impl Source<Data = Array<u32>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::gather(), &[values.port(), indices.port()])
    }
}

impl Op {
    /// See [`Graph::gather`].
    pub fn gather() -> Self {
        Self::new(Gather)
    }
}

#[derive(Debug)]
pub(crate) struct Gather;

impl Operation for Gather {
    fn name(&self) -> &str {
        "gather"
    }

    fn arity(&self) -> usize {
        2
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_array()?;
        inputs[1].expect(Kind::Array, DType::U32)?;
        Ok(smallvec![inputs[0].with_capacity(inputs[1].capacity).with_order(Order::Unknown)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (values, indices) = (&node.inputs[0], &node.inputs[1]);
        let gathered = node.allocate(indices.len);
        let grid = node.map_grid(indices.spec.capacity);
        node.launch(
            "gather_u32",
            grid,
            &[&Move::values(values, &gathered), &values.len, &indices.values(), &indices.len],
        );
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (len, indices) = (node.inputs[0].len(), node.column(1).as_slice::<u32>());
        check_each(indices.len(), |i| (indices[i] as usize >= len).then_some(Fault::OutOfRange))?;
        node.results([pick(node.column(0), indices)])
    }
}
