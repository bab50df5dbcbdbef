//! A graph's edges, as a random walk follows them.

use crate::{Array, Csr, Element, Expr, Graph, Matrix, Node, Prepared, Real, Reduce, Result, Source, Sparse};

/// Edges with weights of type `T`, from a matrix of `E`s.
pub(super) struct Links<T, E> {
    incoming: Incoming<T, E>,
    /// For each vertex, the sum of its out-edges' weights.
    pub out_weights: Expr<Array<T>>,
}

/// A row of in-edges for each vertex.
pub(super) enum Incoming<T, E> {
    Even(Node<Csr<E>>),
    /// Its values are not read.
    Prepared(Node<Prepared<T>>),
    Weighted(Node<Csr<T>>),
}

impl<T: Real, E: Element> Links<T, E> {
    /// Each distinct edge has the weight 1. `pattern` is the matrix of `incoming`.
    pub fn even(
        graph: &mut Graph,
        incoming: Incoming<T, E>,
        pattern: Node<impl Matrix>,
        out_degrees: Option<Expr<Array<u32>>>,
    ) -> Result<Self> {
        let out_degrees = match out_degrees {
            Some(given) => checked_degrees(graph, given, pattern.cols())?,
            None => graph.scatter(pattern.each_col().fill(0u32), pattern.cols(), 1, Reduce::Sum)?,
        };
        Ok(Self { incoming, out_weights: out_degrees.cast::<T>() })
    }

    /// The weights of a vertex's out-edges are in proportion to their values.
    pub fn weighted(
        graph: &mut Graph,
        edges: impl Source<Data: Sparse<Element = E>>,
        out_degrees: Option<Expr<Array<u32>>>,
    ) -> Result<Self> {
        // The weights are checked before parallel edges are summed, which could hide a negative one.
        let entries = graph.to_triplets(edges)?;
        let entries = graph.cast::<f64, _>(entries)?;
        let weights = entries.values();
        let weights = graph.eval(weights.require(weights.ge(0.0) & weights.lt(f64::INFINITY)))?;
        let weights = graph.named("edge weights, which must be finite and not negative", weights)?;

        // With each vertex's greatest weight as its unit, their sum neither overflows nor underflows.
        let units = graph.scatter(entries.each_row().fill(0.0), entries.rows(), weights, Reduce::Max)?;
        let scaled = weights.eq(0.0).select(0.0, weights / units.at(entries.rows()));
        let entries = graph.with_values(entries, scaled.round_to::<T>())?;
        let outgoing = graph.to_csr(entries)?;
        let incoming = graph.transpose_to_csr(outgoing)?;
        let mut sums = Expr::new(graph.row_sums(outgoing)?);
        if let Some(given) = out_degrees {
            // A check runs only if something reads its result.
            sums = checked_degrees(graph, given, incoming.cols())?.eq(0).select(Expr::new(0.0).cast::<T>(), sums);
        }
        Ok(Self { incoming: Incoming::Weighted(incoming), out_weights: sums })
    }

    /// What arrives at each vertex, if each sends this much along an edge of weight 1.
    pub fn follow(&self, graph: &mut Graph, sent: Node<Array<T>>) -> Result<Node<Array<T>>> {
        // Next to the product, the ones are never stored.
        let one = Expr::new(1.0).cast::<T>();
        let incoming = match self.incoming {
            Incoming::Prepared(pattern) => {
                return graph.with_values(pattern, one).and_then(|ones| graph.spmv(ones, sent));
            }
            Incoming::Even(pattern) => graph.with_values(pattern, one)?,
            Incoming::Weighted(weights) => weights,
        };
        if !graph.pays_to_prepare(incoming) {
            return graph.spmv(incoming, sent);
        }
        // It depends on no pass, so the loop does it once.
        let prepared = graph.prepare(incoming)?;
        graph.spmv(prepared, sent)
    }
}

/// `degrees`, which must say how often each vertex is among `sources`. The two sides of the checksum add up the same
/// hashes if they do. That reads the edges once in order, where counting takes an atomic addition for each.
fn checked_degrees(
    graph: &mut Graph,
    degrees: Expr<Array<u32>>,
    sources: Expr<Array<u32>>,
) -> Result<Node<Array<u32>>> {
    // Each step is a bijection, so no two vertices have one hash. Without the shifts it would be linear, and errors of a
    // regular pattern would cancel.
    let mix = |bits: Expr<Array<u32>>| {
        let product = bits * 0x9E37_79B1;
        (&product >> 15) ^ product
    };
    let hash = |vertices| mix(mix(vertices));
    let has_total = degrees.sum().eq(sources.len());
    let has_checksum = hash(sources).sum().eq(degrees.dot(hash(degrees.indices())));
    let is_right = graph.eval(has_total & has_checksum)?;
    let checked = graph.eval(degrees.require(is_right))?;
    graph.named("out_degrees, which as a whole must count each vertex's distinct out-edges", checked)
}
