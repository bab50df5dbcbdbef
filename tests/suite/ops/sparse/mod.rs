//! The ops of `src/ops/sparse/`.

mod coalesce;
mod combinations;
mod complex;
mod compressed;
mod conversions;
mod elementwise;
mod lopsided;
mod partition;
mod segments;
mod spmv;
mod triangular;
mod unsorted;
