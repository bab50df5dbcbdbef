//! Keeping or grouping some of a matrix's entries.

pub(super) mod band;
pub(super) mod filter;
pub(super) mod lengths;
pub(super) mod lines;
mod measure;
pub(super) mod partition;
pub(super) mod renumber;
pub(super) mod sample;
mod subgraph;
mod top_k;
pub(super) mod values_at;
