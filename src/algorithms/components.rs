//! Connected components, and communities.

use super::undirected::links;
use super::{Solved, in_passes, vertices};
use crate::{Graph, IntoExpr, Pass, Reduce, Scalar, Source, Sparse};

/// For each vertex, the least one that it is joined to by edges in either direction. No format needs a conversion.
#[doc(alias("weakly_connected", "wcc"))]
pub fn connected_components(graph: &mut Graph, edges: impl Source<Data: Sparse>) -> Solved<u32> {
    let labels = graph.union_find(edges)?;
    let labels = graph.named("the matrix, which must be square", labels)?;
    in_passes(graph, labels, 1)
}

/// Communities, as LDBC Graphalytics defines them. Each vertex starts with itself as its label. In each pass, all take the
/// commonest of their neighbours' labels, or the least of those that tie. A neighbour counts twice if there are edges in
/// both directions, and loops play no part.
///
/// It has converged once a pass changes nothing, but labels may swap back and forth for ever.
#[doc(alias("cdlp", "communities"))]
pub fn label_propagation(
    graph: &mut Graph,
    edges: impl Source<Data: Sparse>,
    most_passes: impl IntoExpr<Data = Scalar<u32>>,
) -> Solved<u32> {
    let (vertices, links) = (vertices(graph, edges)?, links(graph, edges)?);
    graph.repeat(vertices, most_passes, |body, labels| {
        let votes = body.triplets(links.rows(), labels.at(links.cols()), links.values(), links.shape())?;
        let votes = body.coalesce(votes, Reduce::Sum)?;
        // The greatest score has the most votes, and then the least label.
        let scores = (votes.values().cast::<u64>() << 32) | (!votes.cols()).cast::<u64>();
        let best = body.scatter((!labels).cast::<u64>(), votes.rows(), scores, Reduce::Max)?;
        let next = body.eval(!(best & u64::from(u32::MAX)).cast::<u32>())?;
        Ok(Pass::new(next).until(next.eq(labels).all()))
    })
}
