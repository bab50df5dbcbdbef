//! The least and the greatest value in each row of a matrix.

use super::formats::coalesce::Coalesce;
use crate::data::{Array, IntOrFloat, Kind, Sparse};
use crate::ops::expression::{Axis, Tree};
use crate::ops::support::prelude::*;
use crate::ops::support::{Ranking, Reduce};

impl Graph {
    /// Each row's least stored value, or NaN if any is. A row with no entry gives ∞, or the greatest integer.
    pub fn row_minima<T: IntOrFloat>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::row_minima(), matrix)
    }

    /// Each row's greatest stored value, or NaN if any is. A row with no entry gives −∞, or the least integer.
    pub fn row_maxima<T: IntOrFloat>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::row_maxima(), matrix)
    }
}

declare_ops! {
    row_minima(), arity 1 => Decomposition::of(Reduce::Min, row_extremes);
    row_maxima(), arity 1 => Decomposition::of(Reduce::Max, row_extremes);
}

fn row_extremes(reduce: Reduce, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let spec = steps.spec(operands[0]);
    spec.expect_sparse().and(spec.expect_numeric_values())?;
    let matrix = if spec.kind == Kind::Triplets { steps.step(Coalesce(Reduce::Sum), operands)? } else { operands[0] };
    let (matrix, ranking) = (steps.tree_of(matrix), Ranking::of(spec.dtype));
    let identity = if reduce == Reduce::Min { ranking.greatest() } else { ranking.least() };
    let base = matrix.each_line(Axis::Rows).filled_with(Tree::of_bits(spec.dtype, identity));
    let scattered = Tree::array_from(
        Op::scatter(reduce),
        spec.dtype,
        [base, matrix.coordinates(Axis::Rows), matrix.entry_values()],
    );
    Ok(smallvec![steps.port_of_tree(scattered)?])
}
