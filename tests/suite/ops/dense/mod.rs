//! The ops of `src/ops/dense/`.

mod cast;
mod gather;
mod host_outputs;
mod products;
mod reshape;
mod rows;
mod scatter_rows;
mod solve;
mod transfers;
mod values;
