//! Which of a routine's kernels run in each launch of a run whose loops pause.
//!
//! A paused run is resumed by launching all its kernels again, and each must run in exactly one launch. So the tasks
//! that hold loops are numbered from 1, in the order of the schedule, and they end in that order too. A task's *phase*
//! is one more than the highest such number that it waits for. If loop `n` is the first to pause, the launch runs the
//! phases up to `n`. The next launch skips those, goes back into the loops that paused, and carries on from there.

use super::{Schedule, Tasks};

/// The phases of a routine's tasks. Empty for a routine without loops.
#[derive(Debug, Default)]
pub(crate) struct Phases {
    /// Each task's phase.
    of_tasks: Vec<u32>,
    /// Each task's number among those that hold loops, or zero.
    numbers: Vec<u32>,
    /// The tasks that hold loops, by number.
    loops: Vec<usize>,
}

impl Phases {
    pub(super) fn new(work: &Tasks, schedule: &Schedule) -> Self {
        if !work.has_loops {
            return Self::default();
        }
        let zeros = vec![0; work.tasks.len()];
        let mut phases = Self { of_tasks: zeros.clone(), numbers: zeros, loops: Vec::new() };
        for &task in &schedule.order {
            let after = |earlier: usize| phases.of_tasks[earlier].max(phases.numbers[earlier] + 1);
            phases.of_tasks[task] = schedule.assignments[task].follows().map(after).max().unwrap_or(1);
            if work.tasks[task].has_loops() {
                phases.loops.push(task);
                phases.numbers[task] = phases.loops.len() as u32;
            }
        }
        phases
    }

    /// The `Step::phase` of a launch in this list. A loop's last gate is given the loop's number, which it reports if the
    /// loop has paused. The lists that follow all tasks wait for every loop.
    pub(super) fn of(&self, list: usize, is_last_launch: bool) -> u32 {
        match self.numbers.get(list) {
            _ if self.loops.is_empty() => 0,
            None => self.loops.len() as u32 + 1,
            Some(&number) if number > 0 && is_last_launch => number,
            Some(_) => self.of_tasks[list],
        }
    }

    /// The loop that must end before this task does, unless the schedule already sees to that.
    pub fn ends_after(&self, task: usize) -> Option<usize> {
        let number = *self.numbers.get(task)?;
        (self.of_tasks[task] < number).then(|| self.loops[number as usize - 2])
    }
}
