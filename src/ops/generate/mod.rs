//! Ops that make values out of a few scalars, and random draws.

mod fill;
mod random;
mod sequence;

pub(crate) use random::Philox;
pub use random::Replacement;
