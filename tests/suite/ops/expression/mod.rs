//! The ops of `src/ops/expression/`.

mod functions;
mod operands;
mod operators;
mod random;
mod reductions;
