//! Ops on sparse matrices.

mod formats;
mod merge;
mod row_sums;
mod scale_lines;
mod select;
mod spmv;
mod sum;
mod triangular;

pub(crate) use formats::coalesce::Coalesce;
pub(crate) use formats::keys::{KeysOf, ToCoo, ValuesOf};
pub(crate) use merge::{Factor, Interleave, Merge, UnsortedMerge};
pub(crate) use select::prune::Prune;
pub use triangular::{Diagonal, LevelGroups, Triangle};
