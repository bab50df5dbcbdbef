//! Each op against the model, and against cases worked by hand.

mod arrays;
mod cast;
mod coalesce;
mod combinations;
mod compact;
mod complex;
mod compressed;
mod conversions;
mod dense;
mod elementwise;
mod gather;
mod generators;
mod keyed;
mod multinomial;
mod partition;
mod random;
mod scan;
mod segments;
mod sort;
mod spmv;
mod summary;
mod triangular;
mod values;
