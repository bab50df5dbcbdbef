//! Checking that a variable's next value can still be bound to its input.

use crate::data::{Shape, Value};
use crate::error::{Fault, Rule};
use crate::kernels::{self, CheckAtMostArgs};
use crate::ops::support::prelude::*;

/// Gives its operand as it is, and fails if that is larger than this bound.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct WithinBound {
    pub shape: Shape,
    pub capacity: usize,
}

impl Operation for WithinBound {
    fn is_light(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let Spec { shape, counted, .. } = inputs[0];
        let is_too_large = |axis: usize| counted.get(axis) != Some(&true) && shape[axis] > self.shape[axis];
        if shape.len() != self.shape.len() || (0..shape.len()).any(is_too_large) {
            return Err(Cause::LargerThanBound { shape, bound: self.shape });
        }
        Ok(smallvec![inputs[0]])
    }

    /// Only a run whose capacities pass the bound launches anything.
    fn lower(&self, node: &mut Lowering<'_>) {
        let value = &node.inputs[0];
        let counts = value.counts.iter().flat_map(|counts| counts.iter().zip(0..));
        let sides = counts.map(|(&len, axis)| (len, value.spec.shape[axis] as usize, self.shape[axis] as usize));
        for (len, capacity, most) in sides.chain([(value.len, value.spec.capacity, self.capacity)]) {
            if capacity > most {
                node.launch(kernels::CHECK_AT_MOST, Grid::new(1, 32), CheckAtMostArgs { len, most: most as u32 });
            }
        }
        node.describe(value.clone());
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let value: &Value = &node.inputs[0];
        let sides = value.spec().shape.iter().zip(self.shape.iter()).map(|(&len, &most)| (len as usize, most as usize));
        match sides.chain([(value.len(), self.capacity)]).find(|(len, most)| len > most) {
            Some((len, most)) => Err(Fault::BeyondCapacity.with(most, Rule::Size.broken_by(len, most))),
            None => Ok(smallvec![value.clone()]),
        }
    }
}
