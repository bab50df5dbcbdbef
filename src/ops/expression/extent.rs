//! The size that several arrays must share, as a value without elements.
//!
//! A formula takes one in place of checking its operands. The check then keeps its place among failures, however
//! formulas are joined, and reading an array's length does not make it be stored.

use super::Axis;
use crate::data::{DType, Kind, Order, Value};
use crate::ops::support::common_capacity;
use crate::ops::support::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    /// Of this many arrays, or dense arrays, of one size.
    Common(usize),
    /// Of a dense array, and an array with an element for each of its lines.
    Fitted(Axis),
}

impl Operation for Extent {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        // One type for all, so that any extent can stand in for an array of its size.
        let first = Spec { dtype: DType::U8, ..inputs[0].with_order(Order::Unknown) };
        let Self::Common(_) = self else { return Ok(smallvec![first]) };
        if first.kind == Kind::Array {
            return Ok(smallvec![Spec::array(first.dtype, common_capacity(inputs))]);
        }
        match inputs.iter().find(|other| other.shape != first.shape) {
            Some(other) => Err(Cause::ShapeMismatch(first.dimensions(), other.dimensions())),
            None => Ok(smallvec![first.with_capacity(common_capacity(inputs))]),
        }
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let inputs = node.inputs;
        match self {
            Self::Fitted(Axis::Cols) => node.require_length(&inputs[1], inputs[0].spec.row_len()),
            _ => _ = node.common_length(inputs),
        }
        // Kernels are quicker with a length that the host knows.
        let known = inputs.iter().map(|input| input.len).find(|len| matches!(len, Length::Known(_)));
        node.without_elements(known.filter(|_| matches!(self, Self::Common(_))).unwrap_or(inputs[0].len));
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (first, spec) = (&node.inputs[0], node.output_specs[0]);
        match self {
            Self::Fitted(Axis::Cols) => node.require_length(1, spec.row_len())?,
            _ => _ = node.common_length(0..node.inputs.len())?,
        }
        Ok(smallvec![Value::without_elements(spec.with_capacity(first.len()))])
    }
}
