//! The lists of entries that an edit takes.

use std::fmt;
use std::marker::PhantomData;

use crate::abi;
use crate::data::{Number, Sparse};
use crate::graph::Source;
use crate::ops::expression::{Expr, Tree};

pub(super) const LISTS: usize = abi::BATCH_LISTS as usize;
pub(super) const DELETIONS: usize = abi::BATCH_DELETIONS as usize;
pub(super) const UPSERTS: usize = abi::BATCH_UPSERTS as usize;
pub(super) const ADDITIONS: usize = abi::BATCH_ADDITIONS as usize;

/// What an [`edit`](crate::Graph::edit) does to a live matrix: deletions, then upserts, then additions, whatever the order of
/// these calls. Each is a matrix in any format, and may be given once.
#[derive(Clone)]
#[must_use]
pub struct Batch<T> {
    pub(super) lists: [Option<Tree>; LISTS],
    pub(super) has_repeated_part: bool,
    element: PhantomData<fn() -> T>,
}

impl<T: Number> Batch<T> {
    /// A batch that changes nothing.
    pub fn new() -> Self {
        Self { lists: Default::default(), has_repeated_part: false, element: PhantomData }
    }

    /// Removes any entries at these positions, as [`masked`](crate::Graph::masked) would. The values are not read.
    pub fn deleting(self, positions: impl Source<Data: Sparse>) -> Self {
        self.with(DELETIONS, positions)
    }

    /// Puts these entries in, as [`upsert`](crate::Graph::upsert) would. So repeats within `Triplets` are summed.
    pub fn upserting(self, entries: impl Source<Data: Sparse<Element = T>>) -> Self {
        self.with(UPSERTS, entries)
    }

    /// Adds these entries, as [`add`](crate::Graph::add) would.
    pub fn adding(self, entries: impl Source<Data: Sparse<Element = T>>) -> Self {
        self.with(ADDITIONS, entries)
    }

    fn with(mut self, list: usize, matrix: impl Source) -> Self {
        self.has_repeated_part |= self.lists[list].replace(Expr::new(matrix).0).is_some();
        self
    }
}

impl<T: Number> Default for Batch<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [deletes, upserts, adds] = self.lists.each_ref().map(Option::is_some);
        f.debug_struct("Batch").field("deletes", &deletes).field("upserts", &upserts).field("adds", &adds).finish()
    }
}
