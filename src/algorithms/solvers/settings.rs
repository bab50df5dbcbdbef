//! The settings that every solver shares.

use super::Operator;
use crate::{Array, Csr, Error, Expr, Graph, IntoExpr, Node, Real, Result, Scalar};

/// Settings for [`conjugate_gradient`](super::conjugate_gradient), [`bicgstab`](super::bicgstab), [`gmres`](super::gmres)
/// and [`lsqr`](super::lsqr). The tolerance, the passes and the start can each be a value that every run gives.
#[derive(Clone, Debug)]
#[must_use]
pub struct SolverSettings<T> {
    pub(super) tolerance: Expr<Scalar<f64>>,
    pub(super) most_passes: Expr<Scalar<u32>>,
    pub(super) start: Option<Expr<Array<T>>>,
    pub(super) restart: u32,
    jacobi: bool,
    preconditioner: Option<Operator<T>>,
}

impl<T: Real> Default for SolverSettings<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real> SolverSettings<T> {
    /// The defaults.
    pub fn new() -> Self {
        let (tolerance, most_passes) = (Expr::new(1e-5), Expr::new(10_000));
        Self { tolerance, most_passes, start: None, restart: 30, jacobi: false, preconditioner: None }
    }

    /// It has converged once ‖b − A·x‖ is at most this times ‖b‖. The default is 1e-5.
    pub fn tolerance(self, tolerance: impl IntoExpr<Data = Scalar<f64>>) -> Self {
        Self { tolerance: Expr::new(tolerance), ..self }
    }

    /// The default is 10,000. For GMRES it counts steps, and not restarts.
    pub fn most_passes(self, most_passes: impl IntoExpr<Data = Scalar<u32>>) -> Self {
        Self { most_passes: Expr::new(most_passes), ..self }
    }

    /// A first guess at x. The default is zeros.
    pub fn start(self, start: impl IntoExpr<Data = Array<T>>) -> Self {
        Self { start: Some(Expr::new(start)), ..self }
    }

    /// The steps after which GMRES starts afresh, from 1 to 511. The default is 30. The other methods ignore it.
    pub fn restart(self, restart: u32) -> Self {
        Self { restart, ..self }
    }

    /// Whether to precondition with the matrix's diagonal, or in LSQR with the norms of its columns. The default is not
    /// to. A zero among those counts as 1.
    pub fn jacobi(self, jacobi: bool) -> Self {
        Self { jacobi, ..self }
    }

    /// An approximation to A⁻¹, which takes the place of [`jacobi`](Self::jacobi): a
    /// [kept one](super::super::Preconditioner), one that the graph makes, or your own.
    pub fn preconditioner(self, preconditioner: Operator<T>) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    /// The preconditioner for `a`. `divisors` gives Jacobi's.
    pub(super) fn preconditioner_for(
        &self,
        graph: &mut Graph,
        a: &Operator<T>,
        divisors: impl FnOnce(&mut Graph, Node<Csr<T>>) -> Result<Node<Array<T>>>,
    ) -> Result<Operator<T>> {
        if self.preconditioner.is_some() || !self.jacobi {
            return Ok(self.preconditioner.clone().unwrap_or_else(Operator::identity));
        }
        let matrix =
            a.matrix.as_ref().ok_or(Error::Setting("`jacobi` needs a matrix; give a closure a `preconditioner`"))?;
        let matrix = (matrix.to_csr)(graph, ())?;
        divisors(graph, matrix).map(Operator::dividing_by)
    }
}
