//! A graph laid out for PageRank.

use sparsedag::{Real, Reduce, Triplets};

use crate::csr::ShardedCsr;
use crate::error::{Error, Result, require_square};
use crate::matrix::ShardedCoo;
use crate::rank::Rank;
use crate::world::{Collective, World};

/// The chance that a walk takes each edge of a graph. One serves any number of calls of [`World::pagerank`], and keeps their
/// plans.
#[derive(Clone, Debug)]
pub struct Transitions<T: Real>(
    /// Entry (j, i) is for the edge from i to j.
    pub(super) ShardedCsr<T>,
);

impl World {
    /// For a walk that takes each out-edge as often. Entry (i, j) is an edge from i to j, even if it is a stored zero. It
    /// costs what [`transpose`](Self::transpose) and [`to_csr`](Self::to_csr) would.
    pub fn transitions<T: Real>(&self, edges: &ShardedCoo<T>) -> Collective<Transitions<T>> {
        self.lay_out_walk("transitions", edges.clone(), false)
    }

    /// For a walk that takes each out-edge in proportion to its value, which must be finite and not negative.
    pub fn weighted_transitions<T: Real>(&self, edges: &ShardedCoo<T>) -> Collective<Transitions<T>> {
        self.lay_out_walk("weighted_transitions", edges.clone(), true)
    }

    fn lay_out_walk<T: Real>(&self, name: &str, edges: ShardedCoo<T>, weighted: bool) -> Collective<Transitions<T>> {
        self.collective(format!("{name}({})", edges.label()), move |rank| {
            require_square(edges.shape())?;
            chances(rank, &edges, weighted).map(Transitions)
        })
    }
}

fn chances<T: Real>(rank: &Rank<'_>, edges: &ShardedCoo<T>, weighted: bool) -> Result<ShardedCsr<T>> {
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
