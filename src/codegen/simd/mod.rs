//! Running generated arithmetic on the CPU. Each instruction is one vectorised loop over a strip of elements.

mod loops;
mod machine;
mod tape;

pub(crate) use machine::{Machine, STRIP};
pub(crate) use tape::{Position, Recorder, Tape};
