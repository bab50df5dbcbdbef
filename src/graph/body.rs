//! Building the body of a loop or a branch, which can read the values of the graphs around it.

use super::{Graph, Op, Port, Ports};
use crate::error::Result;

/// The graph around a body that is being built.
#[derive(Debug)]
pub(super) struct Enclosing {
    graph: Graph,
    /// Each outer value that the body reads, with the parameter that stands for it.
    pub captures: Vec<(Port, Port)>,
}

impl Graph {
    /// Builds a body, which replaces `self` while `build` runs. `build` gets a parameter for each of `carried`, and
    /// returns the results. Returns the body, and the outer values that its parameters stand for.
    pub(crate) fn body(
        &mut self,
        carried: &[Port],
        build: impl FnOnce(&mut Self, &[Port]) -> Result<Ports>,
    ) -> Result<(Self, Ports)> {
        self.check()?;
        let specs = Vec::from_iter(carried.iter().map(|&port| self.spec(port)));
        self.enclosing = Some(Box::new(Enclosing { graph: std::mem::take(self), captures: Vec::new() }));
        let parameters = Ports::from_iter(specs.into_iter().map(|spec| self.parameter(spec)));
        let results = build(self, &parameters).and_then(|results| self.check().map(|()| results));

        let Enclosing { graph, captures } =
            *self.enclosing.take().expect("a body stays in its place while it is built");
        let mut body = std::mem::replace(self, graph);
        self.closed_bodies.extend(body.closed_bodies.drain(..).chain([body.id]));
        for (index, &result) in results?.iter().enumerate() {
            body.output_of(&format!("result {index}"), result)?;
        }
        Ok((body, carried.iter().copied().chain(captures.into_iter().map(|(outer, _)| outer)).collect()))
    }

    /// The parameter that stands for a value of an enclosing graph. Any other port stays as it is.
    pub(crate) fn captured(&mut self, port: Port) -> Port {
        let Some(enclosing) = self.enclosing.as_mut().filter(|_| port.graph != self.id) else { return port };
        let outer = enclosing.graph.captured(port);
        if outer.graph != enclosing.graph.id {
            return port;
        }
        if let Some(&(_, parameter)) = enclosing.captures.iter().find(|capture| capture.0 == outer) {
            return parameter;
        }
        let label = enclosing.graph.dag[outer.node].label(outer.node);
        let op = Op::parameter(enclosing.graph.spec(outer)).named(&label);
        let parameter = self.push_leaf(op);
        self.enclosing.iter_mut().for_each(|enclosing| enclosing.captures.push((outer, parameter)));
        parameter
    }

    /// Whether `body` is the id of a finished loop or branch body, in this graph or an enclosing one.
    pub(super) fn has_closed(&self, body: u64) -> bool {
        self.closed_bodies.contains(&body) || self.enclosing.iter().any(|outer| outer.graph.has_closed(body))
    }
}
