//! Expressions: from the typed operators that users write, through an untyped tree, to formulas that one kernel runs.

mod evaluate;
mod expr;
mod extent;
mod failures;
mod formula;
mod lines;
mod methods;
mod operators;
mod reductions;
mod sizes;
mod tree;
mod types;

pub use expr::{Expr, IntoExpr};
pub(crate) use expr::{HasTree, IntoTree};
pub(crate) use extent::Extent;
pub(crate) use formula::{Binding, Draft, Formula, Function, float_bits, float_in};
pub use reductions::Lines;
pub(crate) use sizes::HostShape;
pub(crate) use tree::{Axis, Size, Tree};
pub use types::{Elementwise, Float, Numeric, Pairs, Primitive};
