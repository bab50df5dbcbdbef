//! Ops that are made of other ops.

use std::fmt;
use std::sync::Arc;

use super::{Decomposition, Graph, Op, Operation, Port, Ports, Role, Specs};
use crate::data::Spec;
use crate::error::{Cause, Result};

impl Decomposition {
    /// `add_steps` takes the operands and returns the results. The steps are chosen once, so they must suit operands of
    /// any size.
    pub fn new(add_steps: impl Fn(&mut Graph, &[Port]) -> Result<Ports> + Send + Sync + 'static) -> Self {
        Self { add_steps: Arc::new(add_steps), dimensions: None }
    }

    /// As [`new`](Self::new), for steps that depend on settings.
    pub fn of<S: Copy + Send + Sync + 'static>(
        settings: S,
        add_steps: fn(S, &mut Graph, &[Port]) -> Result<Ports>,
    ) -> Self {
        Self::new(move |steps, operands| add_steps(settings, steps, operands))
    }

    /// `operation` preceded by `ops`, or `None` if `ops` is empty. Each op is paired with the port of the first operand
    /// that it reads, and its results replace the operands that it reads.
    pub fn preparing(operation: impl Operation + Copy, ops: impl IntoIterator<Item = (usize, Op)>) -> Option<Self> {
        let mut ops = Vec::from_iter(ops);
        ops.iter_mut().for_each(|(_, op)| op.prepares_operand = true);
        (!ops.is_empty()).then(|| {
            Self::new(move |steps, operands| {
                let mut operands = Ports::from(operands);
                for (port, op) in &ops {
                    let replaced = &mut operands[*port..][..op.arity];
                    let results = steps.push(op.clone(), replaced)?;
                    replaced.copy_from_slice(&results[..op.arity]);
                }
                steps.push(Op::step(operands.len(), operation), &operands)
            })
        })
    }

    pub fn with_dimensions(self, dimensions: &'static str) -> Self {
        Self { dimensions: Some(dimensions), ..self }
    }

    /// Builds the steps as a graph whose first nodes stand for the operands. Also returns the results in that graph.
    pub fn expand(&self, operands: &[Spec]) -> Result<(Graph, Ports), Cause> {
        let mut steps = Graph::new();
        let parameters = Ports::from_iter(operands.iter().map(|&spec| steps.parameter(spec)));
        match (self.add_steps)(&mut steps, &parameters) {
            Ok(results) => Ok((steps, results)),
            Err(error) => Err(error.cause().cloned().unwrap_or_else(|| Cause::Invalid(error.to_string()))),
        }
    }

    pub fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (steps, results) = self.expand(inputs)?;
        Ok(results.iter().map(|&port| steps.spec(port)).collect())
    }
}

impl fmt::Debug for Decomposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decomposition").finish_non_exhaustive()
    }
}

impl Graph {
    /// A value that an enclosing graph supplies.
    pub(crate) fn parameter(&mut self, spec: Spec) -> Port {
        self.push_leaf(Op::parameter(spec))
    }

    /// Adds a step of a decomposition, and returns its first result.
    pub(crate) fn step(&mut self, work: impl Into<Role>, operands: &[Port]) -> Result<Port> {
        self.step_by(Op::step(operands.len(), work), operands)
    }

    pub(crate) fn step_by(&mut self, op: Op, operands: &[Port]) -> Result<Port> {
        let node = self.add_node(op, operands)?;
        Ok(self.port(node, 0))
    }
}
