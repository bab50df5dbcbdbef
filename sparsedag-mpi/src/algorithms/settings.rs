//! The settings that the solvers share.

use sparsedag::Real;

use crate::preconditioner::ShardedPreconditioner;
use crate::vector::ShardedVector;

/// Settings for [`conjugate_gradient`](crate::World::conjugate_gradient) and [`bicgstab`](crate::World::bicgstab). Every
/// rank must give the same.
#[derive(Clone, Debug)]
#[must_use]
pub struct SolverSettings<T> {
    pub(super) tolerance: f64,
    pub(super) most_passes: u32,
    pub(super) start: Option<ShardedVector<T>>,
    pub(super) preconditioner: Option<ShardedPreconditioner<T>>,
}

impl<T: Real> Default for SolverSettings<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real> SolverSettings<T> {
    /// The defaults.
    pub fn new() -> Self {
        Self { tolerance: 1e-5, most_passes: 10_000, start: None, preconditioner: None }
    }

    /// It has converged once ‖b − A·x‖ is at most this times ‖b‖. The default is 1e-5.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The default is 10,000.
    pub fn most_passes(self, most_passes: u32) -> Self {
        Self { most_passes, ..self }
    }

    /// A first guess at x. The default is zeros.
    pub fn start(self, start: &ShardedVector<T>) -> Self {
        Self { start: Some(start.clone()), ..self }
    }

    /// The default is none. It may be that of another matrix, if that has the same [`rows`](crate::ShardedCsr::rows) on
    /// every rank.
    pub fn preconditioner(self, preconditioner: &ShardedPreconditioner<T>) -> Self {
        Self { preconditioner: Some(preconditioner.clone()), ..self }
    }

    pub(super) fn label(&self) -> String {
        let start = self.start.as_ref().map_or("zeros".into(), ShardedVector::label);
        let preconditioner = self.preconditioner.as_ref().map_or("no preconditioner".into(), |m| m.label());
        format!("to {:e} in {} passes, from {start}, with {preconditioner}", self.tolerance, self.most_passes)
    }
}
