//! Keeping the greatest entries of each row.

use crate::data::{DType, IntOrFloat, Kind, Scalar, Sparse};
use crate::ops::array::SortOrder;
use crate::ops::expression::{Axis, Function, IntoExpr, Tree};
use crate::ops::support::Reduce;
use crate::ops::support::prelude::*;

impl Graph {
    /// The `k` greatest entries of each row, ranked as by [`top_k`](Self::top_k). They stay in their order and format, and
    /// repeats in [`Triplets`](crate::Triplets) are entries of their own.
    #[doc(alias("knn", "topk_per_row"))]
    pub fn top_k_by_row<M: Sparse<Element: IntOrFloat>>(
        &mut self,
        matrix: impl Source<Data = M>,
        k: impl IntoExpr<Data = Scalar<u32>>,
    ) -> Result<Node<M>> {
        self.apply(Op::top_k_by_row(), (matrix, k))
    }
}

declare_ops! {
    top_k_by_row(), arity 2 => Decomposition::new(top_k_by_row);
}

fn top_k_by_row(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let (spec, [matrix, k]) = (steps.spec(operands[0]), [0, 1].map(|port| steps.tree_of(operands[port])));
    spec.expect_sparse().and(spec.expect_numeric_values())?;
    steps.spec(operands[1]).expect(Kind::Scalar, DType::U32)?;
    let mut sort = |op, operands: &[Tree]| {
        steps.apply(op, operands).map(|(keys, order)| (steps.tree_of(keys), steps.tree_of(order)))
    };
    let (_, by_value) = sort(Op::sort(SortOrder::Descending), &[matrix.entry_values()])?;
    let (rows, ranked) = sort(Op::sort_pairs(), &[matrix.coordinates(Axis::Rows).at(&by_value), by_value])?;

    // An entry is among the first k of its row unless the one k places before it is in that row too.
    let places = rows.indices();
    let earlier = rows.at(&places.with(Function::Max, &k).with(Function::Sub, &k));
    let is_best = places.with(Function::Less, &k).with(Function::Or, &earlier.with(Function::Less, &rows));
    let unmarked = ranked.filled_with(Tree::constant(false));
    let keep = Tree::array_from(Op::scatter(Reduce::Last), DType::Bool, [unmarked, ranked, is_best]);
    Ok(smallvec![steps.apply(Op::filter(), (matrix, keep))?])
}
