//! Runs a program as direct launches on streams joined by events: the baseline, and the way to time each task.

use std::ptr::null_mut;
use std::time::Duration;

use super::Gpu;
use super::driver::{Event, Stream, call};
use super::workspace::Addresses;
use crate::backend::Job;
use crate::error::Result;
use crate::launch::{Grid, Launch};
use crate::plan::Schedule;

/// # Safety
/// The addresses in `arguments` must stay valid until the kernel has ended.
pub(super) unsafe fn launch_on(stream: &Stream, gpu: &Gpu, launch: &Launch, arguments: &[u8]) -> Result<()> {
    let (function, Grid { blocks, threads, shared_bytes }) = (gpu.function(launch.kernel)?, launch.grid);
    let mut parameters = function.parameters(launch.kernel, arguments)?;
    let parameters = parameters.as_mut_ptr();
    // SAFETY: the driver copies the parameters, and the caller vouches for the addresses in them.
    unsafe {
        call!(cuLaunchKernel(
            function.handle,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            shared_bytes,
            stream.0,
            parameters,
            null_mut()
        ))
    }
}

/// The schedule's first stream is the caller's. The others fork from it and join it again, so to the caller a run is
/// one piece of work on one stream.
pub(super) struct LaunchStreams {
    /// Each other stream, and the event with which it joins.
    branches: Vec<(Stream, Event)>,
    fork: Event,
    /// The event after each task that another stream waits for, or that is timed.
    ends: Vec<Option<Event>>,
    /// The event before each task, if they are timed.
    starts: Vec<Event>,
}

impl LaunchStreams {
    pub fn new(schedule: &Schedule, timed: bool) -> Result<Self> {
        let mut has_end = vec![timed; schedule.assignments.len()];
        schedule.assignments.iter().flat_map(|assignment| &assignment.waits).for_each(|&task| has_end[task] = true);
        Ok(Self {
            branches: (1..schedule.streams)
                .map(|_| Ok((Stream::new(false)?, Event::new(false)?)))
                .collect::<Result<_>>()?,
            fork: Event::new(timed)?,
            starts: has_end.iter().filter(|_| timed).map(|_| Event::new(true)).collect::<Result<_>>()?,
            ends: has_end
                .into_iter()
                .map(|has_end| has_end.then(|| Event::new(timed)).transpose())
                .collect::<Result<_>>()?,
        })
    }

    pub fn is_timed(&self) -> bool {
        !self.starts.is_empty()
    }

    /// # Safety
    /// `addresses` must stay valid until the job has landed.
    pub unsafe fn launch(&self, gpu: &Gpu, job: &Job, addresses: &Addresses<'_>, main: &Stream) -> Result<()> {
        if self.is_timed() || !self.branches.is_empty() {
            main.record(&self.fork)?;
        }
        self.branches.iter().try_for_each(|(stream, _)| stream.wait_for(&self.fork))?;

        let mut arguments = Vec::new();
        for &task in &job.program.schedule.order {
            let assignment = &job.program.schedule.assignments[task];
            let stream = assignment.stream.checked_sub(1).map_or(main, |branch| &self.branches[branch].0);
            assignment
                .waits
                .iter()
                .flat_map(|&earlier| &self.ends[earlier])
                .try_for_each(|end| stream.wait_for(end))?;
            self.starts.get(task).into_iter().try_for_each(|start| stream.record(start))?;
            for launch in &job.lowered.launches[task] {
                addresses.fill_in(&launch.arguments, &mut arguments);
                // SAFETY: the caller vouches for the addresses.
                unsafe { launch_on(stream, gpu, launch, &arguments) }?;
            }
            self.ends[task].iter().try_for_each(|end| stream.record(end))?;
        }
        self.branches.iter().try_for_each(|(stream, join)| stream.record(join).and_then(|()| main.wait_for(join)))
    }

    /// When each task of the last run started and ended. The run's stream must be idle.
    pub fn times(&self) -> Result<Vec<(Duration, Duration)>> {
        let events = self.starts.iter().zip(self.ends.iter().flatten());
        events.map(|(start, end)| Ok((start.since(&self.fork)?, end.since(&self.fork)?))).collect()
    }
}

impl Drop for LaunchStreams {
    /// A launch that failed half way leaves branches that never joined.
    fn drop(&mut self) {
        self.branches.iter().for_each(|(stream, _)| _ = stream.synchronize());
    }
}
