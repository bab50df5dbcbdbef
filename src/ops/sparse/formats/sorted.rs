//! Checking that triplets already are a sorted matrix.

use crate::data::{Coo, Element, Kind, Triplets, check_sorted};
use crate::ops::support::prelude::*;

impl Graph {
    /// The same entries as a [`Coo`], neither sorted nor copied. One out of range, out of order or repeated fails the run.
    pub fn sorted<T: Element>(&mut self, matrix: impl Source<Data = Triplets<T>>) -> Result<Node<Coo<T>>> {
        self.apply(Op::sorted(), matrix)
    }
}

declare_ops! {
    sorted(), arity 1 => Sorted;
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sorted;

impl Operation for Sorted {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect(Kind::Triplets, inputs[0].dtype)?;
        Ok(smallvec![inputs[0].with_kind(Kind::Coo)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let matrix = &node.inputs[0];
        node.alias(matrix.parts.clone(), matrix.len);
        node.require_sorted(matrix);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let columns = node.inputs[0].columns();
        check_sorted(node.input_specs[0].shape.matrix(), columns[0].as_slice(), columns[1].as_slice())?;
        node.results(columns.iter().cloned())
    }
}
