//! Keeping the greatest entries of each row.

use crate::data::{DType, IntOrFloat, Kind, Scalar, Sparse};
use crate::ops::array::FlagBest;
use crate::ops::expression::{Axis, IntoExpr, Tree};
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
    let spec = steps.spec(operands[0]);
    spec.expect_sparse().and(spec.expect_numeric_values())?;
    steps.spec(operands[1]).expect(Kind::Scalar, DType::U32)?;
    let keep_best = |steps: &mut Graph, matrix| {
        let (matrix, k) = (steps.tree_of(matrix), steps.tree_of(operands[1]));
        let (rows, values) = (matrix.coordinates(Axis::Rows), matrix.entry_values());
        let flag = |rows, values| Tree::array_from(Op::step(3, FlagBest), DType::Bool, [rows, values, k]);
        let keep = if matrix.kind == Kind::Coo {
            flag(rows, values)
        } else {
            let (rows, order) = steps.apply(Op::sort_pairs(), (rows.clone(), rows.indices()))?;
            let (rows, order) = (steps.tree_of(rows), steps.tree_of(order));
            let (unflagged, flags) = (order.filled_with(Tree::constant(false)), flag(rows, values.at(&order)));
            Tree::array_from(Op::scatter(Reduce::Last), DType::Bool, [unflagged, order, flags])
        };
        steps.apply(Op::filter(), (matrix, keep))
    };
    let best =
        if spec.kind == Kind::Csr { steps.as_entries(operands[0], keep_best) } else { keep_best(steps, operands[0]) };
    Ok(smallvec![best?])
}
