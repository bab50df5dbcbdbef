//! Runs a program's schedule on a pool of threads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::Scope;
use smallvec::SmallVec;

use super::{Caller, Delivery, Device, Finished, Instance, Job, Leases, Needs, Reserves, Threads};
use crate::data::{Lease, Owner, Spec, Value};
use crate::error::{Cause, Error, Result, catch_panic};
use crate::graph::{CpuNode, Values};
use crate::launch::Target;
use crate::plan::Footprint;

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
        if caller == Caller::OwnThread {
            self.finished = Some(self.cpu.threads.compute(|| Progress::run(job, &mut leases.device)));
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
    /// The tasks that directly follow each task in the schedule.
    followers: Vec<Vec<usize>>,
    state: Mutex<State>,
}

struct State {
    /// A value is dropped once its last reader has it.
    values: Vec<Option<Value>>,
    readers_left: Vec<usize>,
    /// How many tasks each is still waiting for.
    unmet: Vec<usize>,
    /// The earliest task that failed. No later one starts.
    failure: Option<(usize, Cause)>,
    times: Vec<(Duration, Duration)>,
}

impl<'a> Progress<'a> {
    fn run(job: &'a Job, lease: &mut Lease) -> Result<Finished> {
        let (work, assignments) = (&job.program.work, &job.program.schedule.assignments);
        let mut followers = vec![Vec::new(); assignments.len()];
        for (task, assignment) in assignments.iter().enumerate() {
            assignment.follows().for_each(|earlier| followers[earlier].push(task));
        }
        let mut readers_left = vec![0; job.lowered.values.len()];
        let operands = work.tasks.iter().flat_map(|task| &task.inputs);
        operands.chain(work.outputs.iter().map(|output| &output.value)).for_each(|&value| readers_left[value] += 1);
        let values = (0..readers_left.len()).map(|value| job.inputs.get(value).cloned()).collect();
        let unmet = assignments.iter().map(|assignment| assignment.follows().count()).collect();
        let state =
            State { values, readers_left, unmet, failure: None, times: vec![Default::default(); assignments.len()] };

        let progress = Self { job, started: Instant::now(), followers, state: Mutex::new(state) };
        rayon::scope(|scope| {
            let roots = (0..assignments.len()).filter(|&task| assignments[task].follows().next().is_none());
            roots.for_each(|task| progress.spawn(scope, task));
        });

        let mut state = progress.state.into_inner();
        if let Some((task, cause)) = state.failure {
            return Err(Error::at(&work.tasks[task].label, cause));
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

    fn spawn<'scope>(&'scope self, scope: &Scope<'scope>, task: usize) {
        scope.spawn(move |scope| {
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
            for &follower in &self.followers[task] {
                state.unmet[follower] -= 1;
                if state.unmet[follower] == 0 {
                    self.spawn(scope, follower);
                }
            }
        });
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
