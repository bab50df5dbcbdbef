//! Fills in each kernel's `Step`: how its failures rank, whether it skips after an earlier failure, and whether it
//! publishes the run's end. `kernels/core/step.cuh` is the other half.

use smallvec::smallvec;

use super::lowered::{Ending, PartialLowering};
use super::{Few, Routine, Schedule, Task};
use crate::abi;
use crate::kernels::{self, Step};
use crate::launch::{Buffer, Grid, Kernel, KernelArgument, Launch};

/// Each block of a publishing kernel pays for a fence. Beyond this many, one more launch is cheaper.
const MOST_PUBLISHING_BLOCKS: u32 = 1024;

/// These kernels must always set a condition, so they check for failures themselves.
const NEVER_SKIPPED: [Kernel; 4] = [
    kernels::GATE.untyped(),
    kernels::GUARD.untyped(),
    kernels::END_PASS.untyped(),
    kernels::COPY_AND_END_PASS.untyped(),
];

fn publish() -> Launch {
    Launch::new(kernels::PUBLISH, Grid::new(1, abi::PUBLISH_THREADS), ())
}

impl PartialLowering {
    /// Whether each task launches kernels that no other kernel follows.
    fn ends_the_run(&self, schedule: &Schedule) -> Few<bool> {
        let mut followed: Few<_> = smallvec![false; self.launches.len()];
        for &task in schedule.order.iter().rev() {
            if followed[task] || !self.launches[task].is_empty() {
                schedule.assignments[task].follows().for_each(|earlier| followed[earlier] = true);
            }
        }
        followed.iter().zip(&self.launches).map(|(followed, launches)| !followed && !launches.is_empty()).collect()
    }

    /// Writes the `Step` that starts each launch's arguments, and returns the task behind each order of failure. The
    /// control block has `control_words` words, of which the first `published` go to the mailbox.
    pub fn add_steps(
        &mut self,
        routine: &Routine,
        ending: Ending,
        [published, control_words]: [usize; 2],
    ) -> Few<usize> {
        let is_last = if ending != Ending::Published {
            smallvec![false; self.launches.len()]
        } else if routine.work.has_loops && routine.work.tasks.iter().any(Task::is_custom) {
            // Every launch of the graph must publish its end, so a task that a guard may skip cannot do that.
            self.launches.push(vec![publish()]);
            (0..self.launches.len()).map(|list| list == routine.work.tasks.len()).collect()
        } else {
            self.ends_the_run(&routine.schedule)
        };
        let mut last_blocks = 0;
        for (launches, _) in self.launches.iter_mut().zip(&is_last).filter(|(_, is_last)| **is_last) {
            let last = &launches[launches.len() - 1];
            if last.kernel.is_users() || last.grid.blocks > MOST_PUBLISHING_BLOCKS {
                launches.push(Launch { continues: true, ..publish() });
            }
            let grid = &mut launches.last_mut().expect("it has a launch").grid;
            // The last of just so many blocks publishes.
            (last_blocks, grid.may_grow) = (last_blocks + grid.blocks, false);
        }

        let launch_count = self.launches.iter().map(Vec::len).sum::<usize>() as u32;
        let mut task_of_order = Few::with_capacity(launch_count as usize);
        let mut index = 0;
        let is_overshot = ending == Ending::Overshot;
        task_of_order.extend(is_overshot.then_some(usize::MAX));
        // Whether each value depends on a kernel, and so may be invalid after a failure.
        let mut computed: Few<_> = smallvec![false; self.values.len()];
        for (number, launches) in self.launches.iter_mut().enumerate() {
            let task = routine.work.tasks.get(number);
            let count = launches.len();
            let mut guarded = task.is_none_or(|task| task.inputs.iter().any(|&value| computed[value]));
            computed[task.map_or(0..0, |task| task.outputs.clone())].fill(guarded || count > 0);
            for (position, launch) in launches.iter_mut().enumerate() {
                if position == 0 || !launch.continues {
                    task_of_order.push(number);
                    guarded |= position > 0;
                }
                let order = task_of_order.len() as u32 - 1;
                task_of_order.extend(std::iter::repeat_n(number, launch.later_checks));
                if launch.kernel.is_users() {
                    continue;
                }
                let phase = routine.phases.of(number, position + 1 == count);
                let step = Step {
                    control: Buffer::Control.into(),
                    mailbox: (is_last[number] && position + 1 == count).then_some(Buffer::Mailbox.into()),
                    order,
                    guarded: (guarded || is_overshot || phase > 0) && !NEVER_SKIPPED.contains(&launch.kernel),
                    index,
                    launches: launch_count,
                    last_blocks,
                    lengths: published as u32,
                    words: control_words as u32,
                    phase,
                };
                step.write(0, &mut launch.arguments);
                index += 1;
            }
        }
        task_of_order
    }
}
