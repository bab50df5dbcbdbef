//! Ops on sparse matrices.

mod formats;
mod graph;
mod lines;
mod mapped;
mod merge;
mod prepared;
mod product;
mod row_extremes;
mod row_lengths;
mod row_sums;
mod scale_lines;
mod select;
mod sum;
mod triangular;

pub(crate) use formats::check_lines::CheckLines;
pub(crate) use formats::coalesce::Coalesce;
pub(crate) use formats::convert::{Convert, Reorder};
pub(crate) use formats::from_arrays::WithValues;
pub(crate) use formats::keys::{KeysOf, ToCoo, ValuesOf};
pub use formats::shape::IntoShape;
pub use graph::Traversal;
pub use mapped::Unary;
pub use merge::Keep;
pub(crate) use merge::{Factor, Interleave, Merge, UnsortedMerge};
pub(crate) use prepared::Arrange;
pub use product::semiring::Semiring;
pub(crate) use product::vector::Spmv;
pub(crate) use row_sums::{ReduceRows, SumsByIndex};
pub(crate) use scale_lines::{Factors, ScaleLines};
pub(crate) use select::filter::Filter;
pub use select::lines::Selection;
pub(crate) use select::renumber::WithColumns;
pub(crate) use select::sample::Draw;
pub use triangular::{Diagonal, LevelGroups, Triangle};
