//! An async task-graph executor for sparse pipelines on NVIDIA GPUs.

mod data;
mod error;
pub mod io;

/// The constants that the kernels declare.
#[allow(dead_code, reason = "some are for the kernels alone")]
mod abi {
    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

pub use data::{
    Array, Bound, Coo, DType, Data, Element, Entries, Host, Key, MAX_ENTRIES, Number, Scalar, Shape, SortKey, Triplets,
};
pub use error::{Cause, Error, Fault, Memory, Result};
pub use {cudarc, half, num_complex, petgraph};
