//! Products of dense matrices, with each other and with vectors.

mod cpu;
mod fused;
mod matrix;
mod vector;

pub(crate) use fused::FusedGemm;
pub(crate) use matrix::Gemm;
pub use matrix::Transposed;
