//! Traversals: values spread along a graph's edges from a frontier, until none improves.
//!
//! Values become *keys*, which are unsigned and of which the least is best, so each backend needs one search for all
//! types and both directions. The result is what Dijkstra's algorithm gives, and the CPU runs just that. A GPU needs more
//! vertices at a time, so it *speculates*: it lets a vertex make offers before its key is final. If offers are monotone,
//! the final key's offers beat all earlier ones, and so the order of the work changes no result. Otherwise it takes only
//! the vertices of the least key at a time, as the CPU does.

mod advance;
mod keys;

use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;

use self::advance::Advance;
use self::keys::{Goal, Keys};
use crate::abi;
use crate::data::{Array, DType, Element, IntOrFloat, Kind, Literal, Scalar, Sparse};
use crate::error::Fault;
use crate::launch::Derived;
use crate::ops::expression::{Expr, Function, Inline, IntoExpr, Tree};
use crate::ops::support::prelude::*;

/// What the vertices of a [`traverse`](Graph::traverse) offer each other. `T` is the type of their values, and `E` that
/// of the edges'.
///
/// An offer is an [`Expr`] of scalars. It can read up to four from outside its closure, and does only arithmetic that
/// cannot fail on the closure's arguments.
#[must_use]
pub struct Traversal<T, E> {
    keys: Keys,
    /// From a key and an edge's value.
    offer: Tree,
    is_monotone: bool,
    transpose: Option<Tree>,
    limit: Option<Tree>,
    target: Option<Tree>,
    types: PhantomData<fn(T, E)>,
}

impl<T: IntOrFloat, E: Element> Traversal<T, E> {
    /// Each vertex keeps the least value that it is offered. `offer` gets a vertex's value and that of one of its edges.
    /// ∞, or the greatest integer, stands for a vertex that is not reached, and for no offer.
    pub fn least<O: IntoExpr<Data = Scalar<T>>>(offer: impl FnOnce(Expr<Scalar<T>>, Expr<Scalar<E>>) -> O) -> Self {
        Self::seeking(Goal::Least, offer)
    }

    /// As [`least`](Self::least) with the order reversed, so that −∞ or the least integer is for no offer.
    pub fn greatest<O: IntoExpr<Data = Scalar<T>>>(offer: impl FnOnce(Expr<Scalar<T>>, Expr<Scalar<E>>) -> O) -> Self {
        Self::seeking(Goal::Greatest, offer)
    }

    fn seeking<O: IntoExpr>(goal: Goal, offer: impl FnOnce(Expr<Scalar<T>>, Expr<Scalar<E>>) -> O) -> Self {
        let keys = Keys { goal, dtype: T::DTYPE };
        let offer = offer(Expr::argument(0), Expr::argument(1)).into_tree();
        let is_monotone = offer.is_monotone(keys.unreached_value(), goal == Goal::Least);
        Self::new(keys, offer, is_monotone)
    }

    fn new(keys: Keys, offer: Tree, is_monotone: bool) -> Self {
        Self { keys, offer, is_monotone, transpose: None, limit: None, target: None, types: PhantomData }
    }

    /// Gives the matrix's transpose, which for an undirected graph is the matrix itself. While the frontier has many
    /// edges, the other vertices then look for an edge from it, which is quicker. Only an offer that does not read its
    /// edge gains. The pattern is not checked, and a wrong one gives values that may differ from run to run.
    #[doc(alias("pull", "direction_optimizing"))]
    pub fn transpose(self, transpose: impl IntoExpr<Data: Sparse>) -> Self {
        Self { transpose: Some(transpose.into_tree()), ..self }
    }

    /// Goes no further than this value. A vertex whose value would be worse is not reached. NaN fails the run.
    #[doc(alias("cutoff", "radius"))]
    pub fn within(self, limit: impl IntoExpr<Data = Scalar<T>>) -> Self {
        Self { limit: Some(limit.into_tree()), ..self }
    }

    /// Goes no further than this vertex's value, as [`within`](Self::within) does. One out of range fails the run.
    pub fn until(self, target: impl IntoExpr<Data = Scalar<u32>>) -> Self {
        Self { target: Some(target.into_tree()), ..self }
    }
}

impl<E: Element> Traversal<u32, E> {
    /// Removes the vertices in the order of their values, least first. Each that goes takes `amount` of an edge's value
    /// from the value at that edge's end, but never leaves it below its own. From degrees, and with amounts of 1, that
    /// gives core numbers.
    pub fn peeling<A: IntoExpr<Data = Scalar<u32>>>(amount: impl FnOnce(Expr<Scalar<E>>) -> A) -> Self {
        Self::new(Keys { goal: Goal::Peel, dtype: DType::U32 }, amount(Expr::argument(1)).into_tree(), false)
    }
}

impl<T, E> Clone for Traversal<T, E> {
    fn clone(&self) -> Self {
        let Self { offer, transpose, limit, target, .. } = self;
        Self {
            offer: offer.clone(),
            transpose: transpose.clone(),
            limit: limit.clone(),
            target: target.clone(),
            ..*self
        }
    }
}

impl<T, E> fmt::Debug for Traversal<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Traversal").field("goal", &self.keys.goal).finish_non_exhaustive()
    }
}

impl Graph {
    /// Spreads values along the edges of a square matrix, until none improves. `start` has each vertex's first value.
    /// Any format but [`Csr`](crate::Csr) is first [converted](Self::to_csr).
    ///
    /// ```
    /// use sparsedag::{Bound, Csr, Graph, Traversal};
    ///
    /// let mut graph = Graph::new();
    /// let pipes = graph.input::<Csr<f32>>("capacities", Bound::new((1000, 1000), 9000));
    /// let start = pipes.each_row().eq(0).select(f32::INFINITY, f32::NEG_INFINITY);
    /// let widest_paths = graph.traverse(pipes, start, Traversal::greatest(|width, capacity| width.minimum(capacity)))?;
    /// # Ok::<(), sparsedag::Error>(())
    /// ```
    ///
    /// The frontier is the set of vertices whose values have improved, and its order never shows: the result is that of
    /// Dijkstra's algorithm, with the same bits everywhere. An offer from a final value that is NaN, or better than that
    /// value, fails the run with [`BadOffer`](crate::Fault::BadOffer), as a negative length or a sum that wraps would.
    /// [Graphs](crate::manual::graphs) says what it costs, and which offers a GPU is quickest with.
    #[doc(alias("frontier", "advance", "relax", "dijkstra"))]
    pub fn traverse<T: IntOrFloat, M: Sparse>(
        &mut self,
        edges: impl Source<Data = M>,
        start: impl IntoExpr<Data = Array<T>>,
        traversal: Traversal<T, M::Element>,
    ) -> Result<Node<Array<T>>> {
        let (op, settings) = traversal.into_op();
        self.apply(op, (edges, start, settings))
    }
}

impl Op {
    /// See [`Graph::traverse`]. Its ports are the matrix, the first values, and any further [`Expr::port`]s that the
    /// traversal's expressions name.
    pub fn traverse<T: IntOrFloat, M: Sparse>(traversal: Traversal<T, M::Element>) -> Self {
        let (op, settings) = traversal.into_op();
        op.of_expressions([Expr::<M>::port(0).0, Expr::<Array<T>>::port(1).0].into_iter().chain(settings).collect())
    }
}

impl<T, E> Traversal<T, E> {
    /// The op, and its operands after the matrix and the first values.
    fn into_op(self) -> (Op, Vec<Tree>) {
        const TOO_MANY: &str = "an offer can read at most 4 scalars from outside";
        let compiled = self.offer.to_inline(2).map(|(offer, scalars)| (self.keys.between_keys(offer), scalars));
        let (offer, scalars) = match compiled {
            Ok((_, scalars)) if scalars.len() > abi::OFFER_SCALARS as usize => (Err(TOO_MANY), Vec::new()),
            Ok((offer, scalars)) => (Ok(offer), scalars),
            Err(mistake) => (Err(mistake), Vec::new()),
        };
        let optional = [self.transpose, self.limit, self.target];
        let steps = Steps {
            keys: self.keys,
            offer,
            is_monotone: self.is_monotone,
            has: optional.each_ref().map(Option::is_some),
        };
        let settings = Vec::from_iter(optional.into_iter().flatten().chain(scalars));
        (
            Op::new(
                "traverse",
                2 + settings.len(),
                Decomposition::new(move |graph, operands| steps.add(graph, operands)),
            ),
            settings,
        )
    }
}

/// The decomposition: from values to keys, a loop around [`Advance`], and back to values.
struct Steps {
    keys: Keys,
    offer: Result<Inline, &'static str>,
    is_monotone: bool,
    /// Whether the operands include a transpose, a limit and a target.
    has: [bool; 3],
}

impl Steps {
    fn add(&self, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
        let offer = self.offer.clone().map_err(|mistake| Cause::Invalid(mistake.into()))?;
        let (edges, start, mut rest) = (operands[0], operands[1], operands[2..].iter().copied());
        let [transpose, limit, target] = self.has.map(|is_given| if is_given { rest.next() } else { None });
        steps.spec(start).expect(Kind::Array, self.keys.dtype)?;

        let edges = steps.as_csr(edges)?;
        let (edges, mut vertices) = steps.as_graph(edges, &[start])?;
        let may_pull = transpose.is_some() && self.keys.goal != Goal::Peel && offer.type_of(1).is_none();
        let mut incoming = edges;
        if let Some(transpose) = transpose.filter(|_| may_pull) {
            let transpose = steps.as_csr(transpose)?;
            (incoming, vertices) = steps.as_graph(transpose, &[vertices])?;
        }

        let limit = limit.map(|limit| {
            let limit = self.keys.of_values(&steps.tree_of(limit));
            limit.failing(&self.keys.unreached().with(Function::Less, &limit), Fault::NotFinite)
        });
        let target = target.map(|target| steps.tree_of(target));
        let first_keys = self.keys.of_values(&steps.tree_of(start));
        let no_limit = Tree::of_bits(first_keys.dtype, u64::MAX >> (64 - 8 * first_keys.dtype.size()));
        let bounds =
            steps.ports_of((limit.clone().unwrap_or(no_limit), target.clone().unwrap_or(Tree::constant(u32::MAX))))?;
        let invariants =
            SmallVec::<[_; 9]>::from_iter([edges, incoming, vertices].into_iter().chain(bounds).chain(rest));
        let advance = Advance {
            keys: self.keys,
            offer,
            may_speculate: self.is_monotone,
            may_pull,
            reads_deltas: false,
            kernel: Derived::default(),
        };
        let first_keys = steps.port_of_tree(first_keys)?;
        let keys = resume_until_done(steps, advance, first_keys, &invariants)?;

        let keys = steps.tree_of(keys);
        let bounds = limit.into_iter().chain(target.map(|target| keys.at(&target)));
        let keys = match bounds.reduce(|limit, at_target| limit.with(Function::Min, &at_target)) {
            Some(bound) => keys.with(Function::AtMost, &bound).select(&keys, &self.keys.unreached()),
            None => keys,
        };
        Ok(smallvec![steps.port_of_tree(self.keys.to_values(&keys))?])
    }
}

/// Adds the loop that repeats `advance`, and returns the last keys.
fn resume_until_done(steps: &mut Graph, advance: Advance, keys: Port, invariants: &[Port]) -> Result<Port> {
    let [has_started, most_passes, is_done] = [Literal::of(0u64), Literal::of(u32::MAX), Literal::of(false)]
        .map(|literal| steps.step_by(Op::literal(literal), &[]));
    let (body, operands) = steps.body(&[keys, has_started?], |body, carried| {
        let operands =
            Vec::from_iter(carried.iter().copied().chain(invariants.iter().map(|&port| body.captured(port))));
        body.push(Op::step(operands.len(), advance), &operands)
    })?;
    steps.step_by(Op::repeat(body), &[&operands[..], &[most_passes?, is_done?]].concat())
}
