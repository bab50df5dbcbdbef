//! Numbering the arrays that a formula reads and makes on the CPU.

use smallvec::SmallVec;

use crate::data::Column;

/// The arrays that a pass has made.
pub(super) type Made = SmallVec<[(Source, Column); 2]>;

/// An array that a tape reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    /// A term's values.
    Term(usize),
    /// By term, the first word of each last running total.
    Total(usize),
    /// By port, an array that is looked up in.
    Table(usize),
}

impl Source {
    pub fn number(self) -> usize {
        match self {
            Self::Term(term) => 3 * term,
            Self::Total(term) => 3 * term + 1,
            Self::Table(port) => 3 * port + 2,
        }
    }
}
