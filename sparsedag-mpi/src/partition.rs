//! Which rank owns which positions, and the sampling that decides it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;

/// With this many samples a rank, a share has a standard deviation of about 3% of the mean.
const SAMPLES_A_RANK: u64 = 1024;

/// A division of a matrix's positions, in row-major order, into one range for each rank. A long row may span ranks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    /// The first position of each rank but rank 0.
    pub(crate) splitters: Arc<[u64]>,
}

impl Partition {
    /// The rank that holds any entry at this position.
    pub fn owner(&self, row: u32, col: u32) -> usize {
        self.splitters.partition_point(|&splitter| splitter <= position(row, col))
    }

    /// Short, and equal on ranks that hold equal partitions.
    pub(crate) fn label(&self) -> String {
        format!("partition {:016x}", hash(self))
    }
}

/// As [`sparsedag::Graph::partition`] takes it.
pub(crate) fn position(row: u32, col: u32) -> u64 {
    u64::from(row) << 32 | u64::from(col)
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// How many entries each sample should stand for.
pub(crate) fn sample_stride(entries: u64, ranks: usize) -> u64 {
    (entries / (SAMPLES_A_RANK * ranks as u64)).max(1)
}

/// The samples that fall in this rank's `span` of all entries, counted from its start. There is one in each `stride`,
/// at a scattered place so that no period in the input can bias them.
pub(crate) fn sample_indices(span: Range<u64>, stride: u64) -> Vec<u32> {
    let strata = span.start / stride..span.end.div_ceil(stride);
    within(&span, strata.map(|stratum| stratum * stride + hash(stratum) % stride))
}

/// Those of `indices` that fall in `span`, counted from its start.
pub(crate) fn within(span: &Range<u64>, indices: impl Iterator<Item = u64>) -> Vec<u32> {
    indices.filter(|index| span.contains(index)).map(|index| (index - span.start) as u32).collect()
}

/// Where each rank but rank 0 starts, when `len` things are shared out evenly.
pub(crate) fn even_cuts(len: u64, ranks: usize) -> impl Iterator<Item = u64> {
    (1..ranks as u64).map(move |rank| rank * len / ranks as u64)
}

/// The keys that cut the samples into equal parts. With no samples, any will do.
pub(crate) fn splitters<K: Ord + Copy>(mut samples: Vec<K>, ranks: usize, any: K) -> Vec<K> {
    samples.sort_unstable();
    even_cuts(samples.len() as u64, ranks).map(|cut| samples.get(cut as usize).copied().unwrap_or(any)).collect()
}

/// The ranges into which `cuts` divide `0..len`.
pub(crate) fn ranges(cuts: impl Iterator<Item = usize>, len: usize) -> Vec<Range<usize>> {
    let mut start = 0;
    cuts.chain([len]).map(|end| std::mem::replace(&mut start, end)..end).collect()
}
