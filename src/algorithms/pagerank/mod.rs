//! PageRank, by power iteration.

mod links;
mod local;

use self::links::{Incoming, Links};
pub use self::local::{LocalPageRank, local_pagerank};
use super::{Solved, vertices};
use crate::{Array, Element, Expr, Graph, IntoExpr, Node, Pass, Prepared, Real, Result, Scalar, Source, Sparse};

/// Settings for [`pagerank`]. Each but `weighted` can be a literal, or a value that every run gives.
#[derive(Clone, Debug)]
#[must_use]
pub struct PageRank<T> {
    damping: Expr<Scalar<f64>>,
    tolerance: Expr<Scalar<f64>>,
    most_passes: Expr<Scalar<u32>>,
    restart: Option<Expr<Array<T>>>,
    out_degrees: Option<Expr<Array<u32>>>,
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
        let (damping, tolerance, most_passes) = (Expr::new(0.85), Expr::new(1e-6), Expr::new(200));
        Self { damping, tolerance, most_passes, restart: None, out_degrees: None, weighted: false }
    }

    /// The chance of following an edge, from 0 to 1. The default is 0.85.
    pub fn damping(self, damping: impl IntoExpr<Data = Scalar<f64>>) -> Self {
        Self { damping: Expr::new(damping), ..self }
    }

    /// It has converged once a pass changes the ranks by less than this, in the L1 norm. The default is 1e-6.
    pub fn tolerance(self, tolerance: impl IntoExpr<Data = Scalar<f64>>) -> Self {
        Self { tolerance: Expr::new(tolerance), ..self }
    }

    /// The default is 200.
    pub fn most_passes(self, most_passes: impl IntoExpr<Data = Scalar<u32>>) -> Self {
        Self { most_passes: Expr::new(most_passes), ..self }
    }

    /// A weight for each vertex, in proportion to which a walk restarts there. The default is even. A negative weight, or
    /// none that is positive, fails the run.
    #[doc(alias("personalization", "personalized"))]
    pub fn restart(self, weights: impl IntoExpr<Data = Array<T>>) -> Self {
        Self { restart: Some(Expr::new(weights)), ..self }
    }

    /// Each vertex's number of out-edges, which are otherwise counted in every run. Parallel edges count once. Wrong
    /// numbers fail the run: they are compared with the edges by a 32-bit checksum, which is quicker than counting.
    pub fn out_degrees(self, out_degrees: impl IntoExpr<Data = Array<u32>>) -> Self {
        Self { out_degrees: Some(Expr::new(out_degrees)), ..self }
    }

    /// Whether a walk follows each out-edge in proportion to its value. The default is not to read the values.
    ///
    /// The weights of parallel edges add up, and a vertex whose weights are all zero has no way out. A weight that is
    /// negative, infinite or NaN fails the run, and complex values are refused.
    pub fn weighted(self, weighted: bool) -> Self {
        Self { weighted, ..self }
    }
}

/// Each vertex's rank. The ranks sum to 1, and none is negative.
///
/// The rank of a vertex without out-edges goes where restarts do. Unless it is [`weighted`](PageRank::weighted), the
/// edges' values are not read, parallel edges count once, and a [`Csc`](crate::Csc) needs no conversion. A large graph
/// is [prepared](Graph::prepare) first.
pub fn pagerank<T: Real>(graph: &mut Graph, edges: impl Source<Data: Sparse>, settings: PageRank<T>) -> Solved<T> {
    let (vertices, out_degrees) = (vertices(graph, edges)?, settings.out_degrees.clone());
    let links = if settings.weighted {
        Links::weighted(graph, edges, out_degrees)?
    } else {
        let incoming = graph.transpose_to_csr(edges)?;
        Links::even(graph, Incoming::Even(incoming), incoming, out_degrees)?
    };
    iterate(graph, vertices, &links, settings)
}

/// As [`pagerank`], for a matrix whose entry (i, j) is an edge from j to i. For an undirected graph that is the same.
/// Keep it [prepared](Graph::prepare), and unless it is weighted no run has to convert or prepare it again.
pub fn pagerank_of_transpose<T: Real>(
    graph: &mut Graph,
    incoming: impl Source<Data = Prepared<T>>,
    settings: PageRank<T>,
) -> Solved<T> {
    let (vertices, out_degrees) = (vertices(graph, incoming)?, settings.out_degrees.clone());
    let links = if settings.weighted {
        let entries = graph.to_triplets(incoming)?;
        let edges = graph.transpose(entries)?;
        Links::weighted(graph, edges, out_degrees)?
    } else {
        let incoming = graph.prepare(incoming)?;
        Links::<T, T>::even(graph, Incoming::Prepared(incoming), incoming, out_degrees)?
    };
    iterate(graph, vertices, &links, settings)
}

fn checked_damping(graph: &mut Graph, damping: Expr<Scalar<f64>>) -> Result<Node<Scalar<f64>>> {
    let damping = graph.eval(damping.require(damping.ge(0.0) & damping.le(1.0)))?;
    graph.named("damping, which must be from 0 to 1", damping)
}

fn iterate<T: Real, E: Element>(
    graph: &mut Graph,
    vertices: Node<Array<u32>>,
    links: &Links<T, E>,
    settings: PageRank<T>,
) -> Solved<T> {
    let PageRank { damping, tolerance, most_passes, restart, .. } = settings;
    let [zero, half, one] = [0.0, 0.5, 1.0].map(|number| Expr::new(number).cast::<T>());
    let damping = checked_damping(graph, damping).and_then(|damping| graph.eval(damping.round_to::<T>()))?;
    let restart = restart.map(|weights| restart_shares(graph, weights)).transpose()?;
    let share = graph.eval(links.out_weights.eq(&zero).select(&zero, damping / &links.out_weights))?;
    // An even restart is one number for all vertices, which saves each pass from reading an array.
    let even_share = graph.eval(&one / vertices.len().cast::<T>())?;
    let unit = if restart.is_some() { one } else { Expr::new(even_share) };
    let followed = graph.eval(share.eq(&zero).select(&zero, damping * &unit))?;
    let tolerance = graph.eval(tolerance.round_to::<T>())?;

    // A pass also works out what the next one spreads, since it has the ranks at hand. Whatever follows no edge
    // restarts, which keeps the sum at 1. Rounding could make that less than nothing.
    let spread = |rank: &Expr<Array<T>>| (rank * share, (&unit - rank.dot(followed)).maximum(&zero));
    // Either start reads `vertices`, so that the matrix is always checked to be square.
    let start = restart.map_or_else(|| vertices.fill(even_share), |restart| vertices.fill(&zero) + restart);
    let start = (&start, spread(&start), Expr::new(f64::INFINITY).cast::<T>(), &zero);
    let ranked =
        graph.repeat(start, most_passes, |body, (rank, (along_each_edge, restarting), last_change, lag)| {
            let arriving = links.follow(body, along_each_edge)?;
            let offered = restart.map_or_else(|| arriving + restarting, |restart| arriving + restarting * restart);
            let difference = &offered - rank;
            let next = Expr::new(body.eval(offered - lag * &difference)?);
            let change = difference.l1_norm();
            // A change that does not fall means that the ranks are caught in a cycle, by rounding or at a damping of 1.
            // From then on they move only half way, which damps the cycle and has the same fixed point.
            let is_cycling = change.ge(last_change);
            Ok(Pass::new((&next, spread(&next), &change, is_cycling.select(&half, lag))).until(change.lt(tolerance)))
        })?;
    Ok(ranked.with_state(ranked.state.0))
}

/// The weights, scaled to sum to 1.
fn restart_shares<T: Real>(graph: &mut Graph, weights: Expr<Array<T>>) -> Result<Node<Array<T>>> {
    let [zero, one] = [0.0, 1.0].map(|number| Expr::new(number).cast::<T>());
    // With the greatest weight as the unit, their sum cannot overflow.
    let weights = weights.require(weights.ge(zero)) / weights.max_norm();
    let shares = &weights / weights.sum();
    let shares = graph.eval(shares.require(shares.le(one)))?;
    graph.named("restart weights, which must be finite, not negative and not all zero", shares)
}
