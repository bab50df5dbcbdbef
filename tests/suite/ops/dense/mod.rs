//! The ops of `src/ops/dense/`.

mod cast;
mod gather;
mod transfers;
mod values;
