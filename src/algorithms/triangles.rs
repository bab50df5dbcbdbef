//! Counting triangles, by a masked product.

use crate::{Graph, Keep, Node, Result, Scalar, Semiring, Source, Sparse};

/// The triangles of the simple undirected graph: direction, repeats, loops and values play no part. It takes no loop.
pub fn count_triangles(graph: &mut Graph, edges: impl Source<Data: Sparse>) -> Result<Node<Scalar<u64>>> {
    let edges = graph.to_csr(edges)?;
    let outgoing = graph.with_values(edges, 0i32)?;
    let incoming = graph.transpose(outgoing)?;
    let both = graph.add(outgoing, incoming)?;
    let both = graph.named("the matrix, which must be square, and its transpose", both)?;
    let both = graph.with_values(both, 1i64)?;

    // With each edge pointing to its end of higher degree, a triangle is met once, and no row is long.
    let degrees = graph.row_lengths(both)?;
    let (from, to) = (degrees.at(both.rows()), degrees.at(both.cols()));
    let upward = graph.filter(both, from.lt(&to) | (from.eq(&to) & both.rows().lt(both.cols())))?;
    let closed = graph.matmul_masked(upward, upward, Semiring::PlusPair, upward, Keep::Inside)?;
    graph.eval(closed.values().sum().cast())
}
