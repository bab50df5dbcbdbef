//! Type inference for loops and branches.

use petgraph::graph::NodeIndex;

use super::{ControlOp, Graph, Role, Specs};
use crate::abi;
use crate::data::{DType, Kind, Order, Spec};
use crate::error::Cause;

/// Nesting is limited because each level compiles and lowers all the levels within it again.
const MOST_DEPTH: usize = 8;

impl Graph {
    fn nodes_playing(&self, has_role: fn(&Role) -> bool) -> impl Iterator<Item = NodeIndex> {
        self.dag.node_indices().filter(move |&node| has_role(self.dag[node].role()))
    }

    /// The specs of a body's inputs.
    pub(crate) fn parameters(&self) -> Vec<Spec> {
        let nodes = self.nodes_playing(|role| matches!(role, Role::Input(..) | Role::Parameter(_)));
        nodes.map(|node| self.specs(node)[0]).collect()
    }

    /// The specs of a body's outputs.
    fn results(&self) -> Specs {
        self.nodes_playing(|role| matches!(role, Role::Output { .. })).map(|node| self.specs(node)[0]).collect()
    }

    /// Whether it has a loop or a branch.
    pub(crate) fn has_bodies(&self) -> bool {
        self.dag.node_weights().any(|op| !op.bodies().is_empty())
    }

    fn depth(&self) -> usize {
        self.dag.node_weights().flat_map(|op| op.bodies()).map(|body| body.depth() + 1).max().unwrap_or(0)
    }
}

impl Spec {
    /// Checks that `other` can take this value's place in a loop's next pass, or in a branch's other body.
    pub(crate) fn expect_successor(&self, other: &Self) -> Result<(), Cause> {
        other.expect(self.kind, self.dtype).and_then(|()| self.expect_same_shape(other))
    }
}

/// Checks the values that come out of a loop or a branch, and gives their specs there.
pub(crate) fn handed_on(values: &[Spec], successors: &[Spec]) -> Result<Specs, Cause> {
    if values.len() > abi::MOST_CARRIED as usize {
        return Err(Cause::Invalid(format!("a body can return at most {} values", abi::MOST_CARRIED)));
    }
    if values.iter().chain(successors).any(Spec::has_counted_shape) {
        return Err(Cause::Invalid(
            "a body cannot return a matrix whose shape only a run knows; give it one by `with_shape`".into(),
        ));
    }
    let types = |(value, successor): (&Spec, &Spec)| successor.expect(value.kind, value.dtype);
    values.iter().zip(successors).try_for_each(types)?;
    Ok(values.iter().map(|value| value.with_order(Order::Unknown)).collect())
}

/// The specs of a branch's results, given those of its two bodies.
pub(crate) fn either_of(if_true: &[Spec], if_false: &[Spec]) -> Result<Specs, Cause> {
    if if_true.len() != if_false.len() {
        return Err(Cause::Invalid("the bodies of a branch need equally many outputs".into()));
    }
    let roomier = |(spec, other): (Spec, &Spec)| {
        spec.expect_successor(other).map(|()| spec.with_capacity(spec.capacity.max(other.capacity)))
    };
    handed_on(if_true, if_false)?.into_iter().zip(if_false).map(roomier).collect()
}

impl ControlOp {
    pub fn bodies(&self) -> &[Graph] {
        match self {
            Self::Repeat(body) => std::slice::from_ref(body),
            Self::Branch(bodies) => &bodies[..],
        }
    }

    /// How many values a body carries from pass to pass.
    pub fn carried(&self) -> usize {
        if let Self::Repeat(body) = self { body.results().len().saturating_sub(1) } else { 0 }
    }

    fn conditions(&self) -> &'static [DType] {
        if let Self::Repeat(_) = self { &[DType::U32, DType::Bool] } else { &[DType::Bool] }
    }

    pub fn arity(&self) -> usize {
        self.bodies().iter().map(|body| body.parameters().len()).sum::<usize>() + self.conditions().len()
    }

    /// Only the types of a body's inputs count, since a plan gives the body its operands' own bounds.
    pub fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        if self.bodies().iter().any(|body| body.depth() >= MOST_DEPTH) {
            return Err(Cause::Invalid(format!("loops and branches nest at most {MOST_DEPTH} deep")));
        }
        let parameters = Vec::from_iter(self.bodies().iter().flat_map(Graph::parameters));
        let conditions = self.conditions().iter().map(|&dtype| Spec::scalar(dtype));
        let expected = parameters.iter().copied().chain(conditions);
        inputs.iter().zip(expected).try_for_each(|(input, expected)| input.expect(expected.kind, expected.dtype))?;

        match self {
            Self::Repeat(body) => {
                let (carried, results) = (self.carried(), body.results());
                if results.is_empty() || carried > parameters.len() {
                    let rule = "a loop's body needs an output for each input that it carries, and then one for whether to stop";
                    return Err(Cause::Invalid(rule.into()));
                }
                results[carried].expect(Kind::Scalar, DType::Bool)?;
                let mut specs = handed_on(&inputs[..carried], &results[..carried])?;
                parameters.iter().zip(&results[..carried]).try_for_each(|(old, new)| old.expect_successor(new))?;
                specs
                    .iter_mut()
                    .zip(&results)
                    .for_each(|(spec, next)| spec.capacity = spec.capacity.max(next.capacity));
                specs.extend([DType::U32, DType::Bool].map(Spec::scalar));
                Ok(specs)
            }
            Self::Branch(bodies) => {
                let [if_true, if_false] = bodies.each_ref().map(Graph::results);
                either_of(&if_true, &if_false)
            }
        }
    }
}
