//! Generating code when a plan compiles. Nothing here knows any op, or calls the driver.
//!
//! Arithmetic is written once, as ordinary Rust on [`Register`]s. Running that Rust computes nothing. It emits
//! instructions, to one of two places:
//!
//! - [`Ptx`] writes them as a GPU kernel, and adds what only a GPU has: threads, memory and control flow.
//! - [`Recorder`] puts them on a [`Tape`], which the CPU runs on many elements at a time.
//!
//! Every instruction is exact or correctly rounded, so both give the same bits.
//!
//! ```text
//! fn softplus(x: Register<'_>) -> Register<'_> {
//!     x.gt(20.0).select(x, math::log(math::exp(x) + 1.0))
//! }
//! ```

mod instruction;
pub(crate) mod math;
mod ptx;
mod register;
mod simd;

pub(crate) use instruction::Type;
pub(crate) use ptx::{Ending, Memory, Ptx, Step, Variable, fill_holes};
pub(crate) use register::{Emitter, Register};
pub(crate) use simd::{Machine, Position, Recorder, STRIP, Tape};
