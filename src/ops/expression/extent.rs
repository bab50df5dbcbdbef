//! The size that several arrays must share, as a value without elements.
//!
//! A formula takes one in place of checking its operands. The check then keeps its place among failures, however
//! formulas are joined, and reading an array's length does not make it be stored.

use super::Axis;
use crate::data::{DType, Kind, Value};
use crate::ops::support::common_capacity;
use crate::ops::support::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    /// Of this many arrays, or dense arrays, of one size.
    Common(usize),
    /// Of a dense array, and an array with an element for each of its lines.
    Fitted(Axis),
    /// Of an array with an element for each line of a dense array.
    Lines(Axis),
    /// Of the product of a matrix and a vector, which must have an element for each column. Any third operand is ignored.
    Product,
}

impl Operation for Extent {
    fn is_light(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        // One type for all, so that any extent can stand in for an array of its size.
        let (first, array) = (inputs[0].with_dtype(DType::U8), |len| Spec::array(DType::U8, len));
        let other_shape = inputs.iter().find(|other| other.shape != first.shape);
        Ok(smallvec![match (self, other_shape) {
            (Self::Fitted(_), _) => first,
            (Self::Lines(Axis::Rows), _) => array(first.capacity),
            (Self::Lines(Axis::Cols), _) => array(first.row_len()),
            (Self::Product, _) => array(first.shape[0] as usize),
            (Self::Common(_), _) if first.kind == Kind::Array => array(common_capacity(inputs)),
            (Self::Common(_), Some(other)) => return Err(Cause::ShapeMismatch(first.dimensions(), other.dimensions())),
            (Self::Common(_), None) => first.with_capacity(common_capacity(inputs)),
        }])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (inputs, first) = (node.inputs, &node.inputs[0]);
        match self {
            Self::Fitted(Axis::Cols) => node.require_length(&inputs[1], first.spec.row_len()),
            Self::Product => node.require_length(&inputs[1], first.spec.shape[1] as usize),
            _ => _ = node.common_length(inputs),
        }
        let len = match self {
            // Kernels are quicker with a length that the host knows.
            Self::Common(_) => {
                inputs.iter().map(|input| input.len).find(|len| len.known().is_some()).unwrap_or(first.len)
            }
            Self::Fitted(_) | Self::Lines(Axis::Rows) => first.len,
            Self::Lines(Axis::Cols) | Self::Product => Length::Known(node.output_specs[0].capacity),
        };
        node.without_elements(len);
    }

    fn takes_csc_on_cpu(&self, port: usize) -> bool {
        (*self, port) == (Self::Product, 0)
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (first, spec) = (&node.inputs[0], node.output_specs[0]);
        match self {
            Self::Fitted(Axis::Cols) => node.require_length(1, spec.row_len())?,
            Self::Product => node.require_length(1, first.spec().shape[1] as usize)?,
            _ => _ = node.common_length(0..node.inputs.len())?,
        }
        let len = if matches!(self, Self::Lines(Axis::Cols) | Self::Product) { spec.capacity } else { first.len() };
        Ok(smallvec![Value::without_elements(spec.with_capacity(len))])
    }
}
