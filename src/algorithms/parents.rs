//! The trees of searches, found from their results. Following parents from a vertex leads back to a source.

use super::search::{Search, UNREACHED, shortest_edges};
use super::vertices;
use crate::{Array, Expr, Float, Graph, IntoExpr, Node, Pass, Reduce, Result, Scalar, Source, Sparse, Traversal};

/// For each vertex, the least one that has an edge to it from the level before. A source is its own parent, and a vertex
/// that was not reached has [`UNREACHED`]. `levels` are those that [`breadth_first`](super::breadth_first) gave.
#[doc(alias("predecessors", "bfs_tree"))]
pub fn breadth_first_parents(
    graph: &mut Graph,
    edges: impl Source<Data: Sparse>,
    levels: impl IntoExpr<Data = Array<u32>>,
) -> Result<Node<Array<u32>>> {
    let (vertices, edges, levels) = (vertices(graph, edges)?, Expr::new(edges), graph.eval(levels)?);
    let (from, to) = (levels.at(edges.rows()), levels.at(edges.cols()));
    let candidates = (from.lt(&to) & to.ne(UNREACHED)).select(edges.rows(), UNREACHED);
    graph.scatter(levels.eq(0).select(vertices, UNREACHED), edges.cols(), candidates, Reduce::Min)
}

/// For each vertex, the least one that comes just before it on a shortest path. A source is its own parent, and a vertex
/// that was not reached has [`UNREACHED`]. The other operands are those of [`shortest_paths`](super::shortest_paths), and
/// what that gave.
///
/// Edges that add nothing to a distance could make parents form a cycle, so a path takes as few of them as it can since
/// its distance last grew.
#[doc(alias("predecessors", "route"))]
pub fn shortest_path_parents<T: Float>(
    graph: &mut Graph,
    lengths: impl Source<Data: Sparse<Element = T>>,
    search: impl Into<Search>,
    distances: impl IntoExpr<Data = Array<T>>,
) -> Result<Node<Array<u32>>> {
    let (vertices, edges, distances) =
        (vertices(graph, lengths)?, shortest_edges(graph, lengths)?, graph.eval(distances)?);
    let to = distances.at(edges.cols());
    let tight = graph.filter(edges, (distances.at(edges.rows()) + edges.values()).eq(&to) & to.is_finite())?;
    let grows = graph.eval(distances.at(tight.rows()).lt(distances.at(tight.cols())))?;

    let at_sources = search.into().start(graph, vertices, [0, UNREACHED].map(Expr::new))?;
    let after_growth = graph.scatter(at_sources, tight.cols(), grows.select(0, UNREACHED), Reduce::Min)?;
    let flat = graph.filter(tight, !grows)?;
    let flat_edges = graph.traverse(flat, after_growth, Traversal::least(|count, _| count + 1))?;

    let is_nearer = grows | flat_edges.at(tight.rows()).lt(flat_edges.at(tight.cols()));
    let candidates = is_nearer.select(tight.rows(), UNREACHED);
    graph.scatter(at_sources.eq(0).select(vertices, UNREACHED), tight.cols(), candidates, Reduce::Min)
}

/// The vertices from a source to `target`, both included, or none if the target was not reached. `parents` are those that
/// [`breadth_first_parents`] or [`shortest_path_parents`] gave. Each vertex of the path takes one pass of a loop.
#[doc(alias("route", "backtrack"))]
pub fn path_to(
    graph: &mut Graph,
    parents: impl IntoExpr<Data = Array<u32>>,
    target: impl IntoExpr<Data = Scalar<u32>>,
) -> Result<Node<Array<u32>>> {
    let (parents, target) = (graph.eval(parents)?, graph.eval(target)?);
    let is_unreached = graph.eval(parents.at(target).eq(UNREACHED))?;
    graph.named("target vertex", is_unreached)?;
    let start = (parents.fill(UNREACHED), target, 0);
    let walk = graph.repeat_unless(is_unreached, start, parents.len(), |body, (backwards, vertex, len)| {
        let place = body.fill::<Array<u32>>(&[1], len)?;
        let parent = parents.at(vertex);
        Ok(Pass::new((body.scatter(backwards, place, vertex, Reduce::Last)?, &parent, len + 1))
            .until(parent.eq(vertex)))
    })?;

    let (backwards, _, len) = walk.state;
    let len = graph.eval(len.require(walk.converged))?;
    graph.named("parents, which must not form a cycle", len)?;
    let places = graph.truncate(backwards, len)?.indices();
    graph.eval(backwards.at(len - 1 - places))
}
