//! PageRank, by power iteration: two steps a pass.

use sparsedag::{Array, Real};

use super::Transitions;
use crate::csr::ShardedCsr;
use crate::error::{Error, Result};
use crate::rank::Rank;
use crate::step::Steps;
use crate::vector::ShardedVector;
use crate::world::{Collective, World};

/// Settings for [`World::pagerank`], which mean what [those in one process](sparsedag::algorithms::PageRank) do. Every rank
/// must give the same.
#[derive(Clone, Debug)]
#[must_use]
pub struct PageRank<T> {
    damping: f64,
    tolerance: f64,
    most_passes: u32,
    restart: Option<ShardedVector<T>>,
}

impl<T: Real> Default for PageRank<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real> PageRank<T> {
    /// The defaults.
    pub fn new() -> Self {
        Self { damping: 0.85, tolerance: 1e-6, most_passes: 200, restart: None }
    }

    /// The chance of following an edge, from 0 to 1. The default is 0.85.
    pub fn damping(self, damping: f64) -> Self {
        Self { damping, ..self }
    }

    /// It has converged once a pass changes the ranks by less than this, in the L1 norm. The default is 1e-6.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The default is 200.
    pub fn most_passes(self, most_passes: u32) -> Self {
        Self { most_passes, ..self }
    }

    /// A weight for each vertex, in proportion to which a walk restarts there. The default is even.
    #[doc(alias("personalization", "personalized"))]
    pub fn restart(self, weights: &ShardedVector<T>) -> Self {
        Self { restart: Some(weights.clone()), ..self }
    }

    fn label(&self) -> String {
        let Self { damping, tolerance, most_passes, .. } = self;
        let restart = self.restart.as_ref().map_or("even".into(), ShardedVector::label);
        format!("damping {damping}, to {tolerance:e} in {most_passes} passes, restart {restart}")
    }
}

/// What [`World::pagerank`] gives. Every rank gets the same passes and verdict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranking<T> {
    /// Each vertex's rank. They sum to 1, and none is negative.
    pub state: ShardedVector<T>,
    /// How many passes were made.
    pub passes: u32,
    /// Whether the last changed the ranks by less than the tolerance.
    pub converged: bool,
}

impl World {
    /// The rank of each vertex of a graph, given its [`transitions`](Self::transitions).
    pub fn pagerank<T: Real>(&self, transitions: &Transitions<T>, settings: PageRank<T>) -> Collective<Ranking<T>> {
        let Transitions(transitions) = transitions.clone();
        self.collective(format!("pagerank({}, {})", transitions.label(), settings.label()), move |rank| {
            if !(0.0..=1.0).contains(&settings.damping) {
                return Err(Error::bad_input(format_args!("damping is {}, but must be from 0 to 1", settings.damping)));
            }
            iterate(rank, &transitions, &settings)
        })
    }
}

fn iterate<T: Real>(rank: &Rank<'_>, transitions: &ShardedCsr<T>, settings: &PageRank<T>) -> Result<Ranking<T>> {
    let (steps, damping) = (Steps::new(rank, transitions, None), settings.damping);
    let restart = restart_shares(&steps, transitions, settings.restart.as_ref())?;
    let (mut ranks, mut passes, mut last_change, mut lag) = (restart.clone(), 0, f64::INFINITY, 0.0);
    let mut converged = false;
    while !converged && passes < settings.most_passes {
        let ([arriving], [followed]) = steps.run([&ranks], [], |step, [ranks], []| {
            let (_, arriving) = step.multiply(ranks)?;
            Ok(([arriving], [arriving.cast::<f64>().sum()]))
        })?;
        // Whatever follows no edge restarts, which keeps the sum at 1. Rounding could make that less than nothing.
        let scalars = [damping, (1.0 - damping * followed).max(0.0), lag];
        let change;
        ([ranks], [change]) = steps.run(
            [&ranks, &arriving, &restart],
            scalars,
            |step, [ranks, arriving, restart], [damping, restarting, lag]| {
                let offered = damping * arriving + restarting * restart;
                let difference = &offered - ranks;
                Ok(([step.eval(offered - lag * &difference)?], [difference.cast::<f64>().l1_norm()]))
            },
        )?;
        // A change that does not fall means that the ranks are caught in a cycle. Moving only half way damps that.
        if change >= last_change {
            lag = 0.5;
        }
        (passes, last_change, converged) = (passes + 1, change, change < settings.tolerance);
    }
    Ok(Ranking { state: ShardedVector::new(rank, ranks, &transitions.0.rows), passes, converged })
}

/// This rank's part of the weights, scaled to sum to 1.
fn restart_shares<T: Real>(
    steps: &Steps<'_, T>,
    a: &ShardedCsr<T>,
    weights: Option<&ShardedVector<T>>,
) -> Result<Array<T>> {
    let rank = steps.rank;
    let weights = match weights {
        Some(weights) => weights.part_in(rank, &a.0.rows, "the vector of restart weights")?,
        None => {
            rank.locally(rank.executor.call(&a.0.own, |graph, own| graph.eval(own.each_row().fill(T::from(1.0)))))?
        }
    };
    let ([weights], [total, negatives]) =
        steps.run([&weights], [rank.max_norm(&weights)?], |step, [weights], [unit]| {
            let scaled = step.eval(weights / unit)?;
            Ok(([scaled], [scaled.cast::<f64>().sum(), weights.lt(T::from(0.0)).count().cast::<f64>()]))
        })?;
    if total.is_nan() || negatives > 0.0 {
        return Err(Error::bad_input("restart weights must be finite, not negative and not all zero"));
    }
    let ([shares], []) =
        steps.run([&weights], [total], |step, [weights], [total]| Ok(([step.eval(weights / total)?], [])))?;
    Ok(shares)
}
