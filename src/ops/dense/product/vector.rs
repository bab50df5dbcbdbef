//! A dense matrix times a vector, from either side. Each is a reduction of the matrix's lines, and so a formula.

use crate::data::{Array, Dense, IntOrFloat, Kind};
use crate::ops::expression::{Axis, IntoExpr, Reduced};
use crate::ops::support::prelude::*;

impl Graph {
    /// A·x, where `x` has an element for each column of `a`. It is `a.by_row().dot(x.per_col())`, so floats are multiplied
    /// and added in `f64`, and the arithmetic after it shares its kernel.
    #[doc(alias("mv", "matvec"))]
    pub fn gemv<T: IntOrFloat>(
        &mut self,
        a: impl IntoExpr<Data = Dense<T>>,
        x: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::gemv(), (a, x))
    }

    /// xᵀ·A, or Aᵀ·x, where `x` has an element for each row of `a`. It is `a.by_col().dot(x.per_row())`.
    #[doc(alias("vecmat", "gemv_transposed"))]
    pub fn gevm<T: IntOrFloat>(
        &mut self,
        x: impl IntoExpr<Data = Array<T>>,
        a: impl IntoExpr<Data = Dense<T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::gevm(), (x, a))
    }
}

declare_ops! {
    gemv(), arity 2 => Decomposition::new(|steps, ports| dot_lines(steps, ports[0], ports[1], [Axis::Rows, Axis::Cols]));
    gevm(), arity 2 => Decomposition::new(|steps, ports| dot_lines(steps, ports[1], ports[0], [Axis::Cols, Axis::Rows]));
}

/// The product of `x` with each of the matrix's `lines`. It has an element for each of the lines `across` those.
fn dot_lines(steps: &mut Graph, matrix: Port, x: Port, [lines, across]: [Axis; 2]) -> Result<Ports> {
    let spec = steps.spec(matrix);
    spec.expect(Kind::Dense, spec.dtype)?;
    spec.expect_numeric_values()?;
    steps.spec(x).expect(Kind::Array, spec.dtype)?;
    let product = Reduced::lines(steps.tree_of(matrix), lines).dot(&steps.tree_of(x).per_line(across));
    Ok(smallvec![steps.port_of_tree(product)?])
}
