//! Keeping the entries that meet a condition.

use crate::data::{Array, Kind, Number, Sparse};
use crate::kernels::Compaction;
use crate::ops::array::{MarkNonzero, compact_on_cpu};
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::formats::coalesce::Coalesce;
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::support::prelude::*;
use crate::ops::support::{Threshold, common_capacity};

impl Graph {
    /// The entries for which `keep` is true, as in `graph.filter(m, m.values().gt(0.0) & m.rows().ne(m.cols()))`.
    #[doc(alias("select", "retain"))]
    pub fn filter<M: Sparse>(
        &mut self,
        matrix: impl Source<Data = M>,
        keep: impl IntoExpr<Data = Array<bool>>,
    ) -> Result<Node<M>> {
        self.apply(Op::filter(), (matrix, keep))
    }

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
    filter(), arity 2 => Filter::Flagged;
    prune(threshold: f64), arity 1 => Filter::Above(Threshold::new(threshold));
}

/// Which of a matrix's entries to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    /// Those that its second operand flags.
    Flagged,
    /// Those with a magnitude above this, and NaN.
    Above(Threshold),
}

impl Operation for Filter {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reservable
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        match self {
            Self::Flagged => inputs[1].expect_flags()?,
            Self::Above(threshold) => inputs[0].expect_number_values().and(threshold.check())?,
        }
        Ok(smallvec![inputs[0].with_capacity(common_capacity(inputs))])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        match (self, inputs[0].kind) {
            (Self::Above(_), Kind::Triplets) => Coalesce::before(*self, inputs),
            _ => Convert::around(*self, &inputs[0]),
        }
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.common_length(node.inputs);
        let compaction = Compaction::of(node, &node.inputs[0]);
        match self {
            Self::Flagged => node.compact(compaction, &node.inputs[1], 0.0),
            Self::Above(threshold) => node.compact(compaction, &node.inputs[0], threshold.get()),
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..node.inputs.len())?;
        let flags = match *self {
            Self::Flagged => node.column(1).clone(),
            Self::Above(threshold) => MarkNonzero { threshold }.flags_on_cpu(node.column(0)),
        };
        node.results(compact_on_cpu(&node.inputs[0], &flags))
    }
}
