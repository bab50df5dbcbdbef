//! Multiplying each row, or each column, by a factor of its own.

use super::formats::coalesce::Coalesce;
use super::formats::offsets::expand_on_cpu;
use crate::abi;
use crate::data::{Array, Kind, Number, Sparse};
use crate::kernels::{self, Change, LineScale, ScaleLinesArgs};
use crate::ops::expression::{Axis, IntoExpr};
use crate::ops::support::prelude::*;
use crate::ops::support::{revalued, scale_on_cpu};

impl Graph {
    /// Multiplies row `i` by `factors[i]`. The run fails unless there is one factor for each row.
    pub fn scale_rows<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        factors: impl IntoExpr<Data = Array<M::Element>>,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::scale_rows(), (matrix, factors))
    }

    /// Multiplies column `j` by `factors[j]`. The run fails unless there is one factor for each column.
    pub fn scale_cols<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        factors: impl IntoExpr<Data = Array<M::Element>>,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::scale_cols(), (matrix, factors))
    }
}

declare_ops! {
    scale_rows(), arity 2 => ScaleLines { axis: Axis::Rows, earlier: None };
    scale_cols(), arity 2 => ScaleLines { axis: Axis::Cols, earlier: None };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ScaleLines {
    pub axis: Axis,
    /// The axis of a scale that comes first. Its [`Factors`] are the third operand.
    pub earlier: Option<Axis>,
}

impl ScaleLines {
    /// Each scale in turn: the port of its factors, and the part of the expanded matrix that has its lines.
    fn scales(self, matrix: &Spec) -> impl Iterator<Item = (usize, usize)> + use<> {
        let is_csc = matrix.kind == Kind::Csc;
        let axes = self.earlier.map(|axis| (2, axis)).into_iter().chain([(1, self.axis)]);
        axes.map(move |(port, axis)| (port, usize::from((axis == Axis::Cols) != is_csc)))
    }
}

impl Operation for ScaleLines {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some(if self.axis == Axis::Rows { "rc,r->rc" } else { "rc,c->rc" })
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        let scaled = revalued(inputs[0].sorted())?;
        inputs[1].expect(Kind::Array, inputs[0].dtype).map(|()| scaled)
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Coalesce::before(*self, inputs)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let matrix = &node.inputs[0];
        node.require_length(&node.inputs[1], matrix.spec.shape[self.axis as usize] as usize);
        let (mut scales, mut ends) = ([LineScale::default(); 2], None);
        for (scale, (port, part)) in scales.iter_mut().zip(self.scales(&matrix.spec)) {
            scale.factors = Some(node.inputs[port].values());
            if part == 0 && matrix.spec.is_compressed() {
                ends = Some(matrix.parts[0].plus(size_of::<u32>()));
            } else {
                scale.lines = Some(matrix.parts[part]);
            }
        }
        let args = ScaleLinesArgs { values: Change::new(node), scales, ends, line_count: matrix.spec.lines().0 };
        let blocks = matrix.spec.capacity.div_ceil((abi::RANK_THREADS * abi::SCALE_ITEMS) as usize);
        node.launch(kernels::SCALE_LINES, Grid::new(blocks, abi::RANK_THREADS).or_larger(), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        node.require_length(1, matrix.spec().shape[self.axis as usize] as usize)?;
        node.with_values(self.scales(matrix.spec()).fold(matrix.values().clone(), |values, (port, part)| {
            let entries = if part == 0 { &expand_on_cpu(matrix) } else { matrix };
            scale_on_cpu(&values, node.column(port), Some(entries.columns()[part].as_slice()))
        }))
    }
}

/// Hands on an array, having checked that it has a factor for each line of a matrix. A scale that has joined a later one
/// leaves this behind, so that its error is still its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Factors(pub Axis);

impl Operation for Factors {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[1]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let factors = &node.inputs[1];
        node.require_length(factors, node.inputs[0].spec.shape[self.0 as usize] as usize);
        node.alias([factors.values()], factors.len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.require_length(1, node.inputs[0].spec().shape[self.0 as usize] as usize)?;
        Ok(smallvec![node.inputs[1].clone()])
    }
}
