//! Numbering the columns that a matrix uses from zero.

use crate::data::{Array, Kind, Sparse, Triplets};
use crate::ops::array::Unique;
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::support::prelude::*;

/// A matrix, and the vertex that each of its columns stands for.
type Renumbered<T> = (Node<Triplets<T>>, Node<Array<u32>>);

impl Graph {
    /// Lists all of `seeds`, and then the other columns that the matrix uses, as first seen. Returns the matrix with each
    /// column replaced by its first place in that list, and the list.
    #[doc(alias("relabel", "to_block"))]
    pub fn renumber<M: Sparse>(
        &mut self,
        matrix: impl Source<Data = M>,
        seeds: impl IntoExpr<Data = Array<u32>>,
    ) -> Result<Renumbered<M::Element>> {
        self.apply(Op::renumber(), (matrix, seeds))
    }
}

declare_ops! {
    renumber(), arity 2 => Decomposition::of(Unique::AfterSeeds, renumber);
}

pub(crate) fn renumber(unique: Unique, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let mut matrix = steps.uncount(operands[0])?;
    if steps.spec(matrix.value).kind != Kind::Triplets {
        matrix.value = steps.step(Convert::To(Kind::Triplets), &[matrix.value])?;
    }
    let vertices = steps.step(unique, &[&[matrix.value], &operands[1..]].concat())?;
    (matrix.value, matrix.counts[1]) =
        (steps.step(WithColumns, &[matrix.value, vertices.sibling(1), vertices])?, Some(vertices));
    Ok(smallvec![steps.recount(matrix)?, vertices])
}

/// Gives triplets other columns, which are known to be below its last operand's length.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct WithColumns;

impl Operation for WithColumns {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0].with_shape((inputs[0].shape[0], inputs[2].capacity as u32))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let matrix = &node.inputs[0];
        node.alias([matrix.parts[0], node.inputs[1].values(), matrix.values()], matrix.len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([&node.inputs[0].columns()[0], node.column(1), node.column(0)].map(Clone::clone))
    }
}
