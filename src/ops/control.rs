//! Loops and branches.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::expression::{FromParts, IntoExpr, State, Tree};
use crate::data::Scalar;
use crate::error::Result;
use crate::graph::{Control, Graph, Node, Op, Role};

/// What one pass of a loop ends with.
#[must_use]
pub struct Pass<N> {
    next: Vec<Tree>,
    until: Tree,
    nodes: PhantomData<fn() -> N>,
}

impl<N> Pass<N> {
    /// The values for the next pass, which must have the types and shapes of this one's. Lengths may change.
    pub fn new(next: impl State<Nodes = N>) -> Self {
        Self { next: next.into_trees(), until: Tree::constant(false), nodes: PhantomData }
    }

    /// Ends the loop with this pass, if `converged` holds.
    pub fn until(self, converged: impl IntoExpr<Data = Scalar<bool>>) -> Self {
        Self { until: converged.into_tree(), ..self }
    }
}

impl<N> fmt::Debug for Pass<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").field("next", &self.next).field("until", &self.until).finish()
    }
}

/// What a loop ends with.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Repeated<N> {
    /// The values that the last pass gave, or that the loop started with if it made none.
    pub state: N,
    /// How many passes it made.
    pub passes: Node<Scalar<u32>>,
    /// Whether its condition ended it. If not, it ran out of passes.
    pub converged: Node<Scalar<bool>>,
}

impl<N> Repeated<N> {
    /// The same loop's outcome, with other values for its state.
    pub fn with_state<M>(self, state: M) -> Repeated<M> {
        Repeated { state, passes: self.passes, converged: self.converged }
    }
}

impl Graph {
    /// A loop of at most `most` passes, all within the run's one submission. `pass` is called once, to add the nodes of
    /// a pass to the loop's body, where any value from outside can be read.
    ///
    /// ```
    /// use sparsedag::{Graph, Pass};
    ///
    /// let mut graph = Graph::new();
    /// let doubled = graph.repeat(1u32, 100, |_, x| Ok(Pass::new(2 * x).until((2 * x).gt(1000))))?;
    /// graph.output("1024", doubled.state)?;
    /// # Ok::<(), sparsedag::Error>(())
    /// ```
    ///
    /// Built-in ops that depend on no carried value run once, ahead of the first pass, and not at all if there is none.
    /// A failure ends the loop, and its error names the node and the [pass](crate::Error::pass).
    #[doc(alias("while", "loop", "iterate"))]
    pub fn repeat<S: State>(
        &mut self,
        start: S,
        most: impl IntoExpr<Data = Scalar<u32>>,
        pass: impl FnOnce(&mut Self, S::Nodes) -> Result<Pass<S::Nodes>>,
    ) -> Result<Repeated<S::Nodes>> {
        self.repeat_unless(false, start, most, pass)
    }

    /// As [`repeat`](Self::repeat), but it makes no pass, and counts as converged, if `done` holds at the start.
    pub fn repeat_unless<S: State>(
        &mut self,
        done: impl IntoExpr<Data = Scalar<bool>>,
        start: S,
        most: impl IntoExpr<Data = Scalar<u32>>,
        pass: impl FnOnce(&mut Self, S::Nodes) -> Result<Pass<S::Nodes>>,
    ) -> Result<Repeated<S::Nodes>> {
        let results = self.all_or_nothing(|graph| {
            let start = graph.ports_of(start)?;
            let conditions = graph.ports_of((most, done))?;
            let (body, operands) = graph.body(&start, |body, carried| {
                let Pass { next, until, .. } = pass(body, FromParts::take(&mut carried.iter().copied()))?;
                body.ports_of((&next[..], until))
            })?;
            graph.push(Op::repeat(body), &[operands, conditions].concat())
        })?;
        let results = &mut results.into_iter();
        Ok(Repeated { state: FromParts::take(results), passes: Node::take(results), converged: Node::take(results) })
    }

    /// Runs one of two bodies, and gives its values. The other does no work, so no value fails it, though its
    /// matrices' shapes must still fit together. Each closure is called once, to add its nodes, and can read any value
    /// from outside.
    #[doc(alias("if", "cond"))]
    pub fn branch<A: State, B: State<Nodes = A::Nodes>>(
        &mut self,
        condition: impl IntoExpr<Data = Scalar<bool>>,
        if_true: impl FnOnce(&mut Self) -> Result<A>,
        if_false: impl FnOnce(&mut Self) -> Result<B>,
    ) -> Result<A::Nodes> {
        let results = self.all_or_nothing(|graph| {
            let condition = graph.ports_of(condition)?;
            let (first, first_operands) =
                graph.body(&[], |body, _| if_true(body).and_then(|made| body.ports_of(made)))?;
            let (second, second_operands) =
                graph.body(&[], |body, _| if_false(body).and_then(|made| body.ports_of(made)))?;
            graph.push(Op::branch(first, second), &[first_operands, second_operands, condition].concat())
        })?;
        Ok(FromParts::take(&mut results.into_iter()))
    }
}

impl Op {
    /// See [`Graph::repeat_unless`]. The body's outputs are the next values of its first inputs, and then whether to
    /// stop. Only the types of its inputs count, not their bounds.
    ///
    /// The input ports are the body's inputs, the most passes, and whether to make none. The output ports are the carried
    /// values, the passes, and whether it converged.
    pub fn repeat(body: Graph) -> Self {
        Self::control("repeat", Control::Repeat(Box::new(body)))
    }

    /// See [`Graph::branch`]. The input ports are the inputs of each body in turn, and then the condition. The output
    /// ports are either body's outputs.
    pub fn branch(if_true: Graph, if_false: Graph) -> Self {
        Self::control("branch", Control::Branch(Box::new([if_true, if_false])))
    }

    fn control(name: &'static str, control: Control) -> Self {
        Self::new(name, control.arity(), Role::Control(Arc::new(control)))
    }
}
