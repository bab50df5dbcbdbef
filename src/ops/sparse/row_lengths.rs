//! The number of entries in each row of a matrix.

use super::select::lengths::RowLengthsAt;
use crate::data::{Array, Csr, DType, Element, Kind, Sparse};
use crate::ops::expression::{Axis, IntoExpr, Tree};
use crate::ops::support::Reduce;
use crate::ops::support::prelude::*;

impl Graph {
    /// The number of entries that each row stores. Zeros count, and so does each repeat in [`Triplets`](crate::Triplets).
    #[doc(alias("degrees", "getnnz"))]
    pub fn row_lengths(&mut self, matrix: impl Source<Data: Sparse>) -> Result<Node<Array<u32>>> {
        self.apply(Op::row_lengths(), matrix)
    }

    /// The same for only these rows of a `Csr`, at a cost that does not grow with the matrix. A row out of range fails the run.
    pub fn row_lengths_at<T: Element>(
        &mut self,
        matrix: impl Source<Data = Csr<T>>,
        rows: impl IntoExpr<Data = Array<u32>>,
    ) -> Result<Node<Array<u32>>> {
        self.apply(Op::row_lengths_at(), (matrix, rows))
    }
}

declare_ops! {
    row_lengths(), arity 1 => RowLengths;
    row_lengths_at(), arity 2 => Decomposition::new(row_lengths_at);
}

fn row_lengths_at(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let matrix = steps.uncount(operands[0])?;
    let row_count = steps.count_of(matrix, 0)?;
    Ok(smallvec![steps.step(RowLengthsAt, &[matrix.value, operands[1], row_count])?])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct RowLengths;

impl Operation for RowLengths {
    fn is_light(&self) -> bool {
        true
    }

    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Indexed
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some("rc->r")
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        Ok(smallvec![Spec::array(DType::U32, inputs[0].shape[0] as usize)])
    }

    /// Without row offsets, it counts the entries one by one.
    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        let counting = Decomposition::new(|steps, operands| {
            let matrix = steps.tree_of(operands[0]);
            let zeros = matrix.each_line(Axis::Rows).filled_with(Tree::constant(0u32));
            Ok(smallvec![steps.apply(Op::scatter(Reduce::Sum), (zeros, matrix.coordinates(Axis::Rows), 1u32))?])
        });
        (inputs[0].kind != Kind::Csr).then_some(counting)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.line_lengths(node.inputs[0].parts[0]);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let offsets = node.inputs[0].columns()[0].as_slice::<u32>();
        node.results([Vec::from_iter(offsets.windows(2).map(|ends| ends[1] - ends[0])).into()])
    }
}
