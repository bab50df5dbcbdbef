//! The conversions that expressions lack: to and from 8-bit floats and complex types, and between wrapping integers.

use crate::data::{DType, Encoding, Exact, Kind};
use crate::kernels::{self, CastArgs, Count, Sink};
use crate::launch::ScalarArgument;
use crate::ops::support::encoded_column;
use crate::ops::support::prelude::*;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cast {
    pub to: DType,
    /// Whether an integer that does not fit keeps its low bits. Both types must then be integers.
    pub wraps: bool,
}

impl Cast {
    fn keeps_bits(&self, from: DType) -> bool {
        from == self.to || (self.wraps && from.size() == self.to.size())
    }
}

impl Operation for Cast {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (from, to) = (inputs[0].dtype, self.to);
        if from == DType::Key || to == DType::Key || (from.is_complex() && !to.is_complex()) {
            return Err(Cause::Invalid(format!("{from} cannot be cast to {to}")));
        }
        Ok(smallvec![inputs[0].with_dtype(to)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let operand = &node.inputs[0];
        if self.keeps_bits(operand.spec.dtype) {
            node.alias(operand.parts.clone(), operand.len);
            return;
        }
        let result = node.allocate_values(operand);
        let (source, target) = (Encoding::of(operand.spec.dtype), Encoding::of(self.to));
        let (mut to, mut count) = (Sink { data: result.values(), width: self.to.size() }, Count::of(operand));
        let is_complex = operand.spec.dtype.is_complex();
        if is_complex {
            (to.width, count.row_len) = (target.bytes, 2 * count.row_len);
        }
        let is_scalar = operand.spec.kind == Kind::Scalar;
        let from = if is_scalar { operand.scalar() } else { ScalarArgument::At(operand.values()) };
        let args =
            CastArgs { from, to, count, source: source.into(), target: target.into(), wraps: self.wraps, is_complex };
        node.launch(kernels::CAST, node.map_grid(operand.spec.capacity * count.row_len), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (operand, values) = (&node.inputs[0], node.column(0));
        if values.dtype() == self.to {
            return Ok(smallvec![operand.clone()]);
        }
        let (source, target, bytes) = (Encoding::of(values.dtype()), Encoding::of(self.to), values.bytes());
        let real = |i| match source.decode(source.read(bytes, i)) {
            Exact::Integer(integer) if self.wraps => Ok(integer as u128),
            value => target.encode(value).map(u128::from).ok_or(value),
        };
        let complex = |i| Ok(real(2 * i)? | real(2 * i + 1)? << (8 * target.bytes));
        let cast = encoded_column(self.to, values.len(), if values.dtype().is_complex() { &complex } else { &real })?;
        node.with_values(cast)
    }
}
