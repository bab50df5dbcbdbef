//! Checking that triplets already are a sorted matrix.

use smallvec::smallvec;

use crate::data::{Coo, Element, Kind, Spec, Triplets, check_sorted};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Source, Specs, Values};
use crate::kernels::{self, CheckEntriesArgs};
use crate::launch::{DeviceValue, Lowering};

impl Graph {
    /// The same entries as a [`Coo`], neither sorted nor copied. One out of range, out of order or repeated fails the run.
    pub fn sorted<T: Element>(&mut self, matrix: impl Source<Data = Triplets<T>>) -> Result<Node<Coo<T>>> {
        self.apply(Op::sorted(), &[matrix.port()])
    }
}

impl Op {
    /// See [`Graph::sorted`].
    pub fn sorted() -> Self {
        Self::new(Sorted)
    }
}

#[derive(Debug)]
struct Sorted;

impl Operation for Sorted {
    fn name(&self) -> &str {
        "sorted"
    }

    fn arity(&self) -> usize {
        1
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect(Kind::Triplets, inputs[0].dtype)?;
        Ok(smallvec![inputs[0].with_kind(Kind::Coo)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let DeviceValue { spec, parts, len } = &node.inputs[0];
        let (row_count, col_count) = spec.shape.matrix();
        node.alias(parts.clone(), *len);
        let args = CheckEntriesArgs { rows: parts[0], cols: parts[1], len: *len, row_count, col_count };
        node.launch(kernels::CHECK_ENTRIES, node.map_grid(spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let columns = node.inputs[0].columns();
        check_sorted(node.input_specs[0].shape.matrix(), columns[0].as_slice(), columns[1].as_slice())?;
        node.results(columns.iter().cloned())
    }
}
