//! Multiplying each row, or each column, by a factor of its own.

use super::formats::coalesce::Coalesce;
use super::formats::offsets::expand_on_cpu;
use crate::data::{Array, Kind, Number, Sparse};
use crate::kernels::{self, Change, ScaleLinesArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{revalued, scale_on_cpu};

impl Graph {
    /// Multiplies row `i` by `factors[i]`. The run fails unless there is one factor for each row.
    pub fn scale_rows<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        factors: impl IntoExpr<Data = Array<M::Element>>,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::scale_rows(), (matrix, factors))
    }

    /// Multiplies column `j` by `factors[j]`. The run fails unless there is one factor for each column.
    pub fn scale_cols<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        factors: impl IntoExpr<Data = Array<M::Element>>,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::scale_cols(), (matrix, factors))
    }
}

declare_ops! {
    scale_rows(), arity 2 => ScaleLines::Rows;
    scale_cols(), arity 2 => ScaleLines::Cols;
}

/// Each variant is the index of its dimension in a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ScaleLines {
    Rows,
    Cols,
}

impl ScaleLines {
    /// Whether the lines to scale are those that the matrix is sorted by, and not its indices.
    fn are_major(self, matrix: &Spec) -> bool {
        matches!(self, Self::Cols) == (matrix.kind == Kind::Csc)
    }
}

impl Operation for ScaleLines {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some(if let Self::Rows = self { "rc,r->rc" } else { "rc,c->rc" })
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        let scaled = revalued(inputs[0].sorted())?;
        inputs[1].expect(Kind::Array, inputs[0].dtype).map(|()| scaled)
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Coalesce::before(*self, inputs)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, factors) = (&node.inputs[0], &node.inputs[1]);
        node.require_length(factors, matrix.spec.shape[*self as usize] as usize);
        let (values, grid) = (Change::new(node), node.map_grid(matrix.spec.capacity));
        let lines = if self.are_major(&matrix.spec) { node.expand(matrix).parts[0] } else { matrix.parts[1] };
        node.launch(kernels::SCALE_LINES, grid, ScaleLinesArgs { values, lines, factors: factors.values() });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        node.require_length(1, matrix.spec().shape[*self as usize] as usize)?;
        let line_of_each = if self.are_major(matrix.spec()) {
            expand_on_cpu(matrix).columns()[0].clone()
        } else {
            matrix.columns()[1].clone()
        };
        node.with_values(scale_on_cpu(node.column(0), node.column(1), Some(line_of_each.as_slice())))
    }
}
