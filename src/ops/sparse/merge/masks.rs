//! Merges that keep some of one matrix's entries, chosen by another's positions.

use super::{Merge, Rule};
use crate::data::Sparse;
use crate::ops::support::prelude::*;

/// Which positions a mask lets through. A mask is its pattern: its values are not read, and a stored zero counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keep {
    /// Those that it stores.
    Inside,
    /// Those that it does not.
    Outside,
}

impl Graph {
    /// The entries of `matrix` inside or outside the pattern of `mask`. Each can be of any format and type.
    ///
    /// After a merge that gives a [`Coo`](crate::Coo), it costs no pass of its own.
    #[doc(alias("mask", "mask_complement", "delete"))]
    pub fn masked<M: Sparse>(
        &mut self,
        matrix: impl Source<Data = M>,
        mask: impl Source<Data: Sparse>,
        keep: Keep,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::masked(keep), (matrix, mask))
    }
}

declare_ops! {
    masked(keep: Keep), arity 2 => Decomposition::of(keep, masked).with_dimensions("rc->rc");
}

fn masked(keep: Keep, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let [matrix, mask] = [0, 1].map(|port| steps.spec(operands[port]));
    matrix.expect_sparse().and(mask.expect_sparse()).and(matrix.expect_same_shape(&mask))?;
    let positions = steps.entries_beside(matrix.kind, operands[1])?;
    let merge = Merge::by(Rule::Mask { inside: keep == Keep::Inside });
    Ok(smallvec![steps.as_entries(operands[0], |steps, entries| steps.step(merge, &[entries, positions]))?])
}
