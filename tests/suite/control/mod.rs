//! Loops and branches.

mod branches;
mod fusion;
mod loops;
mod nesting;
mod pauses;
mod random_fusion;
mod service;
mod unrolled;
