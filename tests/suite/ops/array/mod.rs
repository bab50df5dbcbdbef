//! The ops of `src/ops/array/`.

mod basics;
mod compact;
mod keyed;
mod ranked;
mod scan;
mod scatter;
mod search;
mod sort;
mod summary;
