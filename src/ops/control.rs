//! Loops and branches.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::expression::{IntoExpr, Nested, State, Tree};
use crate::data::Scalar;
use crate::error::{Cause, Error, Fault, Result};
use crate::graph::{ControlOp, Graph, Node, Op, Ports, Role};

/// What one pass of a loop ends with.
#[must_use]
pub struct Pass<N> {
    next: Vec<Tree>,
    /// Of each `Vec` among those values.
    lengths: Vec<usize>,
    until: Tree,
    required: Vec<Tree>,
    nodes: PhantomData<fn() -> N>,
}

impl<N> Pass<N> {
    /// The values for the next pass, which must have the types and shapes of this one's. Lengths may change.
    pub fn new(next: impl State<Nodes = N>) -> Self {
        let (lengths, next) = next.flatten();
        Self { next, lengths, until: Tree::constant(false), required: Vec::new(), nodes: PhantomData }
    }

    /// Ends the loop with this pass, if `converged` holds.
    pub fn until(self, converged: impl IntoExpr<Data = Scalar<bool>>) -> Self {
        Self { until: converged.into_tree(), ..self }
    }

    /// Fails the run with [`Unmet`](Fault::Unmet) in the first pass for which `holds` is false, even if no value depends
    /// on it. The error names the [pass](Error::pass).
    #[doc(alias("assert", "check"))]
    pub fn require(mut self, holds: impl IntoExpr<Data = Scalar<bool>>) -> Self {
        self.required.push(holds.into_tree());
        self
    }
}

impl<N> fmt::Debug for Pass<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").field("next", &self.next).field("until", &self.until).finish_non_exhaustive()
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
    /// An outcome of your own, for a function that returns one but has no loop.
    pub fn new(state: N, passes: Node<Scalar<u32>>, converged: Node<Scalar<bool>>) -> Self {
        Self { state, passes, converged }
    }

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
        let (lengths, start) = start.flatten();
        let results = self.all_or_nothing(|graph| {
            let start = graph.ports_of(start)?;
            let conditions = graph.ports_of((most, done))?;
            let (body, operands) = graph.body(&start, |body, carried| {
                let pass = pass(body, Nested::unflatten(&mut lengths.iter(), &mut carried.iter()))?;
                expect_lengths("repeat", &lengths, &pass.lengths)?;
                // Every pass computes `until`, so the checks go there.
                let check = |until: Tree, holds: &Tree| until.failing(&holds.inverted(), Fault::Unmet);
                body.ports_of((pass.next, pass.required.iter().fold(pass.until, check)))
            })?;
            graph.push(Op::repeat(body), &[operands, conditions].concat())
        })?;
        let (state, passes, converged) = Nested::unflatten(&mut lengths.iter(), &mut results.iter());
        Ok(Repeated { state, passes, converged })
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
        self.all_or_nothing(|graph| {
            let condition = graph.ports_of(condition)?;
            let (first, first_operands, lengths) = graph.branch_body(if_true)?;
            let (second, second_operands, second_lengths) = graph.branch_body(if_false)?;
            expect_lengths("branch", &lengths, &second_lengths)?;
            let results =
                graph.push(Op::branch(first, second), &[first_operands, second_operands, condition].concat())?;
            Ok(Nested::unflatten(&mut lengths.iter(), &mut results.iter()))
        })
    }

    /// One body of a branch, its operands, and the length of each `Vec` that it returns.
    fn branch_body<S: State>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<S>,
    ) -> Result<(Self, Ports, Vec<usize>)> {
        let mut lengths = Vec::new();
        let (body, operands) = self.body(&[], |body, _| {
            let results = build(body)?;
            results.add_lengths(&mut lengths);
            body.ports_of(results)
        })?;
        Ok((body, operands, lengths))
    }
}

fn expect_lengths(op: &str, expected: &[usize], found: &[usize]) -> Result<()> {
    let Some((expected, found)) = expected.iter().zip(found).find(|(expected, found)| expected != found) else {
        return Ok(());
    };
    Err(Error::at(op, Cause::Invalid(format!("a body returns a `Vec` of {found} values in place of {expected}"))))
}

impl Op {
    /// See [`Graph::repeat_unless`]. The body's outputs are the next values of its first inputs, and then whether to
    /// stop. Only the types of its inputs count, not their bounds.
    ///
    /// The input ports are the body's inputs, the most passes, and whether to make none. The output ports are the carried
    /// values, the passes, and whether it converged.
    pub fn repeat(body: Graph) -> Self {
        Self::control("repeat", ControlOp::Repeat(Box::new(body)))
    }

    /// See [`Graph::branch`]. The input ports are the inputs of each body in turn, and then the condition. The output
    /// ports are either body's outputs.
    pub fn branch(if_true: Graph, if_false: Graph) -> Self {
        Self::control("branch", ControlOp::Branch(Box::new([if_true, if_false])))
    }

    fn control(name: &'static str, control: ControlOp) -> Self {
        Self::new(name, control.arity(), Role::Control(Arc::new(control)))
    }
}
