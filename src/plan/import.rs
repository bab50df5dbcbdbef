//! Flattens a user's graph: each decomposition is replaced by its steps, and each body becomes a flat graph of its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::flat::{Bodies, FlatGraph, FlatNode, FlatOutput, Origin, Wire, Wires};
use crate::data::{Order, Spec};
use crate::error::{Cause, Error, Result};
use crate::graph::{ControlOp, Graph, Op, Operation, Port, Role, Specs, either_of, handed_on};

/// The role of the graph that is being imported.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Whole,
    /// The steps of this node's decomposition. Their errors all name this node.
    StepsOf(&'a Origin),
    BodyOf(&'a Origin),
}

fn wire_of(port: &Port, imported: &[Wires]) -> Wire {
    imported[port.node.index()][port.index]
}

impl FlatGraph {
    pub fn of(graph: &Graph) -> Result<Self> {
        let mut flat = Self::default();
        flat.import(graph, &[], Scope::Whole)?;
        Ok(flat)
    }

    /// Returns the results of each of the graph's nodes.
    fn import(&mut self, graph: &Graph, parameters: &[Wire], scope: Scope<'_>) -> Result<Vec<Wires>> {
        graph.check()?;
        let mut imported = vec![Wires::new(); graph.dag().node_count()];
        let mut parameters = parameters.iter();
        for index in graph.in_order() {
            let (op, specs) = (&graph.dag()[index], graph.specs(index));
            let operands = Vec::from_iter(graph.operands(index).iter().map(|port| wire_of(port, &imported)));
            let origin = match scope {
                Scope::StepsOf(whole) if op.prepares_operand => {
                    let label = format!("{} (operand {})", whole.label, self.nodes[operands[0].node].origin.label);
                    Origin { label, ..*whole }
                }
                Scope::StepsOf(whole) => whole.clone(),
                Scope::BodyOf(outer) if op.is_resumable() => Origin { label: outer.label.clone(), index },
                Scope::BodyOf(outer) if !op.is_named() => {
                    Origin { label: format!("{}/{}", outer.label, op.label(index)), index }
                }
                _ => Origin { label: op.label(index), index },
            };
            imported[index.index()] = match (op.role(), scope) {
                (Role::Input(..), Scope::Whole) => self.push(FlatNode::new(origin, None, operands, specs.clone())),
                (Role::Parameter(_), Scope::Whole) => {
                    return Err(Error::at(
                        origin.label,
                        Cause::Invalid("a body runs only within its loop or branch".into()),
                    ));
                }
                (Role::Input(..) | Role::Parameter(_), _) => {
                    smallvec![*parameters.next().expect("an operand for each")]
                }
                (Role::Constant(value), _) => {
                    let input = FlatNode::new(origin, None, operands, specs.clone());
                    self.push(FlatNode { constant: Some(value.clone()), ..input })
                }
                (&Role::Output { on_host, .. }, _) => {
                    self.outputs.push(FlatOutput { origin, wire: operands[0], on_host, updates: None });
                    continue;
                }
                (Role::Update, Scope::Whole) => {
                    let updates = Some(operands[0]);
                    self.outputs.push(FlatOutput { origin, wire: operands[1], on_host: false, updates });
                    continue;
                }
                (Role::Update, _) => {
                    return Err(Error::at(origin.label, Cause::Invalid("a body cannot update a variable".into())));
                }
                (Role::Uncount, _) => self.nodes[operands[0].node].operands[..].into(),
                (Role::Control(control), _) => self.import_control(origin, control, &operands, specs.clone())?,
                (Role::Compute(_) | Role::Composite(_), _) => self.import_op(origin, op, operands, specs)?,
            };
        }
        Ok(imported)
    }

    fn import_op(&mut self, origin: Origin, op: &Op, mut operands: Vec<Wire>, declared: &[Spec]) -> Result<Wires> {
        let inputs = self.specs(&operands);
        let refusal = |cause| Error::at(&origin.label, cause);
        if let Some(decomposition) = op.expansion(&inputs).map_err(refusal)? {
            let (steps, results) = decomposition.expand(&inputs).map_err(refusal)?;
            let imported = self.import(&steps, &operands, Scope::StepsOf(&origin))?;
            return Ok(results.iter().map(|port| wire_of(port, &imported)).collect());
        }
        let Role::Compute(operation) = op.role() else { unreachable!("a decomposition always expands") };
        let types = Vec::from_iter(declared.iter().map(|spec| spec.dtype));
        let specs = operation.infer_again(&inputs, &types, None).map_err(refusal)?;
        let operation = self.read_live_directly(operation, &mut operands);
        Ok(self.push(FlatNode::new(origin, Some(operation), operands, specs)))
    }

    /// Gives an op the cheapest form that it can read of each live matrix, and returns the op that does so. This is no
    /// fusion, since those cannot see out of a body.
    fn read_live_directly(&self, operation: &Arc<dyn Operation>, operands: &mut [Wire]) -> Arc<dyn Operation> {
        let mut is_direct = false;
        for (port, wire) in operands.iter_mut().enumerate() {
            let form_of = |wire: Wire| self.nodes[wire.node].operation.as_ref()?.makes_live();
            while form_of(*wire).is_some_and(|form| form > operation.reads_live(port)) {
                *wire = self.nodes[wire.node].operands[0];
                is_direct = true;
            }
        }
        is_direct.then(|| operation.for_live()).flatten().unwrap_or_else(|| operation.clone())
    }

    fn import_control(
        &mut self,
        origin: Origin,
        control: &ControlOp,
        given: &[Wire],
        mut specs: Specs,
    ) -> Result<Wires> {
        let (mut rest, mut operands, mut graphs) = (given, Vec::new(), Vec::new());
        for body in control.bodies() {
            let own = rest.split_off(..body.parameters().len()).expect("the ports were counted");
            let (flat, read) = self.import_body(&origin, body, own, control.carried())?;
            operands.extend(read);
            graphs.push(flat);
        }
        operands.extend(rest);
        // The bodies were declared with inputs of their own, and only now have their operands' specs.
        let results = |flat: &Self| Vec::from_iter(flat.outputs.iter().map(|output| flat.spec(output.wire)));
        let refusal = |cause| Error::at(&origin.label, cause);
        let bodies = match <[Self; 2]>::try_from(graphs) {
            Ok(both) => {
                specs = either_of(&results(&both[0]), &results(&both[1])).map_err(refusal)?;
                Bodies::Branch(both)
            }
            Err(mut only) => {
                handed_on(&specs[..control.carried()], &results(&only[0])).map_err(refusal)?;
                Bodies::Repeat(only.remove(0))
            }
        };
        Ok(self.push(FlatNode { bodies: Some(bodies.into()), ..FlatNode::new(origin, None, operands, specs) }))
    }

    /// Imports a body into this graph, where it can see how its operands were made, and then cuts it out again. Also
    /// returns the wires that the body's inputs stand for: the carried values, and then all else that it reads.
    fn import_body(
        &mut self,
        origin: &Origin,
        body: &Graph,
        given: &[Wire],
        carried: usize,
    ) -> Result<(Self, Vec<Wire>)> {
        let first = self.nodes.len();
        let mut parameters = given.to_vec();
        for (index, parameter) in parameters[..carried].iter_mut().enumerate() {
            let spec = self.spec(*parameter).with_order(Order::Unknown);
            *parameter = self.push(FlatNode::parameter(format!("carried value {index}"), spec))[0];
        }
        let outer_outputs = std::mem::take(&mut self.outputs);
        self.import(body, &parameters, Scope::BodyOf(origin))?;
        let mut outputs = std::mem::replace(&mut self.outputs, outer_outputs);
        outputs.sort_by_key(|output| output.origin.index);
        let nodes = self.nodes.split_off(first);
        self.live.truncate(first);

        let (mut inner, mut read) = (Self::default(), given[..carried].to_vec());
        let (mut places, mut captures) = (Vec::new(), FxHashMap::default());
        let mut capture = |wire: Wire, outer: &Self, inner: &mut Self| {
            *captures.entry(wire).or_insert_with(|| {
                read.push(wire);
                inner.push(FlatNode::parameter(outer.nodes[wire.node].origin.label.clone(), outer.spec(wire)))[0]
            })
        };
        let own = |wire: Wire, places: &[usize]| Some(Wire { node: places[wire.node.checked_sub(first)?], ..wire });
        for mut node in nodes {
            // Only the outermost flat graph binds constants.
            let place = if node.constant.is_some() {
                node.origin.index = origin.index;
                let constant = self.push(node)[0];
                capture(constant, self, &mut inner).node
            } else {
                for wire in &mut node.operands {
                    *wire = own(*wire, &places).unwrap_or_else(|| capture(*wire, self, &mut inner));
                }
                inner.push(node);
                inner.nodes.len() - 1
            };
            places.push(place);
        }
        for output in &mut outputs {
            output.wire = own(output.wire, &places).unwrap_or_else(|| capture(output.wire, self, &mut inner));
        }
        Ok((Self { outputs, ..inner }, read))
    }
}
