//! A formula as a generated kernel. `writer` has what all such kernels share, `flat` and `lines` are the two ways to go
//! through the elements, and `launcher` sizes a launch for one run.

mod arguments;
mod flat;
mod launcher;
mod lines;
mod product;
mod share;
mod totals;
mod writer;

pub(super) use self::arguments::fits;
pub(super) use self::launcher::{Launcher, lower};
use self::writer::Writer;
use super::Formula;
use crate::codegen::Ptx;
use crate::launch::Target;

const THREADS: usize = 256;
/// It leaves a thread 64 registers, and lets all the blocks that take a total be on an H100 at once.
const RESIDENT_BLOCKS: u32 = 4;

pub(super) fn write(formula: &Formula, target: Target) -> String {
    let (ptx, launcher) = (Ptx::new(target), Launcher::of(formula));
    let writer = Writer::new(&ptx, formula, &launcher.slots);
    let ending = formula.ends_passes.then(|| ptx.stage_ending(launcher.slots.ending_offset(), writer.is_last_block()));
    ptx.prefetch_arguments(launcher.slots.ending_offset());
    match formula.lines {
        Some(axis) => lines::write(&writer, axis),
        None => flat::write(&writer, launcher, ending),
    }
    ending.into_iter().for_each(|ending| ptx.end_pass(ending, formula.has_checks()));
    ptx.finish_step();
    ptx.finish(launcher.slots.bytes(formula), THREADS as u32, RESIDENT_BLOCKS)
}
