//! An async task-graph executor for sparse pipelines on NVIDIA GPUs.

mod backend;
mod data;
mod error;
mod executor;
mod graph;
pub mod io;
mod ops;
mod plan;

/// The constants that the kernels declare.
#[allow(dead_code, reason = "some are for the kernels alone")]
mod abi {
    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

pub use backend::cuda::Lent;
pub use data::{
    Array, Bound, Compressed, Coo, Csc, Csr, DType, Data, Dense, E4M3, E5M2, Element, Entries, ForeignIndex, Host, Key,
    MAX_ENTRIES, Number, Real, Scalar, Shape, SortKey, Sparse, Triplets,
};
pub use error::{Cause, Error, Fault, Memory, Result};
pub use executor::{
    Backend, Builder, Executor, Mode, Outputs, Plan, PlanOptions, PlanSummary, Priority, Profile, Refused, Run,
    Running, Shutdown, Span, Stats,
};
pub use graph::{Dag, Edge, Graph, Input, MAX_NODES, Node, Op, Output, Source};
pub use ops::{Binary, Keyed, Pattern, Reduce, Scan, Summable, Unary, Valued, custom};
pub use ops::{Diagonal, LevelGroups, Triangle};
pub use {cudarc, half, num_complex, petgraph};
