//! Measures of how closely a graph's vertices are knit. Loops, repeated edges and values play no part in them.

use crate::{Array, Csr, Graph, Keep, Node, Result, Scalar, Semiring, Source, Sparse, Traversal};

/// A 1 for each distinct edge that is not a loop.
fn simple(graph: &mut Graph, edges: impl Source<Data: Sparse>) -> Result<Node<Csr<u32>>> {
    let edges = graph.to_csr(edges)?;
    let ones = graph.with_values(edges, 1u32)?;
    graph.filter(ones, ones.rows().ne(ones.cols()))
}

/// A symmetric matrix of each vertex's neighbours, whose values count the directions in which there is an edge.
pub(super) fn links(graph: &mut Graph, edges: impl Source<Data: Sparse>) -> Result<Node<Csr<u32>>> {
    let outgoing = simple(graph, edges)?;
    let incoming = graph.transpose(outgoing)?;
    let both = graph.add(outgoing, incoming)?;
    graph.named("the matrix, which must be square, and its transpose", both)
}

/// The triangles of the simple undirected graph.
pub fn count_triangles(graph: &mut Graph, edges: impl Source<Data: Sparse>) -> Result<Node<Scalar<u64>>> {
    let links = links(graph, edges)?;
    // With each edge pointing to its end of higher degree, a triangle is met once, and no row is long.
    let degrees = graph.row_lengths(links)?;
    let (from, to) = (degrees.at(links.rows()), degrees.at(links.cols()));
    let upward = graph.filter(links, from.lt(&to) | (from.eq(&to) & links.rows().lt(links.cols())))?;
    let closed = graph.matmul_masked(upward, upward, Semiring::PlusPair, upward, Keep::Inside)?;
    graph.eval(closed.values().cast::<u64>().sum())
}

/// Each vertex's local clustering coefficient, as LDBC Graphalytics defines it. Its neighbours are those in either
/// direction, and the coefficient is the share of the ordered pairs of them that are edges, or 0 if there are no pairs.
#[doc(alias = "lcc")]
pub fn local_clustering(graph: &mut Graph, edges: impl Source<Data: Sparse>) -> Result<Node<Array<f64>>> {
    let (edges, links) = (simple(graph, edges)?, links(graph, edges)?);
    let closed = graph.matmul_masked(links, edges, Semiring::PlusPair, links, Keep::Inside)?;
    let closed = graph.cast::<f64, _>(closed)?;
    let (among_neighbours, degrees) = (graph.row_sums(closed)?, graph.row_lengths(links)?.cast::<f64>());
    graph.eval(degrees.lt(2.0).select(0.0, among_neighbours / (&degrees * (&degrees - 1.0))))
}

/// For each vertex of the simple undirected graph, the greatest k for which it is in the k-core: the largest subgraph in
/// which every vertex has at least k neighbours.
#[doc(alias("k_core", "coreness", "degeneracy"))]
pub fn core_numbers(graph: &mut Graph, edges: impl Source<Data: Sparse>) -> Result<Node<Array<u32>>> {
    let links = links(graph, edges)?;
    let degrees = graph.row_lengths(links)?;
    graph.traverse(links, degrees, Traversal::peeling(|_| 1))
}
