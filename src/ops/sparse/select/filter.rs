//! Keeping the entries that meet a condition.

use smallvec::smallvec;

use crate::data::{Array, Sparse, Spec};
use crate::error::{Cause, Result};
use crate::graph::{
    CpuNode, Decomposition, Graph, Node, Op, Operation, SAME_SHAPE, Sizing, Source, Specs, Values, declare_ops,
};
use crate::kernels::Compaction;
use crate::launch::Lowering;
use crate::ops::array::compact_on_cpu;
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::support::common_capacity;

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
}

declare_ops! {
    filter(), arity 2 => Filter;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Filter;

impl Operation for Filter {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reservable
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        inputs[1].expect_flags()?;
        Ok(smallvec![inputs[0].with_capacity(common_capacity(inputs))])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Convert::around(Self, &inputs[0])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.common_length(node.inputs);
        let compaction = Compaction::of(node, &node.inputs[0]);
        node.compact(compaction, &node.inputs[1], 0.0);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..2)?;
        node.results(compact_on_cpu(&node.inputs[0], node.column(1))?)
    }
}
