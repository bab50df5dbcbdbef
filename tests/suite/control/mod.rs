//! Loops and branches.

mod branches;
mod fusion;
mod loops;
mod nesting;
mod pauses;
mod service;
mod unrolled;
