//! Running a routine's tasks once on the CPU, in an order that its schedule allows.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rayon::Scope;
use smallvec::{SmallVec, smallvec};

use super::commit::defer;
use super::time_slice::TimeSlice;
use crate::backend::{Caller, Commit, Interrupts, Threads, Times};
use crate::data::{Kind, Spec, Value};
use crate::error::Cause;
use crate::graph::{CpuScratch, Operation, OwningNode, Sizing, Values, on_this_thread};
use crate::launch::Reports;
use crate::panics::catch_panic;
use crate::plan::{ControlFlow, Halt, Lowered, Routine, Task, TaskKind};

/// A routine within these limits takes about as long as two thread switches, so it runs on the calling thread.
const MOST_SMALL_BYTES: usize = 128 << 10;
const MOST_SMALL_TASKS: usize = 32;
/// The limit on bytes if every op is [light](Operation::is_light).
const MOST_LIGHT_BYTES: usize = 1 << 20;
/// How long a loop may go on starting passes on the thread that submitted it.
const LONGEST_STAY: Duration = Duration::from_micros(50);

/// The routine of a program or of a body, with its lowering for this run.
#[derive(Clone, Copy)]
pub(super) struct LoweredRoutine<'a> {
    pub routine: &'a Routine,
    pub lowered: &'a Lowered,
}

impl LoweredRoutine<'_> {
    /// Whether the routine's own ops are small enough to run on the calling thread.
    pub fn is_small(&self) -> bool {
        let tasks = &self.routine.work.tasks;
        let mut operations = tasks.iter().filter_map(Task::operation);
        let bytes = || {
            let of_values = self.lowered.values.iter().map(|value| value.spec.packed_bytes()).sum::<usize>();
            // The arena of a routine with bodies holds those too.
            if self.lowered.has_bodies() { of_values } else { of_values.max(self.lowered.footprint.arena) }
        };
        let fits = |bytes| {
            bytes <= MOST_SMALL_BYTES || (bytes <= MOST_LIGHT_BYTES && operations.clone().all(Operation::is_light))
        };
        tasks.len() <= MOST_SMALL_TASKS && fits(bytes()) && operations.all(Operation::is_built_in)
    }

    /// Whether it can run on an async worker, at least for a pass of each loop.
    pub fn is_tiny(&self) -> bool {
        self.tiny_tasks().is_some_and(|tasks| tasks <= MOST_SMALL_TASKS)
    }

    fn tiny_tasks(&self) -> Option<usize> {
        let Self { routine: Routine { work, .. }, lowered } = self;
        (self.is_small() && lowered.has_predictable_time && !work.is_resumable()).then_some(())?;
        let bodies =
            lowered.bodies.iter().map(|body| LoweredRoutine { routine: &body.routine, lowered: &body.lowered });
        Some(work.tasks.len() + bodies.map(|body| body.tiny_tasks()).sum::<Option<usize>>()?)
    }

    /// Whether all that read this value, a `Csr`, would take a `Csc`. That spares them a transposition.
    fn may_be_csc(&self, value: usize) -> bool {
        let work = &self.routine.work;
        work.outputs.iter().all(|output| output.value != value)
            && work.tasks.iter().all(|task| {
                let takes_it = |port| task.operation().is_some_and(|operation| operation.takes_csc_on_cpu(port));
                task.inputs.iter().enumerate().all(|(port, &input)| input != value || takes_it(port))
            })
    }
}

/// The state that a run's program and all its bodies share.
pub(super) struct Runner<'a> {
    reports: &'a Reports,
    /// Present if the run has loops.
    pausing: Option<(Interrupts, Mutex<TimeSlice>)>,
    threads: &'a Threads,
    /// Only a timed run reads the clock, since that takes as long as a tiny op.
    timed_since: Option<Instant>,
    /// Whether the run is still on the async worker that submitted it.
    is_guest: AtomicBool,
    needs: Vec<AtomicU64>,
    /// Of the resumable op that is under way. A run's loops take turns, so there is at most one.
    scratch: Mutex<CpuScratch>,
    commits: Mutex<Vec<(usize, Commit)>>,
}

impl<'a> Runner<'a> {
    pub fn new(
        reports: &'a Reports,
        interrupts: Option<Interrupts>,
        threads: &'a Threads,
        caller: Caller,
        is_timed: bool,
    ) -> Self {
        Self {
            reports,
            timed_since: is_timed.then(Instant::now),
            pausing: interrupts.map(|interrupts| (interrupts, Mutex::new(TimeSlice::start()))),
            threads,
            is_guest: AtomicBool::new(caller == Caller::AsyncWorker),
            needs: reports.reservations.iter().map(|_| AtomicU64::new(0)).collect(),
            scratch: Mutex::default(),
            commits: Mutex::default(),
        }
    }

    /// Yields if the run has been asked to pause and has used up its time slice, or must leave an async worker.
    pub async fn pause_if_asked(&self) {
        let Some((interrupts, slice)) = &self.pausing else { return };
        let must_leave = self.is_guest.load(Relaxed) && slice.lock().started.elapsed() > LONGEST_STAY;
        if must_leave || (interrupts.wants_pause() && slice.lock().is_over()) {
            self.is_guest.store(false, Relaxed);
            let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
            std::future::poll_fn(|_| polls.next().expect("it is not polled once it is ready")).await;
            *slice.lock() = TimeSlice::start();
        }
    }

    fn elapsed(&self) -> Duration {
        self.timed_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Runs `work` in the compute pool, and counts its time there.
    fn compute(&self, work: impl FnOnce() + Send) {
        self.threads.compute(|| {
            let started = Instant::now();
            work();
            self.pausing.iter().for_each(|(_, slice)| slice.lock().in_pool += started.elapsed());
        });
    }

    /// Records the entries that a reservation must hold, and halts the run if they exceed its capacity.
    pub fn claim(&self, reservation: usize, entries: u64) -> Result<(), Halt> {
        self.needs[reservation].fetch_max(entries, Relaxed);
        let capacity = self.reports.reservations[reservation].capacity;
        if entries > capacity as u64 { Err(Halt::NoRoom) } else { Ok(()) }
    }

    pub fn into_needs_and_commits(self) -> (Vec<u64>, Vec<(usize, Commit)>) {
        (self.needs.into_iter().map(AtomicU64::into_inner).collect(), self.commits.into_inner())
    }

    /// Returns the routine's outputs. A loop is driven outside the compute pool, where it would block other runs.
    pub async fn run(
        &self,
        level: LoweredRoutine<'_>,
        inputs: impl IntoIterator<Item = Value>,
    ) -> Result<(Vec<Value>, Times), Halt> {
        let execution = Execution::new(self, level, inputs);
        let order = &level.routine.schedule.order;
        match (level.lowered.has_bodies(), level.is_small()) {
            (false, true) => on_this_thread(|| order.iter().for_each(|&task| execution.run(task))),
            (false, false) => self.compute(|| execution.run_in_pool()),
            (true, is_small) => {
                for &task in order {
                    match &level.routine.work.tasks[task].kind {
                        TaskKind::Op(_) if is_small => on_this_thread(|| execution.run(task)),
                        TaskKind::Op(_) => self.compute(|| execution.run(task)),
                        TaskKind::ControlFlow(control) => execution.run_control_flow(task, control).await,
                    }
                }
            }
        }
        execution.finish()
    }
}

struct Execution<'a> {
    runner: &'a Runner<'a>,
    level: LoweredRoutine<'a>,
    state: Mutex<State>,
}

struct State {
    /// A value is dropped once its last reader has it.
    values: SmallVec<[Option<Value>; 8]>,
    readers_left: SmallVec<[usize; 8]>,
    /// The earliest task that halted. No later one starts.
    halt: Option<(usize, Halt)>,
    times: Times,
}

/// A task's edges in the schedule.
struct Links {
    followers: Vec<usize>,
    /// How many of the task's predecessors have yet to finish.
    unmet: AtomicUsize,
}

impl<'a> Execution<'a> {
    fn new(runner: &'a Runner<'a>, level: LoweredRoutine<'a>, inputs: impl IntoIterator<Item = Value>) -> Self {
        let work = &level.routine.work;
        let mut readers_left: SmallVec<_> = smallvec![0; level.lowered.values.len()];
        let operands = work.tasks.iter().flat_map(|task| &task.inputs);
        operands.chain(work.outputs.iter().map(|output| &output.value)).for_each(|&value| readers_left[value] += 1);
        let mut inputs = inputs.into_iter();
        let values = readers_left.iter().map(|_| inputs.next()).collect();
        let tasks = vec![Default::default(); runner.timed_since.map_or(0, |_| work.tasks.len())];
        let bodies = vec![Times::default(); level.lowered.bodies.len()];
        Self {
            runner,
            level,
            state: Mutex::new(State { values, readers_left, halt: None, times: Times { tasks, bodies } }),
        }
    }

    fn run_in_pool(&self) {
        let assignments = &self.level.routine.schedule.assignments;
        let unmet = assignments.iter().map(|assignment| assignment.follows().count().into());
        let mut links = Vec::from_iter(unmet.map(|unmet| Links { followers: Vec::new(), unmet }));
        for (task, assignment) in assignments.iter().enumerate() {
            assignment.follows().for_each(|earlier| links[earlier].followers.push(task));
        }
        let roots = (0..assignments.len()).filter(|&task| assignments[task].follows().next().is_none());
        rayon::scope(|scope| roots.for_each(|task| self.spawn(scope, &links, task)));
    }

    fn finish(self) -> Result<(Vec<Value>, Times), Halt> {
        let mut state = self.state.into_inner();
        if let Some((_, halt)) = state.halt {
            return Err(halt);
        }
        let outputs = self.level.routine.work.outputs.iter();
        let outputs = outputs.map(|output| state.read(output.value).expect("every task succeeded")).collect();
        Ok((outputs, state.times))
    }

    fn spawn<'scope>(&'scope self, scope: &Scope<'scope>, links: &'scope [Links], task: usize) {
        scope.spawn(move |scope| {
            self.run(task);
            let ready = links[task].followers.iter().filter(|&&next| links[next].unmet.fetch_sub(1, AcqRel) == 1);
            ready.for_each(|&next| self.spawn(scope, links, next));
        });
    }

    fn run(&self, task: usize) {
        let start = self.runner.elapsed();
        let operation =
            self.level.routine.work.tasks[task].operation().expect("control flow goes to `run_control_flow`");
        self.complete(
            task,
            start,
            self.operands(task).map(|mut operands| self.compute(task, operation, &mut operands)),
        );
    }

    /// The future is boxed because nested bodies make it recursive.
    fn run_control_flow<'s>(&'s self, task: usize, control: &'s ControlFlow) -> BoxFuture<'s, ()> {
        Box::pin(async move {
            let start = self.runner.elapsed();
            let Some(operands) = self.operands(task) else { return self.complete(task, start, None) };
            let note = |body: usize, pass| self.state.lock().times.bodies[body].add(pass);
            let outcome =
                self.runner.run_control_flow(control, (self.level.lowered, task), operands.into_vec(), &note).await;
            self.complete(task, start, Some(outcome));
        })
    }

    /// `outcome` is `None` if the task was skipped because an earlier one halted.
    fn complete(&self, task: usize, start: Duration, outcome: Option<Result<Values, Halt>>) {
        let tasks = &self.level.routine.work.tasks;
        let mut state = self.state.lock();
        if let Some(time) = state.times.tasks.get_mut(task) {
            *time = (start, self.runner.elapsed() - start);
        }
        match outcome {
            Some(Ok(results)) => {
                for (value, result) in tasks[task].outputs.clone().zip(results) {
                    state.values[value] = (state.readers_left[value] > 0).then_some(result);
                }
            }
            Some(Err(halt)) if state.may_start(task) => state.halt = Some((task, halt)),
            _ => {}
        }
    }

    fn operands(&self, task: usize) -> Option<SmallVec<[Value; 4]>> {
        let mut state = self.state.lock();
        state.may_start(task).then_some(())?;
        self.level.routine.work.tasks[task].inputs.iter().map(|&value| state.read(value)).collect()
    }

    fn compute(&self, index: usize, operation: &dyn Operation, inputs: &mut [Value]) -> Result<Values, Halt> {
        let (task, lowered) = (&self.level.routine.work.tasks[index], self.level.lowered);
        let spec_of = |value: usize| lowered.values[value].spec;
        let input_specs: SmallVec<[Spec; 4]> = task.inputs.iter().copied().map(spec_of).collect();
        let output_specs: SmallVec<[Spec; 4]> = task.outputs.clone().map(spec_of).collect();
        if let TaskKind::Op(operation) = &task.kind
            && task.commits
            && lowered.values[task.inputs[0]].is_writable
        {
            let stand_in = Value::without_elements(*inputs[0].spec());
            let commit = defer(operation.clone(), &inputs[1..], input_specs.into_vec(), output_specs.into_vec());
            self.runner.commits.lock().push((task.inputs[0], commit));
            return Ok(smallvec![stand_in]);
        }
        if let [spec] = output_specs[..]
            && let Some(csc) = operation.csc_on_cpu(inputs, spec)
            && self.level.may_be_csc(task.outputs.start)
        {
            return Ok(smallvec![csc]);
        }
        let node = OwningNode { inputs, input_specs: &input_specs, output_specs: &output_specs };
        let results = catch_panic(|| match operation.as_resumable() {
            Some(op) => op.resume_on_cpu(node, &mut self.runner.scratch.lock()),
            None => operation.consume_on_cpu(node),
        })
        .unwrap_or_else(|text| Err(Cause::Panicked(text)));
        match (&results, operation.sizing(&input_specs)) {
            (Ok(results), Sizing::Reserved(_)) => {
                self.runner.claim(lowered.reservations_before[index], results[0].len() as u64)?
            }
            (&Err(Cause::TooLarge(entries)), Sizing::Reserved(_)) => {
                self.runner.claim(lowered.reservations_before[index], entries)?
            }
            _ => {}
        }
        // A `Csc` that stands in for a `Csr` is described as that.
        let described = |(input, spec): (&Value, &Spec)| match (input.spec().kind, spec.kind) {
            (Kind::Csc, Kind::Csr) => (input.spec().with_kind(Kind::Csr), Some(input.len())),
            _ => (*input.spec(), Some(input.len())),
        };
        let operands = inputs.iter().zip(&input_specs).map(described);
        results.map_err(|cause| Halt::Failed(task.error(cause, operands)))
    }
}

impl State {
    fn may_start(&self, task: usize) -> bool {
        self.halt.as_ref().is_none_or(|(halted, _)| task < *halted)
    }

    fn read(&mut self, value: usize) -> Option<Value> {
        self.readers_left[value] -= 1;
        if self.readers_left[value] == 0 { self.values[value].take() } else { self.values[value].clone() }
    }
}
