//! The ops of `src/ops/dense/`.

mod cast;
mod gather;
mod host_outputs;
mod reshape;
mod scatter_rows;
mod transfers;
mod values;
