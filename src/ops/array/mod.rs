//! Ops on one-dimensional arrays: the primitives that the other folders build on.

mod basics;
mod compact;
mod copy;
mod mark;
mod runs;
mod scan;
mod segments;
mod sort;
mod summary;

pub(crate) use basics::{Concat, Iota};
pub(crate) use compact::{Compact, KeepBy, compact_on_cpu};
pub(crate) use copy::Shrink;
pub(crate) use mark::{MarkNonzero, MarkRuns};
pub(crate) use runs::{Reduction, Runs, SortedEntries};
pub(crate) use scan::PrefixSum;
pub use scan::{Scan, Summable};
pub(crate) use segments::{group_on_cpu, reduce_on_cpu};
pub(crate) use sort::{Sort, SortPairs, sorted_order};
