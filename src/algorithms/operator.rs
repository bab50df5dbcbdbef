//! What a solver knows of a matrix or a preconditioner: how to multiply a vector by it.

use std::fmt;
use std::sync::Arc;

use super::Vector;
use crate::{Array, Csr, Expr, Graph, IntoExpr, Matrix, Node, Real, Result, Source};

/// Adds the nodes that make an `R` of an `A`.
type Steps<A, R> = Arc<dyn Fn(&mut Graph, A) -> Result<R> + Send + Sync>;

/// A linear map, as a closure that adds the nodes for its product with a vector. It can be a solver's matrix, or its
/// preconditioner. It belongs to the graph whose handles it holds.
///
/// ```
/// use sparsedag::algorithms::{Operator, Solution, SolverSettings, conjugate_gradient};
/// use sparsedag::{Array, Csr, Graph, Node, Result};
///
/// /// Solves (A + 0.1·I)·x = b, and never forms that sum.
/// fn shifted(graph: &mut Graph, a: Node<Csr<f64>>, b: Node<Array<f64>>) -> Result<Solution<f64>> {
///     let sum = Operator::new(move |graph, x| Ok(graph.spmv(a, x)? + 0.1 * x));
///     conjugate_gradient(graph, sum, b, SolverSettings::new())
/// }
/// ```
#[derive(Clone)]
pub struct Operator<T> {
    product: Steps<Vector<T>, Vector<T>>,
    transposed: Option<Steps<Vector<T>, Vector<T>>>,
    pub(super) matrix: Option<StoredMatrix<T>>,
}

/// What a matrix can do and a closure cannot.
#[derive(Clone)]
pub(super) struct StoredMatrix<T> {
    /// The product in `f64`, since A·x can round to b in `f32` while the two still differ.
    pub wide_product: Steps<Vector<f64>, Vector<f64>>,
    pub to_csr: Steps<(), Node<Csr<T>>>,
    /// A flag for each row, which fails the run unless the matrix is square.
    pub square_rows: Expr<Array<bool>>,
}

fn steps_of<T: Real, E: IntoExpr<Data = Array<T>>>(
    product: impl Fn(&mut Graph, Vector<T>) -> Result<E> + Send + Sync + 'static,
) -> Steps<Vector<T>, Vector<T>> {
    Arc::new(move |graph, x| product(graph, x).and_then(|y| graph.eval(y)))
}

impl<T: Real> Operator<T> {
    /// A solver calls `product` once for each place in its graph that needs one, and not once for each pass.
    pub fn new<E: IntoExpr<Data = Array<T>>>(
        product: impl Fn(&mut Graph, Node<Array<T>>) -> Result<E> + Send + Sync + 'static,
    ) -> Self {
        Self { product: steps_of(product), transposed: None, matrix: None }
    }

    /// The same, with the product by its transpose, which [`lsqr`](super::lsqr) needs.
    #[must_use]
    pub fn with_transpose<E: IntoExpr<Data = Array<T>>>(
        self,
        product: impl Fn(&mut Graph, Node<Array<T>>) -> Result<E> + Send + Sync + 'static,
    ) -> Self {
        Self { transposed: Some(steps_of(product)), ..self }
    }

    /// Adds its product with `x` to the graph.
    pub fn apply(&self, graph: &mut Graph, x: impl IntoExpr<Data = Array<T>>) -> Result<Node<Array<T>>> {
        let x = graph.eval(x)?;
        (self.product)(graph, x)
    }

    pub(super) fn identity() -> Self {
        Self::new(|_, x| Ok(x)).with_transpose(|_, x| Ok(x))
    }

    /// The inverse of the diagonal matrix of these elements.
    pub(super) fn dividing_by(divisors: Vector<T>) -> Self {
        Self::new(move |_, x| Ok(x / divisors)).with_transpose(move |_, x| Ok(x / divisors))
    }

    /// `None` for a closure that was given no transpose.
    pub(super) fn transpose(&self, graph: &mut Graph) -> Result<Option<Self>> {
        let Some(matrix) = &self.matrix else {
            return Ok(self.transposed.clone().map(|product| Self { product, transposed: None, matrix: None }));
        };
        let rows = (matrix.to_csr)(graph, ())?;
        graph.transpose_to_csr(rows)?.into_operator(graph).map(Some)
    }
}

impl<T> fmt::Debug for Operator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").finish_non_exhaustive()
    }
}

/// What a solver takes for A: an [`Operator`], or the handle of a matrix in any format. A [`Csr`] or a
/// [`Prepared`](crate::Prepared) needs no conversion.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a matrix of `{T}` in a graph, nor an `Operator`",
    note = "give a closure to `Operator::new`"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait IntoOperator<T: Real>: Sealed {
    /// Adds any conversion to the graph, so that products need none.
    fn into_operator(self, graph: &mut Graph) -> Result<Operator<T>>;
}

trait Sealed {}

impl<T> Sealed for Operator<T> {}

impl<S: Source> Sealed for S {}

impl<T: Real> IntoOperator<T> for Operator<T> {
    fn into_operator(self, _: &mut Graph) -> Result<Self> {
        Ok(self)
    }
}

impl<T: Real, S: Source<Data: Matrix<Element = T>>> IntoOperator<T> for S {
    fn into_operator(self, graph: &mut Graph) -> Result<Operator<T>> {
        let (a, wide) = (graph.by_rows::<T, _>(self)?, graph.by_rows::<f64, _>(self)?);
        let matrix = StoredMatrix {
            wide_product: steps_of(move |graph, x| graph.spmv(wide, x)),
            to_csr: Arc::new(move |graph, ()| graph.to_csr(a)),
            square_rows: a.each_row().eq(a.each_col()),
        };
        Ok(Operator { matrix: Some(matrix), ..Operator::new(move |graph, x| graph.spmv(a, x)) })
    }
}
