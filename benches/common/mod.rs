//! The benchmarks' data and its right answers, in plain vectors that owe nothing to the library under test.

pub mod endless;
pub mod reference;
pub mod save;
pub mod workloads;
