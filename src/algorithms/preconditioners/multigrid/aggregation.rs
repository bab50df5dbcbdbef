//! Grouping unknowns that are strongly coupled. Roots are chosen more than two couplings apart, and each gathers the
//! unknowns around it (Bell, Dalton and Olson, "Exposing fine-grained parallelism in algebraic multigrid methods", 2012).

use super::{Vector, number};
use crate::{Array, Csr, Expr, Graph, IntoExpr, Node, Pass, Real, Result, Scan, Semiring};

/// A coupling is strong if it is at least this share of the greatest in its row.
const STRENGTH: f64 = 0.25;
/// A level that would keep more than this share of its unknowns is the last, and is only smoothed.
const MOST_KEPT: f64 = 0.8;

/// The keys of unknowns that have been decided. The others have a priority in between.
const ROOT: u32 = u32::MAX;
const NOT_ROOT: u32 = 0;

/// A flag for each entry that is strong or on the diagonal, and the aggregates as columns of ones. An unknown that is
/// coupled to no other is in none, since smoothing alone solves for it.
pub(super) fn aggregate<T: Real>(graph: &mut Graph, a: Node<Csr<T>>) -> Result<(Vector<bool>, Node<Csr<T>>)> {
    let (zero, is_diagonal) = (number::<T>(0.0), a.rows().eq(a.cols()));
    let couplings = graph.eval(is_diagonal.select(&zero, a.values().abs()))?;
    let greatest = graph.with_values(a, couplings).and_then(|couplings| graph.row_maxima(couplings))?;
    let is_strong = couplings.gt(&zero) & couplings.ge(number::<T>(STRENGTH) * greatest.at(a.rows()));
    let strong = graph.eval(is_diagonal | is_strong)?;
    let edges = graph.filter(a, strong)?;

    let is_root = roots(graph, edges, greatest.gt(zero))?;
    let (numbers, count) = graph.scan(is_root, Scan::Inclusive)?;
    let is_worthwhile = count.cast::<f64>().le(MOST_KEPT * a.row_count().cast::<f64>());
    // Aggregates are numbered from 1 here, so that 0 can stand for none.
    let mut labels = graph.eval((is_root & &is_worthwhile).select(numbers, 0))?;
    for _ in 0..2 {
        let nearby = greatest_nearby(graph, edges, labels)?;
        labels = graph.eval(labels.gt(0).select(labels, nearby))?;
    }

    let rows = graph.compact(labels.indices(), labels.gt(0))?;
    let cols = labels.at(rows) - 1;
    let shape = (a.row_count(), is_worthwhile.select(count, 0));
    let members = graph.triplets(rows, cols, rows.fill(number::<T>(1.0)), shape)?;
    Ok((strong, graph.to_csr(members)?))
}

/// Chooses roots until every candidate is within two edges of one. In each round, a candidate becomes a root if it has the
/// highest priority that near.
fn roots<T: Real>(graph: &mut Graph, edges: Node<Csr<T>>, is_candidate: Expr<Array<bool>>) -> Result<Vector<bool>> {
    let is_open = |keys: Vector<u32>| keys.ne(ROOT) & keys.ne(NOT_ROOT);
    let priorities = (scrambled(edges.each_row()) >> 1) + 1;
    let rounds = graph.repeat(is_candidate.select(priorities, NOT_ROOT), u32::MAX, |body, keys| {
        let highest = greatest_nearby(body, edges, keys).and_then(|near| greatest_nearby(body, edges, near))?;
        let decided = highest.eq(ROOT).select(NOT_ROOT, highest.eq(keys).select(ROOT, keys));
        let keys = body.eval(is_open(keys).select(decided, keys))?;
        Ok(Pass::new(keys).until(!is_open(keys).any()))
    })?;
    graph.eval(rounds.state.eq(ROOT))
}

/// For each unknown, the greatest of its own key and its neighbours'.
fn greatest_nearby<T: Real>(
    graph: &mut Graph,
    edges: Node<Csr<T>>,
    keys: impl IntoExpr<Data = Array<u32>>,
) -> Result<Expr<Array<u32>>> {
    let (ones, keys) = (graph.with_values(edges, 1u32)?, graph.eval(keys)?);
    Ok(graph.spmv_over(ones, keys, Semiring::MaxTimes)?.maximum(keys))
}

/// A hash. Priorities that followed the numbering would let each round decide only the end of a chain.
fn scrambled(numbers: Expr<Array<u32>>) -> Expr<Array<u32>> {
    [(0x9e37_79b1u32, 15u32), (0x85eb_ca6b, 13)].into_iter().fold(numbers, |numbers, (factor, shift)| {
        let product = numbers * factor;
        &product ^ (&product >> shift)
    })
}
