//! Algebraic multigrid by smoothed aggregation (Vaněk, Mandel and Brezina, 1996).
//!
//! `aggregation.rs` groups each level's unknowns, which is the part that is kept when only values change. `coarsening.rs`
//! makes the next level from those groups, and `cycle.rs` applies them all. Only the host can tell when a level is small
//! enough to be the last, so it sets them up one at a time.

mod aggregation;
mod coarsening;
mod cycle;

use self::aggregation::aggregate;
use self::coarsening::{coarsen, invert};
pub(super) use self::cycle::HierarchyInputs;
use super::{Operator, Vector, epsilon, number};
use crate::{Array, Csr, Dense, Executor, Real, Result};

/// A level of at most this many rows is solved directly.
const MOST_COARSEST_ROWS: u32 = 100;

#[derive(Clone, Debug)]
pub(super) struct Hierarchy<T> {
    /// From the finest on, but for the coarsest.
    levels: Vec<Level<T>>,
    coarsest_inverse: Dense<T>,
}

#[derive(Clone, Debug)]
struct Level<T> {
    a: Csr<T>,
    /// Which entries of `a` are strong.
    strong: Array<bool>,
    /// A column for each aggregate, with ones in its members' rows.
    aggregates: Csr<T>,
    /// What the smoother multiplies a residual by.
    scales: Array<T>,
    prolongator: Csr<T>,
    restrictor: Csr<T>,
}

impl<T: Real> Hierarchy<T> {
    /// It takes the aggregates of `earlier`, if that is given, which must be for a matrix of the same size.
    pub async fn new(executor: &Executor, a: &Csr<T>, earlier: Option<&Self>) -> Result<Self> {
        let (mut a, mut levels) = (executor.upload(a).await?, Vec::new());
        while a.shape().0 > MOST_COARSEST_ROWS {
            let (strong, aggregates) = match earlier.map(|earlier| &earlier.levels[levels.len()]) {
                Some(level) => (level.strong.clone(), level.aggregates.clone()),
                None => executor.call(&a, aggregate).await?,
            };
            let (scales, prolongator, restrictor, coarse) = executor.call((&a, &strong, &aggregates), coarsen).await?;
            let a = std::mem::replace(&mut a, coarse);
            levels.push(Level { a, strong, aggregates, scales, prolongator, restrictor });
        }
        Ok(Self { levels, coarsest_inverse: executor.call(&a, invert).await? })
    }
}
