//! The size that several arrays must share, as a value without elements.
//!
//! A formula takes one in place of checking its operands. The check then keeps its place among failures, however
//! formulas are joined, and reading an array's length does not make it be stored.

use super::Axis;
use crate::data::{DType, Kind, Value};
use crate::graph::require_equal;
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
    /// Of the product of two dense matrices, whose inner sizes must be equal.
    Matrices { transposed: [bool; 2] },
}

/// The rows and the columns of a dense matrix, after any transposing.
fn sides<N>([rows, cols]: [N; 2], is_transposed: bool) -> [N; 2] {
    if is_transposed { [cols, rows] } else { [rows, cols] }
}

/// The same for both factors of a product, where `of` measures the one at a port.
fn factor_sides<N>(transposed: [bool; 2], of: impl Fn(usize) -> [N; 2]) -> [[N; 2]; 2] {
    [0, 1].map(|port| sides(of(port), transposed[port]))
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
            (&Self::Matrices { transposed }, _) => {
                let [a, b] = factor_sides(transposed, |port| [inputs[port].capacity as u32, inputs[port].shape[0]]);
                Spec::dense(DType::U8, &[a[0], b[1]])?
            }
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
            &Self::Matrices { transposed } => {
                let measure = |port: usize| [inputs[port].len, Length::Known(inputs[port].spec.row_len())];
                let [a, b] = factor_sides(transposed, measure);
                node.require_equal(a[1], b[0]);
                node.require_equal(b[1], Length::Known(node.output_specs[0].row_len()));
                return node.without_elements(a[0]);
            }
            _ => _ = node.common_length(inputs),
        }
        let len = match self {
            // Kernels are quicker with a length that the host knows.
            Self::Common(_) => {
                inputs.iter().map(|input| input.len).find(|len| len.known().is_some()).unwrap_or(first.len)
            }
            Self::Fitted(_) | Self::Lines(Axis::Rows) => first.len,
            _ => Length::Known(node.output_specs[0].capacity),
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
            &Self::Matrices { transposed } => {
                let [a, b] =
                    factor_sides(transposed, |port| [node.inputs[port].len(), node.input_specs[port].row_len()]);
                require_equal(a[1], b[0]).and(require_equal(b[1], spec.row_len()))?;
                return Ok(smallvec![Value::without_elements(spec.with_capacity(a[0]))]);
            }
            _ => _ = node.common_length(0..node.inputs.len())?,
        }
        let len = if matches!(self, Self::Lines(Axis::Cols) | Self::Product) { spec.capacity } else { first.len() };
        Ok(smallvec![Value::without_elements(spec.with_capacity(len))])
    }
}
