//! Iterative methods for A·x = b.
//!
//! Each method solves for a correction to an iterate, from that iterate's residual at a norm of 1, and goes by its own
//! estimate of what is left. Only `linear_system.rs` takes true residuals, and only those decide what is returned.

mod bicgstab;
mod conjugate_gradient;
mod gmres;
mod linear_system;
mod lsqr;
mod restarts;
mod settings;
mod solution;

pub use bicgstab::bicgstab;
pub use conjugate_gradient::conjugate_gradient;
pub use gmres::gmres;
pub use lsqr::lsqr;
pub use settings::SolverSettings;
pub use solution::{Solution, Stop};

use super::preconditioners::nonzero_diagonal;
use super::{IntoOperator, Operator, Vector, epsilon, number};
