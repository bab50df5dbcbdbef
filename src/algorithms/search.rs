//! Breadth-first search and shortest paths.

use std::any::TypeId;

use super::{Solved, in_passes, vertices};
use crate::{
    Array, Coo, Csr, Element, Expr, Float, Graph, IntOrFloat, IntoExpr, Node, Reduce, Result, Scalar, Source, Sparse,
    Traversal,
};

/// The level, or the parent, of a vertex that a search does not reach.
pub const UNREACHED: u32 = u32::MAX;

/// Where a search starts, and where it may stop. A lone source vertex converts to one.
///
/// ```
/// use sparsedag::algorithms::{Search, shortest_paths};
/// use sparsedag::{Array, Bound, Csr, Graph, Scalar};
///
/// let mut graph = Graph::new();
/// let roads = graph.input::<Csr<f32>>("roads", Bound::new((1000, 1000), 9000));
/// let depots = graph.input::<Array<u32>>("depots", Bound::array(10));
/// let customer = graph.input::<Scalar<u32>>("customer", Bound::SCALAR);
/// let distances = shortest_paths(&mut graph, roads, Search::from_all(depots).until(customer))?.state;
/// graph.host_output("from the nearest depot", distances.at(customer))?;
/// # Ok::<(), sparsedag::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    sources: Sources,
    target: Option<Expr<Scalar<u32>>>,
}

#[derive(Clone, Debug)]
enum Sources {
    One(Expr<Scalar<u32>>),
    Many(Expr<Array<u32>>),
}

impl<S: IntoExpr<Data = Scalar<u32>>> From<S> for Search {
    fn from(source: S) -> Self {
        Self { sources: Sources::One(Expr::new(source)), target: None }
    }
}

impl Search {
    /// Starts from all of these vertices at once, so that each result is from the nearest.
    #[doc(alias = "multi_source")]
    pub fn from_all(sources: impl IntoExpr<Data = Array<u32>>) -> Self {
        Self { sources: Sources::Many(Expr::new(sources)), target: None }
    }

    /// Stops at this vertex. Those that are further away than it is are not reached.
    pub fn until(self, target: impl IntoExpr<Data = Scalar<u32>>) -> Self {
        Self { target: Some(Expr::new(target)), ..self }
    }

    /// An array that has `near` at the sources and `far` elsewhere.
    pub(super) fn start<T: IntOrFloat>(
        &self,
        graph: &mut Graph,
        vertices: Node<Array<u32>>,
        [near, far]: [Expr<Scalar<T>>; 2],
    ) -> Result<Node<Array<T>>> {
        let start = match &self.sources {
            Sources::One(source) => graph.eval(vertices.eq(vertices.at(source)).select(near, far))?,
            Sources::Many(sources) => graph.scatter(vertices.fill(far), sources, near, Reduce::Last)?,
        };
        graph.named("source vertex", start)
    }

    fn run<T: IntOrFloat, E: Element>(
        self,
        graph: &mut Graph,
        edges: Node<Csr<E>>,
        start: Node<Array<T>>,
        traversal: Traversal<T, E>,
    ) -> Result<Node<Array<T>>> {
        let Some(target) = self.target else { return graph.traverse(edges, start, traversal) };
        let target = graph.eval(start.indices().at(target))?;
        let target = graph.named("target vertex", target)?;
        graph.traverse(edges, start, traversal.until(target))
    }
}

/// Each vertex's fewest edges from a source, or [`UNREACHED`]. `passes` is the number of levels. The edges' values play no
/// part, and a [`Csr`] needs no conversion.
#[doc(alias = "bfs")]
pub fn breadth_first(graph: &mut Graph, edges: impl Source<Data: Sparse>, search: impl Into<Search>) -> Solved<u32> {
    by_levels(graph, edges, search.into(), Traversal::least(|level, _| level + 1))
}

/// As [`breadth_first`], given the [transpose](Traversal::transpose) too, which for an undirected graph is the same
/// matrix. That is several times quicker where few levels hold most of the edges.
pub fn breadth_first_both_ways(
    graph: &mut Graph,
    edges: impl Source<Data: Sparse>,
    transpose: impl Source<Data: Sparse>,
    search: impl Into<Search>,
) -> Solved<u32> {
    by_levels(graph, edges, search.into(), Traversal::least(|level, _| level + 1).transpose(transpose))
}

fn by_levels<M: Sparse>(
    graph: &mut Graph,
    edges: impl Source<Data = M>,
    search: Search,
    traversal: Traversal<u32, M::Element>,
) -> Solved<u32> {
    let (vertices, edges) = (vertices(graph, edges)?, graph.to_csr(edges)?);
    let start = search.start(graph, vertices, [0, UNREACHED].map(Expr::new))?;
    let levels = search.run(graph, edges, start, traversal)?;
    // `UNREACHED` wraps to 0.
    in_passes(graph, levels, (levels + 1).max_norm())
}

/// The matrix with only the shortest of any parallel edges. Every length is checked first, in the caller's order.
pub(super) fn shortest_edges<T: Float, M: Sparse<Element = T>>(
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

/// Each vertex's least sum of lengths from a source, or ∞. The matrix's values are the lengths, and a negative or NaN one
/// fails the run. Repeats in `Triplets` are parallel edges, of which the shortest counts. A [`Csr`] needs no conversion.
#[doc(alias("sssp", "bellman_ford", "dijkstra", "delta_stepping"))]
pub fn shortest_paths<T: Float>(
    graph: &mut Graph,
    lengths: impl Source<Data: Sparse<Element = T>>,
    search: impl Into<Search>,
) -> Solved<T> {
    let (search, vertices, edges) = (search.into(), vertices(graph, lengths)?, shortest_edges(graph, lengths)?);
    let start = search.start(graph, vertices, [0.0, f64::INFINITY].map(|number| Expr::new(number).cast::<T>()))?;
    let distances = search.run(graph, edges, start, Traversal::least(|distance, length| distance + length))?;
    in_passes(graph, distances, 1)
}
