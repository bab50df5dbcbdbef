//! The integration tests: one binary, with a module a topic.
//!
//! Most bodies run three ways, as `cpu`, `cuda_graph` and `cuda_streams`. Those with `large` in their name are too slow
//! for a sanitizer.

#[macro_use]
mod support;

mod algorithms;
mod calls;
mod control;
#[cfg(any(feature = "faer", feature = "nalgebra-sparse", feature = "sprs"))]
mod ecosystem;
mod examples;
mod executor;
mod files;
mod graphs;
mod jobs;
mod matrix_market;
mod mistakes;
mod ops;
mod optimiser;
mod pipeline;
mod public_matrices;
mod runs;
mod sweep;
mod traits;
mod variables;
