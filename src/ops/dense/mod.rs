//! Ops on dense values of any rank, and on any container's values alone.

mod by_key;
mod cast;
mod gather;
mod product;
mod reshape;
mod rows;
mod scatter_rows;
mod solve;
mod values;

pub(crate) use by_key::ReduceByKey;
pub(crate) use cast::Cast;
pub use gather::GatherOptions;
pub(crate) use gather::{Gather, lower_permutation};
pub use product::Transposed;
pub(crate) use product::{FusedGemm, Gemm};
pub(crate) use scatter_rows::PutRows;
pub(crate) use values::Scale;
