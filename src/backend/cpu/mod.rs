//! Runs a program's schedule on a pool of threads, or a tiny one in place.

mod nest;
mod progress;

use std::sync::Arc;

use self::progress::{Level, Runner};
use super::{Caller, Device, Finished, Instance, Job, Leases, Needs, Reserves, Threads};
use crate::data::{Lease, Owner, Value};
use crate::error::{Error, Memory, Result};
use crate::launch::Target;
use crate::plan::{Footprint, Halt};

/// Results that only the data sizes are first tried for room from this size on, as the allocator would abort.
const LEAST_PROBED_BYTES: usize = 1 << 30;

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

    fn instance(self: Arc<Self>) -> Box<dyn Instance> {
        Box::new(CpuInstance { cpu: self, outcome: None, needs: Vec::new() })
    }

    fn reserves(&self) -> Reserves {
        Reserves::default()
    }

    fn trim(&self) {}
}

struct CpuInstance {
    cpu: Arc<Cpu>,
    outcome: Option<Result<Finished, Halt>>,
    needs: Vec<u64>,
}

fn check_room(job: &Job) -> Result<()> {
    let needed = job.lowered.bytes();
    let is_probed = needed >= LEAST_PROBED_BYTES && !job.lowered.reports.reservations.is_empty();
    if is_probed && Vec::<u8>::new().try_reserve_exact(needed).is_err() {
        return Err(Error::OutOfMemory { memory: Memory::Device, needed, available: 0 });
    }
    Ok(())
}

fn leased(job: &Job, outputs: Vec<Value>, lease: &mut Lease) -> impl Iterator<Item = Value> {
    let work = &job.program.work;
    work.outputs.iter().zip(outputs).map(|(output, value)| {
        let is_resident = !job.goes_to_host(output) && work.maker(output.value).is_some();
        let bytes = value.spec().packed_bytes();
        if is_resident { value.leased(lease.split(bytes)) } else { value }
    })
}

impl Instance for CpuInstance {
    fn start(&mut self, job: &Job, _: Footprint, leases: &mut Leases, caller: Caller) -> Result<bool> {
        let level = Level { routine: &job.program, lowered: &job.lowered };
        let is_tiny = level.is_small() && job.lowered.reports.words == 0 && !job.has_waited;
        if !is_tiny && caller == Caller::AsyncWorker {
            return Ok(false);
        }
        check_room(job)?;
        let runner = Runner::new(job, &self.cpu.threads);
        self.outcome = Some(runner.run(level, &job.inputs).map(|(outputs, times)| Finished {
            outputs: leased(job, outputs, &mut leases.device).collect(),
            times: job.timed.then_some(times),
            on_host: job.delivers_to_host(),
        }));
        self.needs = runner.into_needs();
        Ok(true)
    }

    fn is_done(&self) -> bool {
        true
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn finish_blocks(&self, _: &Job) -> bool {
        false
    }

    fn finish(&mut self, job: &mut Job, _: Arc<dyn Owner>) -> Result<Option<Finished>> {
        job.reserved_needs = std::mem::take(&mut self.needs);
        match self.outcome.take().expect("the run was started") {
            Ok(finished) => Ok(Some(finished)),
            Err(Halt::NoRoom) => Ok(None),
            Err(Halt::Failed(error)) => Err(error),
        }
    }
}
