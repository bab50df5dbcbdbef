//! Runs a program's schedule on a pool of threads, or a tiny one in place.

mod commit;
mod control_flow;
mod execution;
mod memory;
mod time_slice;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::future::BoxFuture;

use self::execution::{LoweredRoutine, Runner};
use self::memory::check_room;
pub(crate) use self::memory::free_bytes;
use super::{Caller, Commit, Device, Finished, Instance, Job, Leases, Needs, Outcome, Retained, Threads, Times};
use crate::data::{Lease, Owner, Value};
use crate::error::Result;
use crate::launch::Target;
use crate::plan::{Footprint, Halt};

pub(crate) struct Cpu {
    pub name: String,
    pub threads: Arc<Threads>,
}

impl Device for Cpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn card(&self) -> Option<i32> {
        None
    }

    fn target(&self) -> Target {
        Target::REFERENCE
    }

    fn needs(&self, job: &Job) -> Needs {
        Needs { device: job.lowered.result_bytes(), pinned: 0 }
    }

    fn allocation_size(&self, bytes: usize) -> usize {
        bytes
    }

    fn instance_bytes(&self, _: &Job) -> usize {
        0
    }

    fn long_loops(&self) -> usize {
        self.threads.compute_threads()
    }

    fn instance(self: Arc<Self>) -> Box<dyn Instance> {
        Box::new(CpuInstance { cpu: self, paused: None, outcome: None, needs: Vec::new() })
    }

    fn retained(&self) -> Retained {
        Retained::default()
    }

    fn discard(&self, _: Vec<Box<dyn Instance>>) {}

    fn trim(&self) {}
}

/// A run as a coroutine, which is pending while its loops are paused. It gives the outputs, and what its runner gathered.
type Coroutine = BoxFuture<'static, (Result<(Vec<Value>, Times), Halt>, (Vec<u64>, Vec<(usize, Commit)>))>;

fn coroutine(job: &Job, threads: Arc<Threads>, caller: Caller) -> Coroutine {
    let (program, lowered) = (job.program.clone(), job.lowered.clone());
    let (inputs, interrupts) = (job.inputs.clone(), job.interrupts.clone());
    let is_timed = job.timed;
    Box::pin(async move {
        let runner = Runner::new(&lowered.reports, interrupts, &threads, caller, is_timed);
        let outcome = runner.run(LoweredRoutine { routine: &program, lowered: &lowered }, inputs).await;
        (outcome, runner.into_needs_and_commits())
    })
}

struct CpuInstance {
    cpu: Arc<Cpu>,
    paused: Option<Coroutine>,
    outcome: Option<Result<Finished, Halt>>,
    needs: Vec<u64>,
}

fn leased(job: &Job, outputs: Vec<Value>, lease: &mut Lease) -> impl Iterator<Item = Value> {
    job.program.work.outputs.iter().zip(outputs).map(|(output, value)| {
        // An output in an input's memory would take the share of the results after it.
        let is_made = job.lowered.values[output.value].made_buffers().next().is_some();
        let is_resident = is_made && !job.goes_to_host(output);
        let bytes = value.spec().packed_bytes();
        if is_resident { value.leased(lease.split(bytes)) } else { value }
    })
}

impl Instance for CpuInstance {
    fn start(&mut self, job: &Job, _: Footprint, leases: &mut Leases, caller: Caller) -> Result<bool> {
        let level = LoweredRoutine { routine: &job.program, lowered: &job.lowered };
        if caller == Caller::AsyncWorker && (job.has_waited || self.paused.is_some() || !level.is_tiny()) {
            return Ok(false);
        }
        let mut run = match self.paused.take() {
            Some(paused) => paused,
            None => check_room(job.lowered.bytes()).map(|()| coroutine(job, self.cpu.threads.clone(), caller))?,
        };
        let Poll::Ready((outcome, (needs, commits))) = run.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        else {
            self.paused = Some(run);
            // A loop that has outstayed an async worker goes straight on, on one of the executor's threads.
            return Ok(caller == Caller::OwnThread);
        };
        self.needs = needs;
        self.outcome = Some(outcome.map(|(outputs, times)| Finished {
            outputs: leased(job, outputs, &mut leases.device).collect(),
            times: job.timed.then_some(times),
            on_host: job.delivers_to_host(),
            commits,
        }));
        Ok(true)
    }

    fn is_done(&self) -> bool {
        true
    }

    fn check(&self, _: &Job) -> Result<()> {
        Ok(())
    }

    fn finish_blocks(&self, _: &Job) -> bool {
        false
    }

    fn only_computes(&self, job: &Job) -> bool {
        job.lowered.bodies.is_empty() && !LoweredRoutine { routine: &job.program, lowered: &job.lowered }.is_small()
    }

    fn update_permit(&self, _: &Job) {}

    fn finish(&mut self, job: &mut Job, _: Arc<dyn Owner>) -> Result<Outcome> {
        job.reserved_needs = std::mem::take(&mut self.needs);
        match self.outcome.take() {
            None => Ok(Outcome::Paused { pinned: 0 }),
            Some(Ok(finished)) => Ok(Outcome::Finished(finished)),
            Some(Err(Halt::NoRoom)) => Ok(Outcome::NoRoom),
            Some(Err(Halt::Failed(error))) => Err(error),
        }
    }

    fn abandon(&mut self) {
        self.paused = None;
    }
}
