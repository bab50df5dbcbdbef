//! A graph in the form that rewrites work on: each node lists its operands, and no node ever moves.

use std::any::Any;
use std::sync::Arc;

use petgraph::graph::NodeIndex;
use smallvec::SmallVec;

use crate::data::{Spec, Value};
use crate::error::{Error, Result};
use crate::graph::{Operation, Sizing, Specs, earliest_first};

/// One result of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wire {
    pub node: usize,
    pub port: usize,
}

/// The node of the user's graph that a node came from, and that its errors name.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub label: String,
    pub index: NodeIndex,
}

#[derive(Clone, Debug)]
pub(super) struct FlatNode {
    pub origin: Origin,
    /// `None` for an input, a constant or a node with bodies.
    pub operation: Option<Arc<dyn Operation>>,
    pub bodies: Option<Box<Bodies>>,
    pub operands: Vec<Wire>,
    pub specs: Specs,
    /// For an input that no user binds, its value.
    pub constant: Option<Value>,
    /// The wires that errors name as its operands, if a rewrite has put stand-ins in their place.
    pub shown_operands: Option<Vec<Wire>>,
    /// As [`Task::commits`](super::Task::commits).
    pub commits: bool,
}

/// The bodies of a loop or branch. Their inputs stand for its operands, as in a [`ControlOp`](crate::graph::ControlOp).
#[derive(Clone, Debug)]
pub(super) enum Bodies {
    Repeat(FlatGraph),
    Branch([FlatGraph; 2]),
}

impl FlatNode {
    pub fn new(origin: Origin, operation: Option<Arc<dyn Operation>>, operands: Vec<Wire>, specs: Specs) -> Self {
        Self { origin, operation, bodies: None, operands, specs, constant: None, shown_operands: None, commits: false }
    }

    /// An input of a body. All such inputs have origin index 0, so sorting keeps them in the order they were added.
    pub fn parameter(label: String, spec: Spec) -> Self {
        Self::new(Origin { label, index: NodeIndex::new(0) }, None, Vec::new(), Specs::from_elem(spec, 1))
    }

    pub fn is_input(&self) -> bool {
        self.operation.is_none() && self.bodies.is_none()
    }
}

#[derive(Clone, Debug)]
pub(super) struct FlatOutput {
    pub origin: Origin,
    pub wire: Wire,
    pub on_host: bool,
    /// The input whose variable takes it, if no user does.
    pub updates: Option<Wire>,
}

pub(super) type Wires = SmallVec<[Wire; 2]>;

#[derive(Clone, Debug, Default)]
pub(super) struct FlatGraph {
    pub nodes: Vec<FlatNode>,
    /// Whether each node is still needed. Inputs always are.
    pub live: Vec<bool>,
    pub outputs: Vec<FlatOutput>,
}

impl FlatGraph {
    pub fn add(&mut self, origin: Origin, operation: Arc<dyn Operation>, operands: Vec<Wire>) -> Result<usize> {
        let specs = operation.checked_infer(&self.specs(&operands)).map_err(|cause| Error::at(&origin.label, cause))?;
        self.push(FlatNode::new(origin, Some(operation), operands, specs));
        Ok(self.nodes.len() - 1)
    }

    pub fn push(&mut self, node: FlatNode) -> Wires {
        self.nodes.push(node);
        self.live.push(true);
        self.results_of(self.nodes.len() - 1).collect()
    }

    pub fn results_of(&self, node: usize) -> impl Iterator<Item = Wire> + use<> {
        (0..self.nodes[node].specs.len()).map(move |port| Wire { node, port })
    }

    pub fn spec(&self, wire: Wire) -> Spec {
        self.nodes[wire.node].specs[wire.port]
    }

    pub fn specs(&self, wires: &[Wire]) -> Vec<Spec> {
        wires.iter().map(|&wire| self.spec(wire)).collect()
    }

    /// The op and operands of a node, if its op is an `O`.
    pub fn node_as<O: Operation>(&self, node: usize) -> Option<(&O, &[Wire])> {
        let node = &self.nodes[node];
        let operation: &dyn Any = node.operation.as_deref()?;
        Some((operation.downcast_ref()?, &node.operands))
    }

    /// As `node_as`, for the node that makes `wire`, provided that `wire` is its result number `port`.
    pub fn made_by<O: Operation>(&self, wire: Wire, port: usize) -> Option<(&O, &[Wire])> {
        self.node_as(wire.node).filter(|_| wire.port == port)
    }

    /// The live nodes: inputs first, then in the order of their origins except that each follows its operands.
    pub fn in_order(&self) -> Vec<usize> {
        self.in_order_but(|_| false)
    }

    /// As `in_order`, but each node that `is_eager` comes straight after the last of its operands.
    pub fn in_order_but(&self, is_eager: impl Fn(usize) -> bool) -> Vec<usize> {
        let live = self.nodes.iter().enumerate().filter(|&(node, _)| self.live[node]);
        let edges = live.flat_map(|(to, node)| node.operands.iter().map(move |wire| (wire.node, to)));
        let key = |node: usize| (!self.nodes[node].is_input(), !is_eager(node), self.nodes[node].origin.index);
        earliest_first(self.nodes.len(), edges, key).into_iter().filter(|&node| self.live[node]).collect()
    }

    /// Whether no run gives a value more capacity than it has here.
    pub fn has_fixed_bounds(&self) -> bool {
        self.nodes.iter().all(|node| {
            let sizing = node.operation.as_ref().map(|operation| operation.sizing(&self.specs(&node.operands)));
            node.bodies.is_none() && !matches!(sizing, Some(Sizing::Reserved(_)))
        })
    }
}
