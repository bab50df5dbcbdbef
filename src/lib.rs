//! An async task-graph executor for sparse pipelines on NVIDIA GPUs.
//!
//! Build a [`Graph`] of ops, compile it into a [`Plan`] with an [`Executor`], and await [`Run`]s of it. Each run is one
//! CUDA graph launch. Without a GPU the same plan runs on the CPU, and gives the same bits.
//!
//! ```
//! use sparsedag::{Bound, Coo, Executor, Graph, Triplets};
//!
//! # #[tokio::main]
//! # async fn main() -> sparsedag::Result<()> {
//! let mut graph = Graph::new();
//! let bound = Bound::new((100, 100), 1000);
//! let a = graph.input::<Coo<f32>>("a", bound);
//! let b = graph.input::<Triplets<f32>>("b", bound);
//! let sum = graph.add(a, b)?;
//! let sum = graph.output("sum", sum)?;
//! let plan = Executor::new()?.compile(&graph).await?;
//!
//! let sorted = Coo::from_entries((2, 2), [(0, 0, 1.0), (1, 1, 2.0)])?;
//! let unsorted = Triplets::from_entries((2, 2), [(1, 1, 3.0), (0, 1, 4.0)])?;
//! let outputs = plan.run().bind(a, &sorted).bind(b, &unsorted).to_host().await?;
//! assert_eq!(outputs.host(sum)?.values(), [1.0, 4.0, 5.0]);
//! # Ok(())
//! # }
//! ```
//!
//! # The parts
//!
//! | Part | What it is |
//! |---|---|
//! | [`Triplets`], [`Coo`], [`Csr`], [`Csc`] | Sparse matrices. All but `Triplets` are sorted, unique and in range |
//! | [`Array`], [`Dense`], [`Scalar`] | The other containers. All are immutable, cheap to clone, and on the host or a device |
//! | [`Host`] | A container that is known to be readable |
//! | [`Graph`] | Its methods are the ops. They take [`Input`]s and [`Node`]s, and [`Graph::output`] makes an [`Output`] |
//! | [`Expr`] | Arithmetic on a graph's values, with Rust's operators. Ops take it as an operand, and [`Graph::eval`] makes it a node |
//! | [`Bound`] | The largest data that an input accepts. Time and memory follow each run's actual sizes |
//! | [`Executor`] | One device, its limits, and ops in one call: [`Executor::add`], or any by [`Executor::call`] |
//! | [`Variable`], [`LiveMatrix`] | State that stays on the device, which runs read and update in the order of their submission |
//! | [`algorithms`] | PageRank, searches, components, triangles, and linear solvers with preconditioners, as nodes for your graph |
//! | [`io`] | Matrix Market files, edge lists, and SciPy's and NumPy's files |
//! | [`custom`] | Your own kernels, as ops |
//! | [`manual`] | The README, and a page on each topic |
//!
//! # Stability
//!
//! Every trait but [`CustomOp`](custom::CustomOp) is sealed: it only says which types an op takes, and may gain members
//! and types. The numbers behind enum variants, the wording of errors and the layout of DOT text may change.

pub mod algorithms;
mod backend;
mod codegen;
mod data;
mod error;
mod executor;
mod graph;
pub mod io;
mod kernels;
mod launch;
mod ops;
mod panics;
mod plan;

/// The containers that an [`Expr`] can stand for and pair. Only generic code has to name them.
pub mod expression {
    pub use crate::ops::{Elementwise, Lines, Pairs};
}

/// The constants that the kernels declare.
#[allow(dead_code, reason = "some are for the kernels alone")]
mod abi {
    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

#[cfg(all(doc, not(doctest)))]
include!(concat!(env!("OUT_DIR"), "/manual.rs"));

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../docs/expressions.md")]
    struct Expressions;

    #[doc = include_str!("../docs/graphs.md")]
    struct Graphs;

    #[doc = include_str!("../docs/guide.md")]
    struct Guide;

    #[doc = include_str!("../docs/loops.md")]
    struct Loops;

    #[doc = include_str!("../docs/ops.md")]
    struct Ops;

    #[doc = include_str!("../docs/solvers.md")]
    struct Solvers;

    #[doc = include_str!("../docs/variables.md")]
    struct Variables;
}

pub use backend::cuda::Lent;
pub use data::{
    Analysis, Array, Bitwise, Bound, Compressed, Coo, Csc, Csr, DType, Data, Dense, E4M3, E5M2, Element, Entries,
    Float, Host, IndexType, IntOrFloat, Integer, Key, Lower, MAX_ENTRIES, Matrix, Number, Prepared, Primitive, Real,
    Scalar, Shape, Side, SortKey, Sparse, Summable, Triangle, Triplets, Upper,
};
pub use error::{Cause, Error, Fault, Memory, Result};
pub use executor::{
    Backend, Builder, Call, Executor, GeneratedPtx, LiveMatrix, LiveSnapshot, LoopSummary, Mode, Operands, Outputs,
    Plan, PlanOptions, PlanSummary, Priority, Profile, Refused, Run, Running, Shutdown, Span, Stats, Variable,
};
pub use graph::{Dag, Edge, Graph, Input, MAX_NODES, Node, Op, Outlet, Output, Source};
pub use ops::{
    Batch, Binary, Diagonal, Dimensions, Expr, Full, GatherOptions, IntoExpr, IntoShape, Keep, LevelGroups, LiveInput,
    Pass, Reduce, Repeated, Replacement, Scan, Selection, Semiring, SortOrder, State, Transposed, Traversal, Unary,
    Valued, ZeroPivots, custom,
};
pub use {cudarc, half, num_complex, petgraph};
