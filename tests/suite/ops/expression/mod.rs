//! The ops of `src/ops/expression/`.

mod functions;
mod lines;
mod operands;
mod operators;
mod products;
mod random;
mod reductions;
