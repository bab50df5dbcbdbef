//! The least and the greatest value in each row of a matrix.

use super::formats::coalesce::Coalesce;
use super::row_sums::ReduceRows;
use crate::data::{Array, IntOrFloat, Kind, Sparse};
use crate::ops::expression::{Axis, Tree};
use crate::ops::support::Reduce;
use crate::ops::support::prelude::*;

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
    if spec.kind == Kind::Csr && spec.dtype.is_number() {
        return Ok(smallvec![steps.step(ReduceRows(reduce), operands)?]);
    }
    let matrix = if spec.kind == Kind::Triplets { steps.step(Coalesce(Reduce::Sum), operands)? } else { operands[0] };
    let matrix = steps.tree_of(matrix);
    let base = matrix.each_line(Axis::Rows).filled_with(Tree::of_bits(spec.dtype, reduce.identity(spec.dtype)));
    let scattered = Tree::array_from(
        Op::scatter(reduce),
        spec.dtype,
        [base, matrix.coordinates(Axis::Rows), matrix.entry_values()],
    );
    Ok(smallvec![steps.port_of_tree(scattered)?])
}
