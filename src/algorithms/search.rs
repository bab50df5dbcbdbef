//! Searches from one vertex. On a GPU, a pass costs what its frontier touches.

use std::any::TypeId;

use super::{Solved, vertices};
use crate::{
    Array, Coo, Csr, Element, Expr, Float, Graph, IntoExpr, Node, Pass, Primitive, Reduce, Result, Scalar, Semiring,
    Source, Sparse,
};

/// The level of a vertex that a search does not reach.
pub const UNREACHED: u32 = u32::MAX;

type Vertices = Node<Array<u32>>;

/// An array that has `near` at the source and `far` elsewhere, and the first frontier.
fn start<T: Primitive>(
    graph: &mut Graph,
    vertices: Vertices,
    source: impl IntoExpr<Data = Scalar<u32>>,
    [near, far]: [Expr<Scalar<T>>; 2],
) -> Result<(Node<Array<T>>, Vertices)> {
    let frontier = graph.fill::<Array<u32>>(1, source)?;
    let distances = graph.scatter(vertices.fill(far), frontier, near, Reduce::Last)?;
    Ok((graph.named("source vertex", distances)?, frontier))
}

/// The ends of the frontier's edges.
fn push<T: Element>(graph: &mut Graph, edges: Node<Csr<T>>, frontier: Vertices) -> Result<Vertices> {
    let leaving = graph.select_rows(edges, frontier)?;
    graph.eval(leaving.cols())
}

/// A search in which `advance` gets the frontier, the levels and the next level. It gives that level's vertices, and may
/// mix in repeats and vertices of earlier levels.
fn by_levels(
    graph: &mut Graph,
    vertices: Vertices,
    source: impl IntoExpr<Data = Scalar<u32>>,
    advance: impl FnOnce(&mut Graph, Vertices, Vertices, Node<Scalar<u32>>) -> Result<Vertices>,
) -> Solved<u32> {
    let (levels, frontier) = start(graph, vertices, source, [0, UNREACHED].map(Expr::new))?;
    // Visits are numbered through the whole search, and each vertex keeps its first. No edge is followed twice, so the
    // numbers fit.
    let (start, most) = (((levels, frontier, 1u32), (levels, 1u32)), vertices.len());
    let searched = graph.repeat(start, most, |body, ((levels, frontier, level), (first_visits, visit))| {
        let visited = advance(body, frontier, levels, level)?;
        let visits = visited.indices() + visit;
        let first_visits = body.scatter(first_visits, visited, &visits, Reduce::Min)?;
        let is_first = body.eval(first_visits.at(visited).eq(visits))?;
        let next = body.compact(visited, is_first)?;
        let levels = body.scatter(levels, next, level, Reduce::Last)?;
        Ok(Pass::new(((levels, next, level + 1), (first_visits, visit + visited.len()))).until(next.len().eq(0)))
    })?;
    Ok(searched.with_state(searched.state.0.0))
}

/// Each vertex's fewest edges from `source`, or [`UNREACHED`]. The edges' values play no part, and a [`Csr`] needs no
/// conversion.
#[doc(alias = "bfs")]
pub fn breadth_first(
    graph: &mut Graph,
    edges: impl Source<Data: Sparse>,
    source: impl IntoExpr<Data = Scalar<u32>>,
) -> Solved<u32> {
    let (vertices, edges) = (vertices(graph, edges)?, graph.to_csr(edges)?);
    by_levels(graph, vertices, source, |body, frontier, _, _| push(body, edges, frontier))
}

/// As [`breadth_first`], given the transpose too, which for an undirected graph is the same matrix. While the frontier is
/// large, the vertices that have no level look for an edge from it, which is quicker where few levels hold most of them.
pub fn breadth_first_both_ways(
    graph: &mut Graph,
    edges: impl Source<Data: Sparse>,
    transpose: impl Source<Data: Sparse>,
    source: impl IntoExpr<Data = Scalar<u32>>,
) -> Solved<u32> {
    let (vertices, edges, transpose) = (vertices(graph, edges)?, graph.to_csr(edges)?, graph.to_csr(transpose)?);
    by_levels(graph, vertices, source, |body, frontier, levels, level| {
        let pull = |body: &mut Graph| {
            let is_waiting = body.eval(levels.eq(UNREACHED))?;
            let waiting = body.compact(vertices, is_waiting)?;
            let arriving = body.select_rows(transpose, waiting)?;
            let arriving = body.with_values(arriving, true)?;
            let is_reached = body.spmv_over(arriving, levels.eq(level - 1), Semiring::OrAnd)?;
            body.compact(waiting, is_reached)
        };
        body.branch(frontier.len().gt(vertices.len() / 8), pull, |body| push(body, edges, frontier))
    })
}

/// The matrix with only the shortest of any parallel edges. Every length is checked first, in the caller's order.
fn shortest_edges<T: Float, M: Sparse<Element = T>>(
    graph: &mut Graph,
    lengths: impl Source<Data = M>,
) -> Result<Node<Csr<T>>> {
    let values = Expr::new(lengths).values();
    let checked = graph.eval(values.require(values.ge(Expr::new(0.0).cast::<T>())))?;
    let checked = graph.named("edge lengths, which must not be negative or NaN", checked)?;
    if [TypeId::of::<Csr<T>>(), TypeId::of::<Coo<T>>()].contains(&TypeId::of::<M>()) {
        // These are in row order and have no repeats, so they need no sort.
        let edges = graph.to_csr(lengths)?;
        return graph.with_values(edges, checked);
    }
    let entries = graph.to_triplets(lengths)?;
    let entries = graph.with_values(entries, checked)?;
    let shortest = graph.coalesce(entries, Reduce::Min)?;
    graph.to_csr(shortest)
}

/// Each vertex's least sum of lengths from `source`, or ∞. The matrix's values are the lengths, and a negative or NaN one
/// fails the run. Repeats in `Triplets` are parallel edges, of which the shortest counts. A [`Csr`] needs no conversion.
#[doc(alias("sssp", "bellman_ford", "dijkstra"))]
pub fn shortest_paths<T: Float>(
    graph: &mut Graph,
    lengths: impl Source<Data: Sparse<Element = T>>,
    source: impl IntoExpr<Data = Scalar<u32>>,
) -> Solved<T> {
    let [zero, infinity] = [0.0, f64::INFINITY].map(|number| Expr::new(number).cast::<T>());
    let vertices = vertices(graph, lengths)?;
    let edges = shortest_edges(graph, lengths)?;

    let start = start(graph, vertices, source, [zero, infinity])?;
    let searched = graph.repeat(start, vertices.len(), |body, (distances, frontier)| {
        let leaving = body.select_rows(edges, frontier)?;
        let (ends, offered) =
            (body.eval(leaving.cols())?, body.eval(distances.at(frontier.at(leaving.rows())) + leaving.values())?);
        let is_shorter = body.eval(offered.lt(distances.at(ends)))?;
        let (ends, offered) = (body.compact(ends, is_shorter)?, body.compact(offered, is_shorter)?);
        let next = (body.scatter(distances, ends, offered, Reduce::Min)?, body.unique(ends)?);
        Ok(Pass::new(next).until(ends.len().eq(0)))
    })?;
    Ok(searched.with_state(searched.state.0))
}
