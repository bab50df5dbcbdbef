//! Personalised PageRank by local push (Andersen, Chung and Lang, 2006).

use super::checked_damping;
use crate::{Array, Expr, Graph, IntoExpr, Node, Pass, Reduce, Repeated, Result, Scalar, Source, Sparse};

/// The edges that a pass has room for until runs show that it needs more. The default would follow the whole graph.
const FIRST_GUESS: usize = 1 << 13;

/// Vertices in ascending order, and an amount for each.
type Amounts = (Node<Array<u32>>, Node<Array<f64>>);

/// Settings for [`local_pagerank`]. Each can be a literal, or a value that every run gives.
#[derive(Clone, Debug)]
#[must_use]
pub struct LocalPageRank {
    damping: Expr<Scalar<f64>>,
    tolerance: Expr<Scalar<f64>>,
    most_passes: Expr<Scalar<u32>>,
}

impl Default for LocalPageRank {
    fn default() -> Self {
        Self::new()
    }
}

impl LocalPageRank {
    /// The defaults.
    pub fn new() -> Self {
        Self { damping: Expr::new(0.85), tolerance: Expr::new(1e-5), most_passes: Expr::new(1000) }
    }

    /// The chance of following an edge, from 0 to 1. The default is 0.85.
    pub fn damping(self, damping: impl IntoExpr<Data = Scalar<f64>>) -> Self {
        Self { damping: Expr::new(damping), ..self }
    }

    /// It has converged once no vertex has more rank left to pass on than this for each of its out-edges. It follows at
    /// most 1 / (tolerance × (1 − damping)) edges on the way. The default is 1e-5.
    #[doc(alias = "epsilon")]
    pub fn tolerance(self, tolerance: impl IntoExpr<Data = Scalar<f64>>) -> Self {
        Self { tolerance: Expr::new(tolerance), ..self }
    }

    /// The default is 1,000.
    pub fn most_passes(self, most_passes: impl IntoExpr<Data = Scalar<u32>>) -> Self {
        Self { most_passes: Expr::new(most_passes), ..self }
    }
}

/// The vertices near `seeds`, in ascending order, and their ranks for a walk that restarts at a seed. A seed that is
/// listed twice counts twice. The edges' values are not read.
///
/// Given a [`Csr`](crate::Csr), its time and memory follow what it reaches, however large the graph. Each rank is at most
/// what [`pagerank`](super::pagerank) gives for that restart vector, and all that they lack together is 1 minus their sum.
#[doc(alias("ppr", "personalized_pagerank", "forward_push"))]
pub fn local_pagerank(
    graph: &mut Graph,
    edges: impl Source<Data: Sparse>,
    seeds: impl IntoExpr<Data = Array<u32>>,
    settings: LocalPageRank,
) -> Result<Repeated<Amounts>> {
    let LocalPageRank { damping, tolerance, most_passes } = settings;
    let (edges, damping) = (graph.to_csr(edges)?, checked_damping(graph, damping)?);
    let tolerance = graph.eval(tolerance.require(tolerance.ge(0.0)))?;
    let tolerance = graph.named("tolerance, which must not be negative or NaN", tolerance)?;
    let is_square = graph.eval(edges.row_count().eq(edges.col_count()))?;
    let vertex_count = graph.eval(edges.row_count().require(is_square))?;
    let vertex_count = graph.named("the matrix, which must be square", vertex_count)?;
    let seeds = Expr::new(seeds);
    let seeds = graph.eval(seeds.require(seeds.lt(vertex_count)))?;
    let seeds = graph.named("seeds, which must be vertices", seeds)?;

    let share = graph.eval(1.0 / seeds.len().cast::<f64>())?;
    let residuals = add_up(graph, Expr::new(seeds), seeds.fill(share), &[])?;
    let ranks = (graph.truncate(residuals.0, 0)?, graph.truncate(residuals.1, 0)?);
    let pushed = graph.repeat((residuals, ranks), most_passes, |body, ((vertices, residuals), ranks)| {
        let degrees = body.row_lengths_at(edges, vertices)?.cast::<f64>();
        let is_due = body.eval(residuals.gt(tolerance * degrees.maximum(1.0)))?;
        let waiting = (body.compact(vertices, !is_due)?, body.compact(residuals, !is_due)?);
        let (due, pushed) = (body.compact(vertices, is_due)?, body.compact(residuals, is_due)?);

        let (leaving, degrees) = (body.select_rows(edges, due)?, body.compact(degrees, is_due)?);
        let leaving = body.reserve(leaving, FIRST_GUESS)?;
        let along_edges = (damping * pushed / degrees).at(leaving.rows());
        // What cannot follow an edge restarts.
        let restarting = body.eval(seeds.fill(damping * share * degrees.eq(0.0).select(pushed, 0.0).sum()))?;
        let residuals = add_up(body, leaving.cols(), along_edges, &[waiting, (seeds, restarting)])?;
        let ranks = add_up(body, Expr::new(due), (1.0 - damping) * pushed, &[ranks])?;
        Ok(Pass::new((residuals, ranks)).until(due.len().eq(0)))
    })?;
    Ok(pushed.with_state(pushed.state.1))
}

/// The sum for each vertex of these amounts and any others.
fn add_up(
    graph: &mut Graph,
    vertices: Expr<Array<u32>>,
    amounts: Expr<Array<f64>>,
    others: &[Amounts],
) -> Result<Amounts> {
    let (mut vertices, mut amounts) = (graph.eval(vertices)?, graph.eval(amounts)?);
    for other in others {
        (vertices, amounts) = (graph.concat(vertices, other.0)?, graph.concat(amounts, other.1)?);
    }
    let (vertices, amounts) = graph.sort_pairs(vertices, amounts)?;
    graph.reduce_runs(vertices, amounts, Reduce::Sum)
}
