//! The built-in ops. Each file holds one family: its builder methods, type rules, launches and CPU code.

mod array;
mod band;
mod binary;
mod cast;
mod checks;
mod coalesce;
mod compact;
mod convert;
mod copy;
pub mod custom;
mod densify;
mod encoded;
mod eye;
mod fill;
mod fold;
mod gather;
mod host_keys;
mod join;
mod keys;
mod launching;
mod mark;
mod merge;
mod offsets;
mod partition;
mod pieces;
mod random;
mod runs;
mod scan;
mod segments;
mod sequence;
mod sort;
mod sorted;
mod spmv;
mod sum;
mod summary;
mod triangular;
mod values;

pub(crate) use array::{Concat, Iota};
pub use binary::Binary;
pub(crate) use coalesce::Coalesce;
pub(crate) use compact::{Compact, Judge, Prune};
pub(crate) use copy::Shrink;
pub use fold::Reduce;
pub(crate) use gather::Gather;
pub use gather::GatherOptions;
pub(crate) use keys::{KeysOf, ToCoo, ValuesOf};
pub(crate) use mark::{MarkNonzero, MarkRuns};
pub(crate) use merge::{Factor, Interleave, Merge};
pub use random::Replacement;
pub(crate) use runs::{Reduction, Runs};
pub(crate) use scan::PrefixSum;
pub use scan::{Scan, Summable};
pub(crate) use segments::ReduceByKey;
pub(crate) use sort::SortPairs;
pub use triangular::{Diagonal, LevelGroups, Triangle};
pub(crate) use values::Scale;
pub use values::{Full, Unary, Valued};

use crate::data::Array;
use crate::graph::Node;

/// Keys, and a value for each.
type Keyed<K, T> = (Node<Array<K>>, Node<Array<T>>);
