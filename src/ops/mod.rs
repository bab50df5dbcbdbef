//! The built-in ops. Each file holds one family: its builder methods, type rules, launches and CPU code.
//!
//! A folder imports only from those before it: `support`, `expression`, `array`, `dense`, `generate`, `sparse`.

mod array;
mod control;
pub mod custom;
mod dense;
mod expression;
mod generate;
#[cfg(test)]
mod properties;
mod sparse;
mod support;

pub(crate) use array::{
    CheckSlots, Compact, Concat, Duplicate, Iota, KeepBy, MarkNonzero, MarkRuns, PrefixSum, Reduction, Reserve, Runs,
    Scatter, SortPairs, WithinBound,
};
pub use array::{Dimensions, Scan, SortOrder};
pub use control::{Pass, Repeated};
pub(crate) use dense::{Cast, FusedGemm, Gather, Gemm, PutRows, ReduceByKey, Scale};
pub use dense::{GatherOptions, Transposed};
pub(crate) use expression::{Axis, Binding, Draft, Extent, Formula, FromParts, for_each_tuple};
pub use expression::{Elementwise, Expr, IntoExpr, Lines, Pairs, State};
pub use generate::Replacement;
pub(crate) use sparse::{
    Arrange, CheckLines, Coalesce, Convert, Draw, Factor, Factors, Filter, Interleave, KeysOf, LiveParts, Merge,
    ReduceRows, Reorder, ScaleLines, Spmv, SumsByIndex, ToCoo, UnsortedMerge, ValuesOf, WithColumns, WithValues,
};
pub use sparse::{
    Batch, Diagonal, IntoShape, Keep, LevelGroups, LiveInput, Selection, Semiring, Traversal, Unary, ZeroPivots,
};
pub use support::{Binary, Full, Reduce, Valued};
