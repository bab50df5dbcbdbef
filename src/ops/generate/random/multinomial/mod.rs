//! Drawing categories by weight.

mod independent;
mod race;
mod weights;

use self::weights::{DeviceWeights, HostWeights};
use crate::data::{DType, Kind, Scalar, Value};
use crate::ops::expression::IntoExpr;
use crate::ops::support::Full;
use crate::ops::support::prelude::*;

/// Whether a category that has been drawn can be drawn again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Replacement {
    /// It can, and the draws are independent.
    With,
    /// It cannot: each draw is among the categories that remain.
    Without,
}

impl Graph {
    /// `draws` categories from each row of `weights`, in the order drawn, with chances in proportion to weight.
    ///
    /// A row runs along the last dimension, which `draws` replaces in the result. Weights may be of any real type and
    /// at any scale, and a weight of zero is never drawn. A weight that is negative or not finite fails the run, and so
    /// does a row with too few positive weights. Seeds work as in [`rand`](Self::rand).
    ///
    /// Among `n` categories, draws with replacement take weights in units of about `n` · 2⁻⁶³ of the row's greatest.
    /// Draws without it take each to a relative precision of about `n` · 2⁻⁵¹.
    #[doc(alias("categorical", "choice", "sample"))]
    pub fn multinomial<W: Full>(
        &mut self,
        weights: impl IntoExpr<Data = W>,
        seed: impl IntoExpr<Data = Scalar<u64>>,
        draws: u32,
        replacement: Replacement,
    ) -> Result<Node<W::Of<u32>>> {
        self.apply(Op::multinomial(draws, replacement), (weights, seed))
    }
}

declare_ops! {
    multinomial(draws: u32, replacement: Replacement), arity 2 => Multinomial { draws, replacement };
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Multinomial {
    draws: u32,
    replacement: Replacement,
}

impl Operation for Multinomial {
    fn needs_exact_sizes(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let weights = inputs[0];
        weights.expect_full()?;
        weights.expect_encodable()?;
        inputs[1].expect(Kind::Scalar, DType::U64)?;
        let mut shape = weights.dimensions().to_vec();
        shape.pop();
        shape.push(self.draws);
        Ok(smallvec![Spec::dense(DType::U32, &shape)?.with_kind(weights.kind)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (operand, seed) = (&node.inputs[0], node.inputs[1].scalar());
        let len = if is_batch(&operand.spec) { operand.len } else { Length::Known(self.draws as usize) };
        let (weights, out) = (DeviceWeights::of(operand), node.allocate(len).values());
        match self.replacement {
            Replacement::With => independent::lower(node, &weights, seed, self.draws, out),
            Replacement::Without => race::lower(node, &weights, seed, self.draws, out),
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (operand, seed) = (&node.inputs[0], node.column(1).as_slice()[0]);
        let weights = HostWeights::checked(operand)?;
        let drawn = weights.draw_from_each_row(self.draws, |row, drawn| match self.replacement {
            Replacement::With => independent::draw(&weights, row, seed, drawn),
            Replacement::Without => race::draw(&weights, row, seed, drawn),
        })?;
        let len = if is_batch(operand.spec()) { operand.len() } else { self.draws as usize };
        Ok(smallvec![Value::from_columns(node.output_specs[0].with_capacity(len), [drawn.into()])])
    }
}

/// Whether the weights have several dimensions. Otherwise their length counts categories.
fn is_batch(weights: &Spec) -> bool {
    weights.dimensions().len() > 1
}
