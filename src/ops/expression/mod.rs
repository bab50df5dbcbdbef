//! Expressions: from the typed operators that users write, through an untyped tree, to formulas that one kernel runs.

mod callback;
mod evaluate;
mod expr;
mod extent;
mod failures;
mod formula;
mod methods;
mod operands;
mod operators;
mod reductions;
mod sizes;
mod tree;
mod types;

pub(crate) use expr::HasTree;
pub use expr::{Expr, IntoExpr};
pub(crate) use extent::Extent;
pub(crate) use formula::{Binding, Draft, Epilogue, Formula, Function, Inline, Spread};
pub use operands::State;
pub(crate) use operands::{FromParts, IntoTrees, Nested, for_each_tuple};
pub use reductions::Lines;
pub(crate) use reductions::Reduced;
pub(crate) use sizes::{HostSize, Side};
pub(crate) use tree::{Axis, Size, Tree};
pub use types::{Elementwise, Pairs};
