//! The ops of `src/ops/generate/`.

mod multinomial;
mod random;
mod sequences;
