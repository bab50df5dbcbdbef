//! The ops of `src/ops/array/`.

mod basics;
mod compact;
mod keyed;
mod scan;
mod sort;
mod summary;
