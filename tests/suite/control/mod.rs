//! Loops and branches.

mod branches;
mod loops;
mod nesting;
mod pauses;
mod service;
mod unrolled;
