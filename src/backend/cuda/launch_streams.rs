//! Runs a program as direct launches on streams joined by events: the baseline, and the way to time each task.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use super::Gpu;
use super::driver::{Event, Stream, call};
use super::workspace::Addresses;
use crate::backend::{Activity, Times};
use crate::error::Result;
use crate::launch::{Grid, Launch};
use crate::plan::{Lowered, LoweredBody, Routine, Schedule};

/// # Safety
/// The addresses in `arguments` must stay valid until the kernel has ended.
pub(super) unsafe fn launch_on(stream: &Stream, gpu: &Gpu, launch: &Launch, arguments: &[u8]) -> Result<()> {
    let function = gpu.function(&launch.kernel)?;
    let Grid { blocks, threads, shared_bytes, .. } = launch.grid;
    let mut parameters = function.parameters(&launch.kernel, arguments)?;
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
    bodies: Vec<LaunchStreams>,
    /// For each body, the total times of its passes since this routine was last launched.
    body_times: Vec<Times>,
}

impl LaunchStreams {
    pub fn new(schedule: &Schedule, lowered: &Lowered, timed: bool) -> Result<Self> {
        let mut has_end = vec![timed; schedule.assignments.len()];
        schedule.assignments.iter().flat_map(|assignment| &assignment.waits).for_each(|&task| has_end[task] = true);
        Ok(Self {
            branches: (1..schedule.streams)
                .map(|_| Ok((Stream::new(false)?, Event::new(false)?)))
                .collect::<Result<_>>()?,
            fork: Event::new(timed)?,
            bodies: lowered
                .bodies
                .iter()
                .map(|body| Self::new(&body.routine.schedule, &body.lowered, timed))
                .collect::<Result<_>>()?,
            body_times: Vec::new(),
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

    /// It blocks while any body runs, since the host must learn whether there is another pass. It sets
    /// `has_committed` before it launches a commit.
    ///
    /// # Safety
    /// `addresses` must stay valid until the device has finished the job.
    pub unsafe fn launch(
        &mut self,
        gpu: &Gpu,
        addresses: Addresses<'_>,
        main: &Stream,
        activity: &Activity,
        has_committed: &Cell<bool>,
    ) -> Result<()> {
        let job = addresses.job;
        let run = LaunchContext { gpu, addresses, activity, has_committed, start: None };
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.launch_routine((&job.program, &job.lowered), run, main) }
    }

    /// # Safety
    /// As for `launch`.
    unsafe fn launch_routine(
        &mut self,
        (Routine { work, schedule, .. }, lowered): (&Routine, &Lowered),
        run: LaunchContext<'_>,
        main: &Stream,
    ) -> Result<()> {
        if self.is_timed() || !self.branches.is_empty() {
            main.record(&self.fork)?;
        }
        self.branches.iter().try_for_each(|(stream, _)| stream.wait_for(&self.fork))?;
        self.body_times = vec![Times::default(); self.bodies.len()];
        run.activity.kernel_launches.fetch_add(lowered.launches.iter().map(|list| list.len() as u64).sum(), Relaxed);

        let run = LaunchContext { start: run.start.or(Some(&self.fork)), ..run };
        let mut arguments = Vec::new();
        let mut issue = |list: usize, stream: &Stream| {
            for launch in &lowered.launches[list] {
                run.addresses.fill_in(&launch.arguments, &mut arguments);
                // SAFETY: the caller vouches for the addresses.
                unsafe {
                    launch_on(stream, run.gpu, launch, &arguments)?;
                    if let Some(index) = launch.opens {
                        self.bodies[index].repeat(&lowered.bodies[index], run, stream, &mut self.body_times[index])?;
                    }
                }
                if launch.guards.is_some() && !run.verdict(stream)? {
                    break;
                }
            }
            Ok(())
        };
        for &task in &schedule.order {
            let assignment = &schedule.assignments[task];
            let stream = assignment.stream.checked_sub(1).map_or(main, |branch| &self.branches[branch].0);
            assignment
                .waits
                .iter()
                .flat_map(|&earlier| &self.ends[earlier])
                .try_for_each(|end| stream.wait_for(end))?;
            self.starts.get(task).into_iter().try_for_each(|start| stream.record(start))?;
            run.has_committed.update(|earlier| earlier || work.tasks[task].commits);
            issue(task, stream)?;
            // Later phases rely on a loop's last gate, whichever stream they are on.
            if lowered.bodies_of(task).next().is_some() {
                stream.synchronize()?;
            }
            self.ends[task].iter().try_for_each(|end| stream.record(end))?;
        }
        self.branches.iter().try_for_each(|(stream, join)| stream.record(join).and_then(|()| main.wait_for(join)))?;
        (schedule.order.len()..lowered.launches.len()).try_for_each(|list| issue(list, main))
    }

    /// Runs this body for as long as the last kernel on `stream` says to.
    ///
    /// # Safety
    /// As for `launch`.
    unsafe fn repeat(
        &mut self,
        body: &LoweredBody,
        run: LaunchContext<'_>,
        stream: &Stream,
        times: &mut Times,
    ) -> Result<()> {
        let Addresses { job, mailbox, .. } = run.addresses;
        let mut runs = run.verdict(stream)?;
        while runs {
            // A profile's events cover one launch, so a profiled run pauses only to end.
            mailbox.permit_loops(!if job.timed { job.is_cancelled() } else { job.wants_pause() });
            // SAFETY: the caller vouches for the addresses.
            unsafe { self.launch_routine((&body.routine, &body.lowered), run, stream) }?;
            runs = run.verdict(stream)?;
            if let Some(start) = run.start.filter(|_| job.timed) {
                times.add(self.times_since(start)?);
            }
        }
        Ok(())
    }

    /// When each task of the last run ran. The run's stream must be idle.
    pub fn times(&self) -> Result<Times> {
        self.times_since(&self.fork)
    }

    fn times_since(&self, run_start: &Event) -> Result<Times> {
        let events = self.starts.iter().zip(self.ends.iter().flatten());
        let tasks =
            events.map(|(start, end)| Ok((start.since(run_start)?, end.since(start)?))).collect::<Result<_>>()?;
        Ok(Times { tasks, bodies: self.body_times.clone() })
    }
}

/// What a run's program and all its bodies are launched with.
#[derive(Clone, Copy)]
struct LaunchContext<'a> {
    gpu: &'a Gpu,
    addresses: Addresses<'a>,
    activity: &'a Activity,
    has_committed: &'a Cell<bool>,
    /// The event that times count from, once the outermost routine has recorded it.
    start: Option<&'a Event>,
}

impl LaunchContext<'_> {
    /// Waits for the last kernel on `stream`, and returns whether that kernel chose to run the body.
    fn verdict(&self, stream: &Stream) -> Result<bool> {
        stream.synchronize().map(|()| self.addresses.mailbox.verdict().load(Relaxed) != 0)
    }
}

impl Drop for LaunchStreams {
    /// A launch that failed half way leaves side streams that never joined the main one, so wait for them here.
    fn drop(&mut self) {
        self.branches.iter().for_each(|(stream, _)| _ = stream.synchronize());
    }
}
