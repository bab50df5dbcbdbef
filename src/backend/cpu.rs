//! Runs a program's schedule on a pool of threads, or a tiny one in place.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::Scope;
use smallvec::SmallVec;

use super::{Caller, Delivery, Device, Finished, Instance, Job, Leases, Needs, Reserves, Threads};
use crate::data::{Lease, Owner, Spec, Value};
use crate::error::{Cause, Result, catch_panic};
use crate::graph::{CpuNode, Values, in_place};
use crate::launch::Target;
use crate::plan::Footprint;

/// A job within these takes about as long as two changes of thread would, so its caller does it.
const MOST_TINY_BYTES: usize = 128 << 10;
const MOST_TINY_TASKS: usize = 32;

fn is_tiny(job: &Job) -> bool {
    let (tasks, lowered) = (&job.program.work.tasks, &job.lowered);
    let value_bytes = || lowered.values.iter().map(|value| value.spec.packed().1).sum::<usize>();
    tasks.len() <= MOST_TINY_TASKS
        && tasks.iter().all(|task| task.operation.is_built_in())
        && value_bytes().max(lowered.footprint.arena) <= MOST_TINY_BYTES
}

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
        Needs { device: job.lowered.results.iter().sum(), pinned: 0 }
    }

    fn allocation_size(&self, bytes: usize) -> usize {
        bytes
    }

    fn instance_bytes(&self, _: &Job) -> usize {
        0
    }

    fn instance(self: Arc<Self>) -> Box<dyn Instance> {
        Box::new(CpuInstance { cpu: self, finished: None })
    }

    fn reserves(&self) -> Reserves {
        Reserves::default()
    }

    fn trim(&self) {}
}

struct CpuInstance {
    cpu: Arc<Cpu>,
    finished: Option<Result<Finished>>,
}

impl Instance for CpuInstance {
    fn start(&mut self, job: &Job, _: Footprint, leases: &mut Leases, caller: Caller) -> Result<bool> {
        let progress = || Progress::new(job);
        if is_tiny(job) && !job.has_waited {
            self.finished = Some(progress().run_in_place().finish(&mut leases.device));
        } else if caller == Caller::OwnThread {
            self.finished = Some(self.cpu.threads.compute(|| progress().run_in_pool()).finish(&mut leases.device));
        }
        Ok(self.finished.is_some())
    }

    fn is_done(&self) -> bool {
        true
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn finish_blocks(&self) -> bool {
        false
    }

    fn finish(&mut self, _: &mut Job, _: Arc<dyn Owner>) -> Result<Finished> {
        self.finished.take().expect("the run was started")
    }
}

struct Progress<'a> {
    job: &'a Job,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    /// A value is dropped once its last reader has it.
    values: Vec<Option<Value>>,
    readers_left: Vec<usize>,
    /// The earliest task that failed. No later one starts.
    failure: Option<(usize, Cause)>,
    times: Vec<(Duration, Duration)>,
}

/// What a task must do for those that directly follow it in the schedule.
struct Links {
    followers: Vec<usize>,
    /// How many tasks it is itself still waiting for.
    unmet: AtomicUsize,
}

impl<'a> Progress<'a> {
    fn new(job: &'a Job) -> Self {
        let work = &job.program.work;
        let mut readers_left = vec![0; job.lowered.values.len()];
        let operands = work.tasks.iter().flat_map(|task| &task.inputs);
        operands.chain(work.outputs.iter().map(|output| &output.value)).for_each(|&value| readers_left[value] += 1);
        let values = (0..readers_left.len()).map(|value| job.inputs.get(value).cloned()).collect();
        let state = State { values, readers_left, failure: None, times: vec![Default::default(); work.tasks.len()] };
        Self { job, started: Instant::now(), state: Mutex::new(state) }
    }

    fn run_in_place(self) -> Self {
        in_place(|| self.job.program.schedule.order.iter().for_each(|&task| self.run(task)));
        self
    }

    fn run_in_pool(self) -> Self {
        let assignments = &self.job.program.schedule.assignments;
        let unmet = assignments.iter().map(|assignment| assignment.follows().count().into());
        let mut links = Vec::from_iter(unmet.map(|unmet| Links { followers: Vec::new(), unmet }));
        for (task, assignment) in assignments.iter().enumerate() {
            assignment.follows().for_each(|earlier| links[earlier].followers.push(task));
        }
        let roots = (0..assignments.len()).filter(|&task| assignments[task].follows().next().is_none());
        rayon::scope(|scope| roots.for_each(|task| self.spawn(scope, &links, task)));
        self
    }

    fn finish(self, lease: &mut Lease) -> Result<Finished> {
        let (job, work, mut state) = (self.job, &self.job.program.work, self.state.into_inner());
        if let Some((task, cause)) = state.failure {
            return Err(work.tasks[task].error(cause));
        }
        let on_host = matches!(job.delivery, Delivery::Host(_));
        let outputs = work.outputs.iter().map(|output| {
            let value = state.read(output.value).expect("every task succeeded");
            let is_resident = !on_host && work.maker(output.value).is_some();
            let bytes = value.spec().packed().1;
            if is_resident { value.leased(lease.split(bytes)) } else { value }
        });
        Ok(Finished { outputs: outputs.collect(), times: job.timed.then_some(state.times), on_host })
    }

    fn spawn<'scope>(&'scope self, scope: &Scope<'scope>, links: &'scope [Links], task: usize) {
        scope.spawn(move |scope| {
            self.run(task);
            let ready = links[task].followers.iter().filter(|&&next| links[next].unmet.fetch_sub(1, AcqRel) == 1);
            ready.for_each(|&next| self.spawn(scope, links, next));
        });
    }

    fn run(&self, task: usize) {
        let start = self.started.elapsed();
        let outcome = self.operands(task).map(|operands| self.compute(task, &operands));

        let mut state = self.state.lock();
        state.times[task] = (start, self.started.elapsed());
        match outcome {
            Some(Ok(results)) => {
                for (value, result) in self.job.program.work.tasks[task].outputs.clone().zip(results) {
                    state.values[value] = (state.readers_left[value] > 0).then_some(result);
                }
            }
            Some(Err(cause)) if state.may_start(task) => state.failure = Some((task, cause)),
            _ => {}
        }
    }

    fn operands(&self, task: usize) -> Option<SmallVec<[Value; 4]>> {
        let mut state = self.state.lock();
        state.may_start(task).then_some(())?;
        self.job.program.work.tasks[task].inputs.iter().map(|&value| state.read(value)).collect()
    }

    fn compute(&self, task: usize, inputs: &[Value]) -> Result<Values, Cause> {
        let task = &self.job.program.work.tasks[task];
        let spec_of = |value: usize| self.job.lowered.values[value].spec;
        let input_specs: Vec<Spec> = task.inputs.iter().copied().map(spec_of).collect();
        let output_specs: Vec<Spec> = task.outputs.clone().map(spec_of).collect();
        let node = CpuNode { inputs, input_specs: &input_specs, output_specs: &output_specs };
        catch_panic(|| task.operation.run_on_cpu(&node)).map_err(Cause::Panicked)?
    }
}

impl State {
    fn may_start(&self, task: usize) -> bool {
        self.failure.as_ref().is_none_or(|(failed, _)| task < *failed)
    }

    fn read(&mut self, value: usize) -> Option<Value> {
        self.readers_left[value] -= 1;
        if self.readers_left[value] == 0 { self.values[value].take() } else { self.values[value].clone() }
    }
}
