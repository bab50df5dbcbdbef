//! The built-in ops. Each file holds one family: its builder methods, type rules, launches and CPU code.
//!
//! A folder imports only from those before it: `support`, `array`, `dense`, `generate`, `sparse`.

mod array;
pub mod custom;
mod dense;
mod generate;
#[cfg(test)]
mod properties;
mod sparse;
mod support;

pub(crate) use array::{
    Compact, Concat, Iota, KeepBy, MarkNonzero, MarkRuns, PrefixSum, Reduction, Runs, Shrink, SortPairs,
};
pub use array::{Scan, Summable};
pub(crate) use dense::{Gather, ReduceByKey, Scale};
pub use dense::{GatherOptions, Unary};
pub use generate::Replacement;
pub(crate) use sparse::{Coalesce, Factor, Interleave, KeysOf, Merge, Prune, ToCoo, UnsortedMerge, ValuesOf};
pub use sparse::{Diagonal, LevelGroups, Triangle};
pub use support::{Binary, Full, Reduce, Valued};
