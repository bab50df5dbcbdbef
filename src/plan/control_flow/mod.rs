//! Loops and branches: tasks that hold routines of their own. `kernels/bodies.cu` is the other half.
//!
//! A body is lowered as a whole program is, and then moved into its task's scratch space, so it has its own control
//! block, look-back states and arena. A *gate* kernel ahead of the body zeroes the first two and decides whether the
//! body runs. Its last kernel does `end_pass`: it copies the results out, resets the control block, and decides whether
//! to repeat. `end_pass` reports any failure to the host, and the next gate then fails the enclosing routine.
//!
//! A loop pauses by ending after a pass, with its state in place and a bookmark set. Each body around it then ends in
//! the middle of its own pass, and sets a bookmark too. In the next launch the gates open only the bookmarked bodies.

mod assumed;
mod body;
mod invariant;
mod lower;

use std::sync::Arc;

pub(super) use self::assumed::Assumptions;
pub(super) use self::body::guard;
pub(super) use self::lower::Site;
use super::lowered::PartialLowering;
use super::{Routine, TaskKind, Tasks};
use crate::data::Kind;
use crate::launch::{Buffer, Pointer};

#[derive(Debug)]
pub(crate) enum ControlFlow {
    /// The operands are the body's inputs, the limit on passes, and a flag that skips the loop.
    Repeat {
        /// The loop-invariant tasks, which run once. Their outputs are extra inputs of the body.
        preheader: Option<Arc<Routine>>,
        body: Arc<Routine>,
        /// For each carried value, whether a pass can update it in place.
        in_place: Vec<bool>,
        /// How many carried values are not scalars.
        arrays: usize,
    },
    /// The operands are each body's inputs, and then the condition.
    Branch([Arc<Routine>; 2]),
}

impl ControlFlow {
    pub(super) fn repeat(preheader: Option<Arc<Routine>>, body: Routine, partial: &PartialLowering) -> Self {
        let carried = body.work.outputs.len() - 1;
        let in_place = (0..carried).map(|carried| can_overwrite(&body.work, partial, carried)).collect();
        let arrays = partial.values[..carried].iter().filter(|value| value.spec.kind != Kind::Scalar).count();
        Self::Repeat { preheader, in_place, arrays, body: Arc::new(body) }
    }

    /// A rough bound on the cost of lowering, in tasks lowered. Each revised assumption lowers a loop's body again.
    pub(super) fn lowering_effort(&self) -> usize {
        let (once, revisions) = self.tasks_and_revisions();
        once * (1 + revisions)
    }

    /// Counts the tasks and the likely revisions, inner loops included. Copying a carried array counts as a task.
    fn tasks_and_revisions(&self) -> (usize, usize) {
        let arrays = if let Self::Repeat { arrays, .. } = self { *arrays } else { 0 };
        let inner = self.bodies().into_iter().flat_map(|body| &body.work.tasks);
        inner.fold((1 + arrays, arrays), |(tasks, revisions), task| {
            let inner =
                if let TaskKind::ControlFlow(control) = &task.kind { control.tasks_and_revisions() } else { (1, 0) };
            (tasks + inner.0, revisions + inner.1)
        })
    }

    /// The preheader and the body of a loop, or the two bodies of a branch.
    pub fn bodies(&self) -> Vec<&Arc<Routine>> {
        match self {
            Self::Repeat { preheader, body, .. } => preheader.iter().chain([body]).collect(),
            Self::Branch(bodies) => bodies.iter().collect(),
        }
    }
}

/// Whether a carried array can be updated in place: every read of the old value must end before the new is written.
fn can_overwrite(work: &Tasks, partial: &PartialLowering, carried: usize) -> bool {
    let is_old = |part: &Pointer| matches!(part.buffer, Buffer::Input { input, .. } if input == carried);
    let holds_old = |value: usize| partial.values[value].parts.iter().any(is_old);
    let next = work.outputs[carried].value;
    let Some(maker) = work.maker(next) else { return false };
    let task = &work.tasks[maker];
    let mut is_ancestor = vec![false; work.tasks.len()];
    let TaskKind::Op(operation) = &task.kind else { return false };
    for index in (0..=maker).rev() {
        if index == maker || is_ancestor[index] {
            work.parents_of(&work.tasks[index]).for_each(|parent| is_ancestor[parent] = true);
        }
    }
    let is_safe = |reader: usize, port: usize| {
        is_ancestor[reader] || (reader == maker && operation.may_overwrite(next - task.outputs.start, port))
    };
    let mut readings = work
        .tasks
        .iter()
        .enumerate()
        .flat_map(|(reader, task)| (0..).zip(&task.inputs).map(move |read| (reader, read)));
    matches!(partial.values[next].spec.kind, Kind::Array | Kind::Dense)
        && readings.all(|(reader, (port, &value))| !holds_old(value) || is_safe(reader, port))
        && !work.outputs.iter().any(|output| holds_old(output.value))
        && work.outputs[..carried].iter().all(|output| output.value != next)
}
