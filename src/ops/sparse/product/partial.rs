//! Products with a vector that touch only some of the matrix: the rows of a mask, or the lines of a sparse vector.

use super::semiring::Semiring;
use crate::data::{Array, Compressed, Csr, Kind, Primitive};
use crate::graph::Agree;
use crate::ops::array::{Scan, Unique};
use crate::ops::expression::{IntoExpr, Tree};
use crate::ops::sparse::formats::convert::{Convert, Reorder};
use crate::ops::sparse::select::renumber::renumber;
use crate::ops::support::Keyed;
use crate::ops::support::prelude::*;

impl Graph {
    /// As [`spmv_over`](Self::spmv_over), for the rows at which `mask` is true. The others count as empty, and their
    /// entries are not read.
    pub fn spmv_masked<T: Primitive>(
        &mut self,
        matrix: impl Source<Data = Csr<T>>,
        x: impl IntoExpr<Data = Array<T>>,
        semiring: Semiring,
        mask: impl IntoExpr<Data = Array<bool>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::spmv_masked(semiring), (matrix, x, mask))
    }

    /// The product with the sparse vector that has `values` at `indices`: A·x for a [`Csc`](crate::Csc), and xᵀ·A for a
    /// [`Csr`]. It gives the result's indices, ascending, and its values.
    ///
    /// It reads only the lines that `indices` names. Terms are summed in that order, as [`spmv`](Self::spmv) sums.
    #[doc(alias = "vxm")]
    pub fn spmspv<T: Primitive>(
        &mut self,
        matrix: impl Source<Data: Compressed<Element = T>>,
        indices: impl IntoExpr<Data = Array<u32>>,
        values: impl IntoExpr<Data = Array<T>>,
        semiring: Semiring,
    ) -> Result<Keyed<u32, T>> {
        self.apply(Op::spmspv(semiring), (matrix, indices, values))
    }
}

declare_ops! {
    spmv_masked(semiring: Semiring), arity 3 => Decomposition::of(semiring, spmv_masked);
    spmspv(semiring: Semiring), arity 3 => Decomposition::of(semiring, spmspv);
}

fn spmv_masked(semiring: Semiring, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let (&[matrix, x, mask], spec) = (operands, steps.spec(operands[0])) else {
        unreachable!("the ports were counted")
    };
    spec.expect_csr().and(spec.expect_primitive_values()).and(steps.spec(mask).expect_flags())?;
    let rows = steps.uncount(matrix).and_then(|matrix| steps.count_of(matrix, 0))?;
    let rows = steps.step(Agree(2), &[rows, mask])?;
    let all = steps.port_of_tree(steps.tree_of(rows).indices())?;
    let wanted = steps.step_by(Op::compact(), &[all, mask])?;
    let selected = steps.step_by(Op::select_rows(), &[matrix, wanted])?;
    let sums = steps.step_by(Op::spmv_over(semiring), &[selected, x])?;

    let (places, ring) = (steps.step_by(Op::scan(Scan::Exclusive), &[mask])?, semiring.on(spec.dtype));
    let [mask, sums, places] = [mask, sums, places].map(|port| steps.tree_of(port));
    Ok(smallvec![
        steps.port_of_tree(mask.select(&sums.at(&places), &Tree::of_bits(spec.dtype, ring.finished(ring.zero()))))?
    ])
}

fn spmspv(semiring: Semiring, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let spec = steps.spec(operands[0]);
    spec.expect_compressed()?;
    let selected =
        steps.step_by(if spec.kind == Kind::Csr { Op::select_rows() } else { Op::select_cols() }, &operands[..2])?;
    let lines = steps.step(Convert::Expand, &[selected])?;
    let renumbered = steps.step(Decomposition::of(Unique::OfColumns, renumber), &[lines])?;
    let transposed = steps.step(Convert::Transpose, &[renumbered])?;
    let grouped = steps.step(Convert::Compress(Kind::Csr, Reorder::SortByLine), &[transposed])?;
    let sums = steps.step_by(Op::spmv_over(semiring), &[grouped, operands[2]])?;
    let sorted = steps.step_by(Op::sort_pairs(), &[renumbered.sibling(1), sums])?;
    Ok(smallvec![sorted, sorted.sibling(1)])
}
