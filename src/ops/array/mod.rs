//! Ops on one-dimensional arrays: the primitives that the other folders build on.

mod basics;
mod best;
mod compact;
mod copy;
mod length;
mod mark;
mod ranked;
mod reserve;
mod runs;
mod scan;
mod scatter;
mod search;
mod segments;
mod sort;
mod summary;
mod unique;
mod within_bound;

pub(crate) use basics::{Concat, Iota};
pub(crate) use best::FlagBest;
pub(crate) use compact::{Compact, KeepBy, compact_on_cpu};
pub(crate) use copy::Duplicate;
pub use length::Dimensions;
pub(crate) use length::GivenLength;
pub(crate) use mark::{MarkNonzero, MarkRuns};
pub use ranked::SortOrder;
pub(crate) use reserve::Reserve;
pub(crate) use runs::{Reduction, Runs, SortedEntries};
pub(crate) use scan::PrefixSum;
pub use scan::Scan;
pub(crate) use scatter::{CheckSlots, Scatter};
pub(crate) use segments::{group_on_cpu, reduce_on_cpu};
pub(crate) use sort::{Buckets, Sort, SortPairs, sorted_order};
pub(crate) use unique::Unique;
pub(crate) use within_bound::WithinBound;
