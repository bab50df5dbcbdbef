//! What a solver of linear systems gives.

use std::fmt;

use crate::{Array, Graph, Node, Real, Repeated, Result, Scalar};

/// A solver's answer to A·x = b. Its residual is never greater than that of the first guess.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// The x. Unless it has converged, this is the best iterate that the method kept, which may be the first guess.
    pub state: Node<Array<T>>,
    /// How many iterations were made.
    pub passes: Node<Scalar<u32>>,
    /// Whether `residual` is within the tolerance, or x passes [LSQR's test](super::lsqr) for least squares.
    pub converged: Node<Scalar<bool>>,
    /// ‖b − A·x‖ / ‖b‖, computed in `f64` from the x that is returned. It is 0 where b and A·x are zero, and ∞ in place
    /// of NaN.
    pub residual: Node<Scalar<f64>>,
    /// Why the solver stopped, as the code of a [`Stop`].
    pub stop: Node<Scalar<u8>>,
}

impl<T: Real> Solution<T> {
    /// The x, if the solver has converged. Otherwise the run fails with [`Unmet`](crate::Fault::Unmet), at a node whose name
    /// says why the solver stopped.
    pub fn or_fail(&self, graph: &mut Graph) -> Result<Node<Array<T>>> {
        let mut stop = self.stop;
        for reason in [Stop::OutOfPasses, Stop::Stagnated, Stop::BrokeDown] {
            stop = graph.eval(stop.require(stop.ne(reason as u8)))?;
            graph.named(&format!("the solver, which {reason}"), stop)?;
        }
        graph.eval(self.state.require(stop.eq(Stop::Converged as u8)))
    }
}

impl<T> From<Solution<T>> for Repeated<Node<Array<T>>> {
    fn from(Solution { state, passes, converged, .. }: Solution<T>) -> Self {
        Self { state, passes, converged }
    }
}

/// Why a solver stopped. A graph holds it as a `u8`, so an expression can test `solved.stop.eq(Stop::Stagnated as u8)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Stop {
    /// The residual is within the tolerance, or x passes [LSQR's test](super::lsqr) for least squares.
    Converged,
    /// It made the most passes allowed.
    OutOfPasses,
    /// The residual no longer falls, as when the tolerance is finer than rounding allows.
    Stagnated,
    /// The method could not take its next step: the matrix is not of the kind that it needs, or a number was not finite.
    BrokeDown,
}

impl Stop {
    /// The reason that a run's [`Solution::stop`] stands for, or `None` for any other number.
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::Converged, Self::OutOfPasses, Self::Stagnated, Self::BrokeDown].get(usize::from(code)).copied()
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::OutOfPasses => "ran out of passes",
            Self::Stagnated => "stagnated",
            Self::BrokeDown => "broke down",
        })
    }
}
