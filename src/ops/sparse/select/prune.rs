//! Dropping a matrix's small entries.

use smallvec::smallvec;

use crate::data::{Number, Sparse, Spec};
use crate::error::{Cause, Result};
use crate::graph::{
    CpuNode, Decomposition, Graph, Node, Op, Operation, SAME_SHAPE, Sizing, Source, Specs, Values, declare_ops,
};
use crate::kernels::Compaction;
use crate::launch::Lowering;
use crate::ops::array::{MarkNonzero, compact_on_cpu};
use crate::ops::sparse::formats::coalesce::Coalesce;
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::support::Threshold;

impl Graph {
    /// Drops the entries whose magnitude is at most `threshold`. It keeps NaN. [`Triplets`](crate::Triplets) are first
    /// [coalesced](Self::coalesce) by sum.
    pub fn prune<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        threshold: f64,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::prune(threshold), matrix)
    }
}

declare_ops! {
    prune(threshold: f64), arity 1 => Prune { threshold: Threshold::new(threshold) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Prune {
    pub threshold: Threshold,
}

impl Operation for Prune {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reservable
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        inputs[0].expect_number_values()?;
        self.threshold.check()?;
        Ok(smallvec![inputs[0]])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Convert::around(*self, &inputs[0]).or_else(|| Coalesce::before(*self, inputs))
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let compaction = Compaction::of(node, &node.inputs[0]);
        node.compact(compaction, &node.inputs[0], self.threshold.get());
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let flags = MarkNonzero { threshold: self.threshold }.flags_on_cpu(node.column(0));
        node.results(compact_on_cpu(&node.inputs[0], &flags)?)
    }
}
