//! Scaling every value. Positions are shared with the operand, not copied.

use crate::abi;
use crate::data::{Kind, Number, Scalar};
use crate::kernels::{self, Change, ScaleArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{Valued, revalued, scale_on_cpu};

impl Graph {
    /// Multiplies each stored value by `factor`. Next to a merge it costs no pass of its own.
    pub fn scale<T: Number, D: Valued<Element = T>>(
        &mut self,
        operand: impl IntoExpr<Data = D>,
        factor: impl IntoExpr<Data = Scalar<T>>,
    ) -> Result<Node<D>> {
        self.apply(Op::scale(), (operand, factor))
    }
}

declare_ops! {
    scale(), arity 2 => Scale;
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
