//! The ops of `src/ops/sparse/`.

mod coalesce;
mod combinations;
mod compressed;
mod conversions;
mod dense_products;
mod elementwise;
mod entries;
mod graph;
mod lopsided;
mod partition;
mod products;
mod sampling;
mod segments;
mod selections;
mod shapes;
mod spmv;
mod triangular;
mod types;
mod unsorted;
