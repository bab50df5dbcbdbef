//! A graph in the form that rewrites work on: each node lists its operands, and no node ever moves.

use std::any::Any;
use std::sync::Arc;

use petgraph::graph::NodeIndex;

use super::{Task, Tasks, Terminal};
use crate::data::Spec;
use crate::error::{Error, Result};
use crate::graph::{Graph, Operation, Prerequisite, Role, Specs, earliest_first};

/// One result of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wire {
    pub node: usize,
    pub port: usize,
}

/// The user's node that a node answers for.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub label: String,
    pub index: NodeIndex,
}

#[derive(Debug)]
pub(super) struct FlowNode {
    pub origin: Origin,
    /// `None` for an input or a constant.
    pub operation: Option<Arc<dyn Operation>>,
    pub operands: Vec<Wire>,
    pub specs: Specs,
}

#[derive(Debug, Default)]
pub(super) struct Flow {
    pub nodes: Vec<FlowNode>,
    /// The nodes that take part. Inputs always do.
    pub live: Vec<bool>,
    pub outputs: Vec<(Origin, Wire)>,
}

impl Flow {
    /// The graph, with each op's prerequisites in front of it.
    pub fn of(graph: &Graph) -> Result<Self> {
        graph.check()?;
        let mut flow = Self::default();
        let mut imported = vec![0; graph.dag().node_count()];
        for index in graph.in_order() {
            let (op, ports) = (&graph.dag()[index], graph.operands(index));
            let origin = Origin { label: op.label(index), index };
            let mut operands: Vec<_> =
                ports.iter().map(|port| Wire { node: imported[port.node.index()], port: port.index }).collect();
            imported[index.index()] = match op.role() {
                Role::Input(..) | Role::Constant(_) => {
                    flow.push(FlowNode { origin, operation: None, operands, specs: graph.specs(index).clone() })
                }
                Role::Output(_) => {
                    flow.outputs.push((origin, operands[0]));
                    continue;
                }
                Role::Compute(operation) => {
                    while let Some(Prerequisite { operation, first_port }) =
                        operation.prerequisite(&flow.specs(&operands))
                    {
                        let replaced = &mut operands[first_port..first_port + operation.arity()];
                        let label = format!("{} (operand {})", origin.label, flow.nodes[replaced[0].node].origin.label);
                        let node = flow.add(Origin { label, index }, operation, replaced.to_vec())?;
                        replaced.iter_mut().enumerate().for_each(|(port, wire)| *wire = Wire { node, port });
                    }
                    let declared = Vec::from_iter(graph.specs(index).iter().map(|spec| spec.dtype));
                    let specs = operation.infer_again(&flow.specs(&operands), &declared);
                    let specs = specs.map_err(|cause| Error::at(&origin.label, cause))?;
                    flow.push(FlowNode { origin, operation: Some(operation.clone()), operands, specs })
                }
            };
        }
        Ok(flow)
    }

    pub fn add(&mut self, origin: Origin, operation: Arc<dyn Operation>, operands: Vec<Wire>) -> Result<usize> {
        let specs = operation.checked_infer(&self.specs(&operands)).map_err(|cause| Error::at(&origin.label, cause))?;
        Ok(self.push(FlowNode { origin, operation: Some(operation), operands, specs }))
    }

    fn push(&mut self, node: FlowNode) -> usize {
        self.nodes.push(node);
        self.live.push(true);
        self.nodes.len() - 1
    }

    pub fn spec(&self, wire: Wire) -> Spec {
        self.nodes[wire.node].specs[wire.port]
    }

    fn specs(&self, wires: &[Wire]) -> Vec<Spec> {
        wires.iter().map(|&wire| self.spec(wire)).collect()
    }

    /// The op and operands of a node, if its op is an `O`.
    pub fn node_as<O: Operation>(&self, node: usize) -> Option<(&O, &[Wire])> {
        let node = &self.nodes[node];
        let operation: &dyn Any = node.operation.as_deref()?;
        Some((operation.downcast_ref()?, &node.operands))
    }

    /// The same for the node behind a wire, if the wire is its result `port`.
    pub fn made_by<O: Operation>(&self, wire: Wire, port: usize) -> Option<(&O, &[Wire])> {
        self.node_as(wire.node).filter(|_| wire.port == port)
    }

    /// The live nodes: inputs first, then in the order of their origins except that each follows its operands.
    pub fn in_order(&self) -> Vec<usize> {
        let live = self.nodes.iter().enumerate().filter(|&(node, _)| self.live[node]);
        let edges = live.flat_map(|(to, node)| node.operands.iter().map(move |wire| (wire.node, to)));
        let key = |node: usize| (self.nodes[node].operation.is_some(), self.nodes[node].origin.index);
        earliest_first(self.nodes.len(), edges, key).into_iter().filter(|&node| self.live[node]).collect()
    }

    /// The work, and its inputs' bounds.
    pub fn into_tasks(self) -> (Tasks, Vec<Spec>) {
        let (mut inputs, mut tasks, mut bounds) = (Vec::new(), Vec::new(), Vec::new());
        let (mut first_values, mut values) = (vec![0; self.nodes.len()], 0);
        for index in self.in_order() {
            let node = &self.nodes[index];
            let (label, outputs) = (node.origin.label.clone(), values..values + node.specs.len());
            (first_values[index], values) = (outputs.start, outputs.end);
            if let Some(operation) = node.operation.clone() {
                let inputs = node.operands.iter().map(|wire| first_values[wire.node] + wire.port).collect();
                let output_types = node.specs.iter().map(|spec| spec.dtype).collect();
                tasks.push(Task { label, operation, inputs, outputs, output_types });
            } else {
                inputs.push(Terminal { name: label, node: node.origin.index, value: outputs.start });
                bounds.push(node.specs[0]);
            }
        }
        let output = |(origin, wire): (Origin, Wire)| Terminal {
            name: origin.label,
            node: origin.index,
            value: first_values[wire.node] + wire.port,
        };
        let mut outputs: Vec<_> = self.outputs.into_iter().map(output).collect();
        outputs.sort_by_key(|output| output.node);
        (Tasks { inputs, tasks, outputs }, bounds)
    }
}
