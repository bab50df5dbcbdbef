//! The ops of `src/ops/dense/`.

mod cast;
mod gather;
mod host_outputs;
mod reshape;
mod transfers;
mod values;
