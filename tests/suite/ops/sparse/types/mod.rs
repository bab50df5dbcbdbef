//! Matrices of values other than floats and signed integers.

mod complex;
mod others;
mod unsigned;
