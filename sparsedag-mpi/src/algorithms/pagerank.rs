//! PageRank, by power iteration: two steps a pass.

use sparsedag::{Array, Real, Reduce, Triplets};

use crate::csr::ShardedCsr;
use crate::error::{Error, Result, require_square};
use crate::matrix::ShardedCoo;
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
    weighted: bool,
}

impl<T: Real> Default for PageRank<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real> PageRank<T> {
    /// The defaults.
    pub fn new() -> Self {
        Self { damping: 0.85, tolerance: 1e-6, most_passes: 200, restart: None, weighted: false }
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

    /// Whether a walk follows each out-edge in proportion to its value. The default is not to read the values.
    pub fn weighted(self, weighted: bool) -> Self {
        Self { weighted, ..self }
    }

    fn label(&self) -> String {
        let Self { damping, tolerance, most_passes, weighted, .. } = self;
        let restart = self.restart.as_ref().map_or("even".into(), ShardedVector::label);
        format!("damping {damping}, to {tolerance:e} in {most_passes} passes, restart {restart}, weighted {weighted}")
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
    /// The rank of each vertex, where entry (i, j) is an edge from i to j, even if it is a stored zero. It first lays the
    /// transpose out, as [`transpose`](Self::transpose) and [`to_csr`](Self::to_csr) would.
    pub fn pagerank<T: Real>(&self, edges: &ShardedCoo<T>, settings: PageRank<T>) -> Collective<Ranking<T>> {
        let edges = edges.clone();
        self.collective(format!("pagerank({}, {})", edges.label(), settings.label()), move |rank| {
            require_square(edges.shape())?;
            if !(0.0..=1.0).contains(&settings.damping) {
                return Err(Error::bad_input(format_args!("damping is {}, but must be from 0 to 1", settings.damping)));
            }
            iterate(rank, &transitions(rank, &edges, settings.weighted)?, &settings)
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

/// The matrix whose entry (j, i) is the chance that a walk which leaves i by an edge goes to j.
fn transitions<T: Real>(rank: &Rank<'_>, edges: &ShardedCoo<T>, weighted: bool) -> Result<ShardedCsr<T>> {
    let (from, to, values) = rank.locally(edges.shard().to_host())?.into_vecs();
    let mut weights = Vec::from_iter(values.into_iter().map(|value| if weighted { value.into() } else { 1.0 }));
    let bad = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight));
    rank.link.agree(bad.map_or(Ok(()), |bad| {
        let edge = format!("the edge from {} to {} weighs {}", from[bad], to[bad], weights[bad]);
        Err(Error::bad_input(edge + ", but weights must be finite and not negative"))
    }))?;
    // With each vertex's greatest weight as its unit, their sum neither overflows nor underflows.
    divide_by_row(rank, &from, &mut weights, f64::max);
    divide_by_row(rank, &from, &mut weights, |a, b| a + b);
    let chances = rank.locally(async {
        let chances = Triplets::new(edges.shape(), to, from, weights)?;
        rank.executor.call(&chances, |graph, chances| graph.cast::<T, _>(chances)).await
    })?;
    ShardedCsr::new(rank, &ShardedCoo::coalesced(rank, chances, Reduce::First)?)
}

/// Divides the weights of each row by what `join` makes of them all, unless that is zero. Only a shard's first and last
/// rows can have entries on other ranks.
fn divide_by_row(rank: &Rank<'_>, rows: &[u32], mut weights: &mut [f64], join: fn(f64, f64) -> f64) {
    let split = |row: &[u32]| (f64::from(row[0]), weights.split_off_mut(..row.len()).expect("each entry has a weight"));
    let mut rows = Vec::from_iter(rows.chunk_by(|a, b| a == b).map(split));
    let last = rows.len().saturating_sub(1);
    let is_end = |index| index == 0 || index == last;
    let total = |weights: &[f64]| weights.iter().copied().fold(0.0, join);
    let ends =
        rows.iter().enumerate().filter(|&(index, _)| is_end(index)).map(|(_, (row, weights))| [*row, total(weights)]);
    let ends = rank.link.share(&Vec::from_iter(ends)).concat();
    for (index, (row, weights)) in rows.iter_mut().enumerate() {
        let shared = ends.iter().filter(|[other, _]| other == row).map(|&[_, total]| total);
        let divisor = if is_end(index) { shared.fold(0.0, join) } else { total(weights) };
        weights.iter_mut().filter(|_| divisor > 0.0).for_each(|weight| *weight /= divisor);
    }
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
