//! Which rank owns which elements of a vector.

use std::ops::Range;
use std::sync::Arc;

use crate::partition;

/// A division of a vector's indices into one range for each rank, in rank order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Where each rank's range ends.
    ends: Arc<[u32]>,
}

impl Layout {
    /// `starts` has the first index of each rank but rank 0. Any may be beyond `len`.
    pub fn new(starts: &[u32], len: u32) -> Self {
        Self { ends: starts.iter().map(|&start| start.min(len)).chain([len]).collect() }
    }

    pub fn len(&self) -> u32 {
        self.ends[self.ends.len() - 1]
    }

    pub fn range_of(&self, rank: usize) -> Range<u32> {
        rank.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[rank]
    }

    /// Which of these ascending indices each rank owns.
    pub fn shares_of(&self, indices: &[u32]) -> Vec<Range<usize>> {
        self.shares(|start| indices.partition_point(|&index| index < start), indices.len())
    }

    /// The same for a whole range of indices.
    pub fn shares_of_range(&self, indices: &Range<u32>) -> Vec<Range<usize>> {
        self.shares(|start| (start.clamp(indices.start, indices.end) - indices.start) as usize, indices.len())
    }

    fn shares(&self, cut_at: impl Fn(u32) -> usize, len: usize) -> Vec<Range<usize>> {
        partition::ranges(self.ends[..self.ends.len() - 1].iter().map(|&start| cut_at(start)), len)
    }
}
