//! Changing each value alone. Positions are shared with the operand, not copied.

use crate::abi;
use crate::data::{DType, Kind, Number, Scalar, Spec};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, SAME_SHAPE, Specs, Values, declare_ops};
use crate::kernels::{self, Change, ScaleArgs, UnaryArgs};
use crate::launch::Lowering;
use crate::ops::expression::IntoExpr;
use crate::ops::support::{Valued, revalued, scale_on_cpu};

/// A function of one real float. Each is computed in `f64` and then rounded, and follows IEEE 754 at 0 and below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Unary {
    /// |x|.
    Abs = abi::UNARY_ABS,
    /// √x.
    Sqrt = abi::UNARY_SQRT,
    /// 1 ÷ x.
    Reciprocal = abi::UNARY_RECIPROCAL,
    /// 1 ÷ √x.
    #[doc(alias = "rsqrt")]
    ReciprocalSqrt = abi::UNARY_RECIPROCAL_SQRT,
}

impl Graph {
    /// Multiplies each stored value by `factor`. Next to a merge it costs no pass of its own.
    pub fn scale<T: Number, D: Valued<Element = T>>(
        &mut self,
        operand: impl IntoExpr<Data = D>,
        factor: impl IntoExpr<Data = Scalar<T>>,
    ) -> Result<Node<D>> {
        self.apply(Op::scale(), (operand, factor))
    }

    /// Applies `function` to each stored value, which must be an `f16`, `bf16`, `f32` or `f64`.
    pub fn map<D: Valued<Element: Number>>(
        &mut self,
        operand: impl IntoExpr<Data = D>,
        function: Unary,
    ) -> Result<Node<D>> {
        self.apply(Op::map(function), operand)
    }
}

declare_ops! {
    scale(), arity 2 => Scale;
    map(function: Unary), arity 1 => Map(function);
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scale;

impl Operation for Scale {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let scaled = revalued(inputs[0])?;
        inputs[1].expect(Kind::Scalar, inputs[0].dtype).map(|()| scaled)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (values, spec) = (Change::new(node), node.inputs[0].spec);
        let packs = spec.elements() * spec.dtype.size() / abi::PACK_BYTES as usize;
        node.launch(kernels::SCALE, node.map_grid(packs), ScaleArgs { values, factor: node.inputs[1].scalar() });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.with_values(scale_on_cpu(node.column(0), node.column(1), None))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Map(Unary);

impl Map {
    fn evaluate(&self, x: impl Into<f64>) -> f64 {
        let x = x.into();
        match self.0 {
            Unary::Abs => x.abs(),
            Unary::Sqrt => x.sqrt(),
            Unary::Reciprocal => x.recip(),
            Unary::ReciprocalSqrt => x.sqrt().recip(),
        }
    }
}

impl Operation for Map {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        match inputs[0].dtype {
            DType::F16 | DType::BF16 | DType::F32 | DType::F64 => revalued(inputs[0]),
            _ => Err(inputs[0].mismatch("values of f16, bf16, f32 or f64")),
        }
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let args = UnaryArgs { values: Change::new(node), function: self.0 as u32 };
        node.launch(kernels::UNARY, node.map_grid(node.inputs[0].spec.elements()), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        match node.column(0).dtype() {
            DType::F16 => node.changing(|_, x| half::f16::from_f32(self.evaluate(x) as f32)),
            DType::BF16 => node.changing(|_, x| half::bf16::from_f32(self.evaluate(x) as f32)),
            DType::F32 => node.changing(|_, x| self.evaluate(x) as f32),
            _ => node.changing(|_, x| self.evaluate(x)),
        }
    }
}
