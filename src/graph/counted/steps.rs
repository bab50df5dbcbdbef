//! The steps that pad and count shapes. None moves an entry on a GPU.

use smallvec::smallvec;

use crate::data::{DType, Kind, Spec, Value};
use crate::error::Cause;
use crate::graph::{CpuNode, LiveForm, Operation, Sizing, Specs, Values};
use crate::launch::{Length, Lowering};

/// An array without elements, as long as one of a matrix's dimensions.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct AxisLength {
    pub axis: usize,
}

impl Operation for AxisLength {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn takes_prepared(&self) -> bool {
        true
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some(["rc->r", "rc->c"][self.axis])
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_matrix()?;
        Ok(smallvec![Spec::array(DType::U32, inputs[0].shape[self.axis] as usize)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.without_elements(Length::Known(node.output_specs[0].capacity));
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![Value::without_elements(node.output_specs[0])])
    }
}

/// Checks that this many arrays are equally long, and gives an array without elements of that length.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Agree(pub usize);

impl Operation for Agree {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(DType::U32, inputs.iter().map(|count| count.capacity).min().unwrap_or(0))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let len = node.common_length(node.inputs);
        node.without_elements(len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let len = node.common_length(0..self.0)?;
        Ok(smallvec![Value::without_elements(node.output_specs[0].with_capacity(len))])
    }
}

/// Sets a matrix's dimension, or an array's length, to the capacity of the second operand. A third operand is the
/// [`Agree`] that makes this safe, if the second is not, and is there only to run first.
///
/// An array's padding has no memory, so an op may read only the elements that a matrix's entries name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fit {
    pub axis: usize,
}

impl Operation for Fit {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (value, size) = (inputs[0], inputs[1].capacity);
        let (rows, cols) = value.shape.matrix();
        Ok(smallvec![match value.kind {
            Kind::Array | Kind::Dense => value.with_capacity(size),
            _ => value.with_shape(if self.axis == 0 { (size as u32, cols) } else { (rows, size as u32) }),
        }])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (value, spec) = (&node.inputs[0], node.output_specs[0]);
        let is_array = matches!(spec.kind, Kind::Array | Kind::Dense);
        node.alias(value.parts.clone(), if is_array { Length::Known(spec.capacity) } else { value.len });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (value, spec) = (&node.inputs[0], node.output_specs[0]);
        let is_array = matches!(spec.kind, Kind::Array | Kind::Dense);
        Ok(smallvec![value.resized_to(if is_array { spec } else { spec.with_capacity(value.len()) })])
    }
}

/// Shortens an array that has an element for each padded line to its count.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cut;

impl Operation for Cut {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.alias(node.inputs[0].parts.clone(), node.inputs[1].len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![node.inputs[0].resized_to(node.output_specs[0].with_capacity(node.inputs[1].len()))])
    }
}

/// Joins a padded matrix and its two counts. The flags say which dimensions are counted. Only outputs read the result.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Count(pub [bool; 2]);

impl Operation for Count {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::LikeOperand(0)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec { counted: self.0, ..inputs[0] }])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.with_counted_shape(&node.inputs[0], [node.inputs[1].len, node.inputs[2].len]);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (matrix, shape) = (&node.inputs[0], [1, 2].map(|port| node.inputs[port].len() as u32));
        Ok(smallvec![matrix.resized_to(matrix.spec().with_shape(shape.into()))])
    }
}
