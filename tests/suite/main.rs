//! The integration tests: one binary, with a module a topic.

mod matrix_market;
mod public_matrices;
