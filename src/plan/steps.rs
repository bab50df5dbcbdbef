//! Each kernel's place in a run: its order among failures, whether it skips after one, and whether it publishes the
//! run's end. `kernels/core/step.cuh` is the other half.

use smallvec::smallvec;

use super::lowered::Draft;
use super::{Few, Schedule, Tasks};
use crate::abi;
use crate::kernels::{self, Step};
use crate::launch::{Argument, Buffer, Grid, Launch};

/// Each block of a publishing kernel pays for a fence. Beyond this many, one more launch is cheaper.
const MOST_PUBLISHING_BLOCKS: u32 = 1024;

impl Draft {
    /// Which tasks launch kernels that no other kernel follows.
    fn last_tasks(&self, schedule: &Schedule) -> Few<bool> {
        let mut followed: Few<_> = smallvec![false; self.launches.len()];
        for &task in schedule.order.iter().rev() {
            if followed[task] || !self.launches[task].is_empty() {
                schedule.assignments[task].follows().for_each(|earlier| followed[earlier] = true);
            }
        }
        followed.iter().zip(&self.launches).map(|(followed, launches)| !followed && !launches.is_empty()).collect()
    }

    /// Writes the `Step` that starts each launch's arguments, and returns the task behind each order of failure.
    pub fn add_steps(&mut self, work: &Tasks, schedule: &Schedule, control_words: usize) -> Few<usize> {
        let is_last = self.last_tasks(schedule);
        let mut last_blocks = 0;
        for (launches, _) in self.launches.iter_mut().zip(&is_last).filter(|(_, is_last)| **is_last) {
            let last = &launches[launches.len() - 1];
            if last.kernel.image.is_some() || last.grid.blocks > MOST_PUBLISHING_BLOCKS {
                let publish = Launch::new(kernels::PUBLISH, Grid::new(1, abi::PUBLISH_THREADS), ());
                launches.push(Launch { continues: true, ..publish });
            }
            last_blocks += launches[launches.len() - 1].grid.blocks;
        }

        let launch_count = self.launches.iter().map(Vec::len).sum::<usize>() as u32;
        let (mut task_of_order, mut index) = (Few::with_capacity(launch_count as usize), 0);
        // Whether a kernel has had a hand in each value, and so may have failed to make it.
        let mut computed: Few<_> = smallvec![false; self.values.len()];
        for (number, (task, launches)) in work.tasks.iter().zip(&mut self.launches).enumerate() {
            let (mut guarded, count) = (task.inputs.iter().any(|&value| computed[value]), launches.len());
            computed[task.outputs.clone()].fill(guarded || count > 0);
            for (position, launch) in launches.iter_mut().enumerate() {
                if position == 0 || !launch.continues {
                    task_of_order.push(number);
                    guarded |= position > 0;
                }
                if launch.kernel.image.is_some() {
                    continue;
                }
                let step = Step {
                    control: Buffer::Control.into(),
                    mailbox: (is_last[number] && position + 1 == count).then_some(Buffer::Mailbox.into()),
                    order: task_of_order.len() as u32 - 1,
                    guarded,
                    index,
                    launches: launch_count,
                    last_blocks,
                    lengths: self.demands.length_words as u32,
                    words: control_words as u32,
                };
                step.write(0, &mut launch.arguments);
                index += 1;
            }
        }
        task_of_order
    }
}
