//! The DAG that users build, and the contract that its ops fulfil.

mod body;
mod control;
mod counted;
mod decomposition;
mod dot;
mod handle;
mod import;
mod lengths;
mod on_this_thread;
mod op;
mod order;
mod wiring;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;

use body::Enclosing;
pub(crate) use control::{either_of, handed_on};
pub(crate) use counted::{Agree, AxisLength, Cut, Fit, SAME_SHAPE, Uncounted};
pub(crate) use dot::quoted;
pub(crate) use handle::{Feed, Feeds, Port};
pub use handle::{Input, Node, Output, Source};
pub(crate) use lengths::require_equal;
pub(crate) use on_this_thread::{may_share_work, on_this_thread};
pub use op::Op;
pub(crate) use op::{
    ControlOp, CpuNode, CpuScratch, Decomposition, Generates, LiveForm, Operation, OwningNode, Ports, Resumable, Role,
    Sizing, Specs, Values, declare_ops,
};
pub(crate) use order::earliest_first;
pub use wiring::Outlet;

use crate::data::{Bound, Data, Element, Scalar, Spec};
use crate::error::{Cause, Error, Result};

/// The most nodes that a graph can have.
pub const MAX_NODES: usize = 1 << 14;

/// The petgraph graph inside a [`Graph`].
pub type Dag = DiGraph<Op, Edge>;

/// Which result of an edge's source feeds which operand of its target, both counted from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Edge {
    /// The source's output port.
    pub from: usize,
    /// The target's input port.
    pub to: usize,
}

impl Edge {
    /// From output port `from` to input port `to`.
    pub fn new(from: usize, to: usize) -> Self {
        Self { from, to }
    }
}

/// A pipeline: named inputs, ops, and named outputs.
///
/// Each method checks its operands' types and bounds, and on an error leaves the graph as it was.
/// [`Executor::compile`](crate::Executor::compile) turns the graph into a plan.
#[derive(Debug)]
pub struct Graph {
    id: u64,
    dag: Dag,
    /// The specs of each node's results. An output node has the spec of its operand.
    specs: Vec<Specs>,
    inputs: FxHashMap<String, NodeIndex>,
    outputs: FxHashMap<String, NodeIndex>,
    /// The first mistake in a call of `input` or `constant`, which the next fallible call reports.
    mistake: Option<Error>,
    enclosing: Option<Box<Enclosing>>,
    closed_bodies: Vec<u64>,
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: GRAPHS.fetch_add(1, Relaxed),
            dag: Dag::new(),
            specs: Vec::new(),
            inputs: FxHashMap::default(),
            outputs: FxHashMap::default(),
            mistake: None,
            enclosing: None,
            closed_bodies: Vec::new(),
        }
    }

    /// Declares data that each run binds. A repeated name or an impossible bound fails the next call on this graph.
    pub fn input<D: Data>(&mut self, name: &str, bound: Bound) -> Input<D> {
        Input::new(self.input_like(name, Spec::new(D::KIND, D::Element::DTYPE, bound)))
    }

    /// A [`Scalar`] that is the same in every run, as a node. An op also takes a plain value, as in
    /// `graph.scale(a, 0.5)`. For one that changes, use an input of [`Bound::SCALAR`].
    #[doc(alias("scalar", "literal"))]
    pub fn constant<T: Element>(&mut self, value: T) -> Node<Scalar<T>> {
        Node::new(self.push_leaf(Op::constant(value)))
    }

    /// Gives the op that made `node` a name for errors, profiles and DOT, and returns the node. An input keeps its own.
    pub fn named<D>(&mut self, name: &str, node: Node<D>) -> Result<Node<D>> {
        self.check()?;
        if node.0.graph != self.id {
            return Err(Error::at(name, Cause::ForeignHandle));
        }
        self.dag[node.index()] = self.dag[node.index()].clone().named(name);
        Ok(node)
    }

    /// The input of this name, which must be a `D`.
    pub fn find_input<D: Data>(&self, name: &str) -> Result<Input<D>> {
        self.find::<D>(&self.inputs, name, Cause::NoSuchInput).map(Input::new)
    }

    /// The output of this name, which must be a `D`.
    pub fn find_output<D: Data>(&self, name: &str) -> Result<Output<D>> {
        self.find::<D>(&self.outputs, name, Cause::NoSuchOutput).map(Output::new)
    }

    /// The graph itself, for petgraph's algorithms.
    pub fn dag(&self) -> &Dag {
        &self.dag
    }

    fn find<D: Data>(&self, nodes: &FxHashMap<String, NodeIndex>, name: &str, missing: Cause) -> Result<Port> {
        let node = *nodes.get(name).ok_or_else(|| Error::at(name, missing))?;
        self.specs[node.index()][0].expect(D::KIND, D::Element::DTYPE).map_err(|cause| Error::at(name, cause))?;
        Ok(self.port(node, 0))
    }

    fn port(&self, node: NodeIndex, index: usize) -> Port {
        Port { graph: self.id, node, index }
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// A copy to compile elsewhere. `Graph` is not `Clone`, as copies that grew apart would accept each other's handles.
    pub(crate) fn snapshot(&self) -> Self {
        Self {
            id: self.id,
            dag: self.dag.clone(),
            specs: self.specs.clone(),
            mistake: self.mistake.clone(),
            ..Self::new()
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.mistake.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn specs(&self, node: NodeIndex) -> &Specs {
        &self.specs[node.index()]
    }

    pub(crate) fn spec(&self, port: Port) -> Spec {
        self.specs(port.node)[port.index]
    }

    /// What feeds a node, in the order of its ports.
    pub(crate) fn operands(&self, node: NodeIndex) -> Vec<Port> {
        let mut edges: Vec<_> = self.dag.edges_directed(node, Incoming).collect();
        edges.sort_by_key(|edge| edge.weight().to);
        edges.into_iter().map(|edge| self.port(edge.source(), edge.weight().from)).collect()
    }

    pub(crate) fn input_like(&mut self, name: &str, bound: Spec) -> Port {
        self.push_leaf(Op::input_like(name, bound))
    }

    /// Adds a node that has no operands, and leaves any mistake for the next fallible call.
    fn push_leaf(&mut self, op: Op) -> Port {
        let node = self.add_node(op, &[]).unwrap_or_else(|error| {
            self.mistake = Some(error);
            NodeIndex::end()
        });
        self.port(node, 0)
    }

    pub(crate) fn output_of(&mut self, name: &str, source: Port) -> Result<Port> {
        self.step_by(Op::output(name), &[source])
    }

    /// Adds an op, and returns all its results.
    pub(crate) fn push(&mut self, op: Op, operands: &[Port]) -> Result<Ports> {
        let node = self.add_node(op, operands)?;
        Ok((0..self.specs(node).len()).map(|index| self.port(node, index)).collect())
    }

    /// Runs `build`, and removes the nodes that it added if it fails. `build` must add no input or output.
    pub(crate) fn all_or_nothing<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let nodes = self.dag.node_count();
        build(self).inspect_err(|_| {
            (nodes..self.dag.node_count()).rev().for_each(|node| _ = self.dag.remove_node(NodeIndex::new(node)));
            self.specs.truncate(nodes);
            self.enclosing.iter_mut().for_each(|outer| outer.captures.retain(|(_, own)| own.node.index() < nodes));
        })
    }

    fn add_node(&mut self, op: Op, operands: &[Port]) -> Result<NodeIndex> {
        self.check()?;
        self.all_or_nothing(|graph| {
            let operands = Ports::from_iter(operands.iter().map(|&port| graph.captured(port)));
            let node = NodeIndex::new(graph.dag.node_count());
            let specs = graph.admit(node, &op, &operands)?;
            graph.dag.add_node(op);
            graph.specs.push(specs);
            for (to, operand) in operands.iter().enumerate() {
                graph.dag.add_edge(operand.node, node, Edge::new(operand.index, to));
            }
            Ok(node)
        })
    }

    /// Validates one node whose operands are already valid, and returns its results' specs.
    fn admit(&mut self, node: NodeIndex, op: &Op, operands: &[Port]) -> Result<Specs> {
        let at_node = |cause| Error::at(op.label(node), cause);
        if node.index() >= MAX_NODES {
            return Err(at_node(Cause::Invalid(format!("a graph can have at most {MAX_NODES} nodes"))));
        }
        let spec_of = |port: &Port| -> Result<Spec> {
            if port.graph != self.id {
                return Err(at_node(if self.has_closed(port.graph) {
                    Cause::EscapedHandle
                } else {
                    Cause::ForeignHandle
                }));
            }
            let source = &self.dag[port.node];
            let made = self.specs(port.node).get(port.index).filter(|_| !matches!(source.role(), Role::Output { .. }));
            made.copied().ok_or_else(|| Error::at(source.label(port.node), Cause::NoSuchOutputPort(port.index)))
        };
        let inputs = operands.iter().map(spec_of).collect::<Result<Specs>>()?;
        let fed =
            operands.iter().zip(&inputs).map(|(port, spec)| (self.dag[port.node].label(port.node), spec.to_string()));
        let specs = op.infer(&inputs).map_err(|cause| at_node(cause).fed_by(fed))?;
        let names = match op.role() {
            Role::Input(_) => &mut self.inputs,
            Role::Output { .. } => &mut self.outputs,
            Role::Update => return self.check_update(node, operands[0].node).map(|()| specs).map_err(at_node),
            _ => return Ok(specs),
        };
        if self.enclosing.is_some() {
            return Err(at_node(Cause::Invalid("declare inputs and outputs outside loops and branches".into())));
        }
        if *names.entry(op.name().into()).or_insert(node) != node {
            return Err(at_node(Cause::DuplicateName));
        }
        Ok(specs)
    }

    fn check_update(&self, update: NodeIndex, input: NodeIndex) -> Result<(), Cause> {
        let is_earlier_update = |edge: EdgeReference<'_, Edge>| {
            edge.target() < update && edge.weight().to == 0 && matches!(self.dag[edge.target()].role(), Role::Update)
        };
        let mistake = match self.dag[input].role() {
            _ if self.enclosing.is_some() => "update variables outside loops and branches",
            Role::Input(_) if self.dag.edges(input).any(is_earlier_update) => {
                &format!("a graph can update an input only once, and it already updates {}", self.dag[input].name())
            }
            Role::Input(_) => return Ok(()),
            _ => "only an input can be updated",
        };
        Err(Cause::Invalid(mistake.into()))
    }
}
