//! The outputs that go to variables, and which of them may be written in place.

use super::{Lowered, Tasks};
use crate::launch::Buffer;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    /// The input to which the variable is bound.
    pub input: usize,
    pub output: usize,
    /// Whether a run overwrites the old value, provided that nothing outside the run holds it.
    pub is_in_place: bool,
}

impl Update {
    pub(super) fn all_of(work: &Tasks, at_bounds: &Lowered) -> Vec<Self> {
        let update = |output: usize| {
            let input = work.outputs[output].updates?;
            let commit = work.maker(work.outputs[output].value).filter(|&task| work.tasks[task].commits);
            let is_in_place = commit.is_some_and(|commit| !is_still_needed(work, at_bounds, input, commit));
            Some(Self { input, output, is_in_place })
        };
        (0..work.outputs.len()).filter_map(update).collect()
    }
}

/// Whether an output, or an operand of a commit, is a view of the input that this commit would overwrite.
fn is_still_needed(work: &Tasks, at_bounds: &Lowered, input: usize, commit: usize) -> bool {
    let commits = work.tasks.iter().enumerate().filter(|(_, task)| task.commits);
    let operands = commits.flat_map(|(index, task)| &task.inputs[usize::from(index == commit)..]);
    let values = operands.chain(work.outputs.iter().map(|output| &output.value));
    values
        .flat_map(|&value| &at_bounds.values[value].parts)
        .any(|part| matches!(part.buffer, Buffer::Input { input: held, .. } if held == input))
}
