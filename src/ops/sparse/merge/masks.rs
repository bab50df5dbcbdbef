//! Merges that keep some of one matrix's entries, chosen by another's positions.

use super::{Merge, Rule};
use crate::data::{Coo, Entries, Number};
use crate::error::Result;
use crate::graph::{Graph, Node, Op, Source};

impl Graph {
    /// The entries of `matrix` at the positions that `mask` stores. The mask's values, of any type, are not read.
    pub fn mask<T: Number>(
        &mut self,
        matrix: impl Source<Data: Entries<Element = T>>,
        mask: impl Source<Data: Entries>,
    ) -> Result<Node<Coo<T>>> {
        self.apply(Op::mask(), &[matrix.port(), mask.port()])
    }

    /// The entries of `matrix` that [`mask`](Self::mask) would drop: it deletes the positions that `mask` stores.
    ///
    /// After a merge, neither kind of mask costs a pass of its own.
    pub fn mask_complement<T: Number>(
        &mut self,
        matrix: impl Source<Data: Entries<Element = T>>,
        mask: impl Source<Data: Entries>,
    ) -> Result<Node<Coo<T>>> {
        self.apply(Op::mask_complement(), &[matrix.port(), mask.port()])
    }
}

impl Op {
    /// See [`Graph::mask`].
    pub fn mask() -> Self {
        Self::new(Merge::by(Rule::Mask { inside: true }))
    }

    /// See [`Graph::mask_complement`].
    pub fn mask_complement() -> Self {
        Self::new(Merge::by(Rule::Mask { inside: false }))
    }
}
