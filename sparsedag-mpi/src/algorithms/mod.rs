//! Iterative methods on a sharded matrix.
//!
//! In one process a method is a loop inside one graph, whose sums never leave the device. Here every sum is a message, so
//! the loop and its scalars are on the host, between [steps](crate::step). That leaves the two no text to share but a few
//! updates of vectors, so each method is written again. The preconditioners and the reasons to stop are shared.

mod bicgstab;
mod conjugate_gradient;
mod linear_system;
mod pagerank;
mod settings;
mod transitions;

pub use linear_system::Solution;
pub use pagerank::{PageRank, Ranking};
pub use settings::SolverSettings;
pub use transitions::Transitions;
