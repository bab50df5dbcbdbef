//! Merges that keep some of one matrix's entries, chosen by another's positions.

use smallvec::smallvec;

use super::{Merge, Rule};
use crate::data::{Coo, Element, Entries, Kind, Sparse};
use crate::error::Result;
use crate::graph::{Graph, Node, Op, Port, Ports, Recipe, Source, declare_ops};
use crate::ops::sparse::formats::convert::Convert;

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
    pub fn masked<M: Sparse>(
        &mut self,
        matrix: impl Source<Data = M>,
        mask: impl Source<Data: Sparse>,
        keep: Keep,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::masked(keep), (matrix, mask))
    }

    /// The entries of `matrix` at the positions that `mask` stores. The mask's values, of any type, are not read.
    pub fn mask<T: Element>(
        &mut self,
        matrix: impl Source<Data: Entries<Element = T>>,
        mask: impl Source<Data: Entries>,
    ) -> Result<Node<Coo<T>>> {
        self.apply(Op::mask(), (matrix, mask))
    }

    /// The entries of `matrix` that [`mask`](Self::mask) would drop: it deletes the positions that `mask` stores.
    ///
    /// After a merge, neither kind of mask costs a pass of its own.
    pub fn mask_complement<T: Element>(
        &mut self,
        matrix: impl Source<Data: Entries<Element = T>>,
        mask: impl Source<Data: Entries>,
    ) -> Result<Node<Coo<T>>> {
        self.apply(Op::mask_complement(), (matrix, mask))
    }
}

declare_ops! {
    masked(keep: Keep), arity 2 => Recipe::of(keep, masked).with_dimensions("rc->rc");
    mask(), arity 2 => Merge::by(Rule::Mask { inside: true });
    mask_complement(), arity 2 => Merge::by(Rule::Mask { inside: false });
}

fn masked(keep: Keep, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let [matrix, mask] = [0, 1].map(|port| steps.spec(operands[port]));
    matrix.expect_sparse().and(mask.expect_sparse()).and(matrix.expect_same_shape(&mask))?;
    let positions = match (matrix.kind == Kind::Csc, mask.kind) {
        (true, Kind::Csc) | (false, Kind::Csr) => steps.step(Convert::Expand, &operands[1..])?,
        (false, Kind::Csc) => steps.step(Convert::To(Kind::Coo), &operands[1..])?,
        (false, _) => operands[1],
        // A transpose would swap rows and columns before they are checked, and so in the error too.
        (true, Kind::Triplets) => {
            let by_column = steps.step(Convert::To(Kind::Csc), &operands[1..])?;
            steps.step(Convert::Expand, &[by_column])?
        }
        (true, _) => {
            let triplets = steps.step(Convert::To(Kind::Triplets), &operands[1..])?;
            steps.step(Convert::Transpose, &[triplets])?
        }
    };
    let merge = Merge::by(Rule::Mask { inside: keep == Keep::Inside });
    Ok(smallvec![steps.as_entries(operands[0], |steps, entries| steps.step(merge, &[entries, positions]))?])
}
