//! One run of a plan, from binding its inputs to submitting it.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Instant;

use futures::channel::oneshot;
use smallvec::SmallVec;

use super::active_run::Submission;
use super::admission::{Priority, Request};
use super::compiled::Compiled;
use super::engine::Deferral;
use super::outputs::Outputs;
use super::running::{FutureState, Running, Tracked};
use super::sizing::{Fitted, RunSizing};
use super::trace::Trace;
use super::turn::{Claim, Turn};
use crate::backend::{CompletionSlot, Delivery, Interrupts, Job};
use crate::data::{Data, Host, Value};
use crate::error::{Cause, Error, Result};
use crate::graph::{Input, Output, Port};
use crate::plan::Lowered;

/// A run of a [`Plan`](crate::Plan): bind its inputs, then await it.
///
/// It is submitted when first polled, and waits its turn if the executor is at a limit. It borrows nothing, and never
/// blocks the thread that polls it, though on the CPU that thread does a tiny job itself. A mistake in binding is
/// reported when it is awaited.
///
/// # Cancel safety
/// Dropping it is always safe and never waits for the device. A run that is still queued is withdrawn. One that has
/// started goes on to its end, or in a loop to the end of a pass. The executor holds its memory until then, and its outputs
/// are discarded. It then has made all its [updates](crate::Graph::update), or none.
#[must_use = "a run does nothing until it is awaited or submitted"]
pub struct Run {
    pub(super) plan: Arc<Compiled>,
    inputs: SmallVec<[Option<Value>; 4]>,
    /// The variables that are bound. Their inputs have values only while the run has its `turn`.
    claims: Vec<Claim>,
    turn: Option<Turn>,
    delivery: Delivery,
    priority: Priority,
    timed: bool,
    /// Whether it reads results back, as a transfer does.
    survives_shutdown: bool,
    /// As [`Request::is_dispensable`].
    is_dispensable: bool,
    mistake: Option<Error>,
    /// Whether it was accepted earlier, and is now being submitted from another thread.
    is_deferred: bool,
    running: Option<Running>,
}

impl Run {
    pub(super) fn new(plan: Arc<Compiled>) -> Self {
        let inputs = plan.program.work.inputs.iter().map(|input| input.constant.clone()).collect();
        Self {
            survives_shutdown: plan.is_transfer(),
            plan,
            inputs,
            claims: Vec::new(),
            turn: None,
            delivery: Delivery::Device,
            priority: Priority::Normal,
            timed: false,
            is_dispensable: false,
            mistake: None,
            is_deferred: false,
            running: None,
        }
    }

    /// Gives an input its data, which may be on the host or on this executor's device. Nothing is copied yet, and
    /// binding the input again replaces it.
    pub fn bind<D: Data>(self, input: Input<D>, data: &D) -> Self {
        self.with_input(input.0, |run, index| run.bind_at(index, data.value().clone()))
    }

    /// Delivers the outputs to the host, which is faster than downloading them afterwards.
    /// [`Outputs::host`] then reads them.
    pub fn to_host(mut self) -> Self {
        if matches!(self.delivery, Delivery::Device) {
            self.delivery = Delivery::Host(Vec::new());
        }
        self
    }

    /// As [`to_host`](Self::to_host), and writes `output` into the vectors of `spare`, an earlier result that you have
    /// finished with. If they are too small, or a clone shares them, new ones are allocated.
    pub fn to_host_reusing<D: Data>(mut self, output: Output<D>, spare: Host<D>) -> Self {
        match self.plan.program.output_index(output.0) {
            Ok(index) => self.reuse_at(index, spare.0.into_value()),
            Err(error) => {
                self.mistake.get_or_insert(error);
                self
            }
        }
    }

    /// Sets the priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Times each node, for [`Outputs::profile`]. On a GPU the run then goes on streams, not as one graph launch.
    pub fn profiled(self) -> Self {
        Self { timed: true, ..self }
    }

    /// Submits the run now, to be awaited later. It goes to its end whether or not it is polled.
    pub fn submit(mut self) -> Running {
        self.running.take().unwrap_or_else(|| self.send_or_defer(false).unwrap_or_else(Running::failed))
    }

    /// As [`submit`](Self::submit), unless the run would have to wait or cannot start. Then it comes back whole, with
    /// [`Error::Busy`] or the other reason. To know that, it works out a large plan's launches for new input sizes on
    /// this thread, where the other ways to submit leave that to one of the executor's.
    pub fn try_submit(mut self) -> Result<Running, Refused> {
        match self.running.take().map_or_else(|| self.send_unless_busy(), Ok) {
            Ok(running) => Ok(running),
            Err(error) => Err(Refused(Box::new((self, error)))),
        }
    }

    /// Calls `bind` with the index of this input, or notes that the plan lacks it.
    pub(super) fn with_input(mut self, input: Port, bind: impl FnOnce(Self, usize) -> Self) -> Self {
        match self.plan.program.input_index(input) {
            Ok(index) => bind(self, index),
            Err(error) => {
                self.mistake.get_or_insert(error);
                self
            }
        }
    }

    pub(super) fn bind_at(mut self, index: usize, value: Value) -> Self {
        self.claims.retain(|claim| !claim.inputs.contains(&index));
        self.inputs[index] = Some(value);
        self
    }

    /// Binds consecutive inputs.
    pub(super) fn bind_from(self, first: usize, values: impl IntoIterator<Item = Value>) -> Self {
        (first..).zip(values).fold(self, |run, (index, value)| run.bind_at(index, value))
    }

    pub(super) fn despite_shutdown(self) -> Self {
        Self { survives_shutdown: true, ..self }
    }

    pub(super) fn dispensable(self) -> Self {
        Self { is_dispensable: true, ..self }
    }

    pub(super) fn claim(mut self, claim: Claim) -> Self {
        self.claims.retain(|earlier| earlier.inputs != claim.inputs);
        self.claims.push(claim);
        self
    }

    pub(super) fn reuse_at(self, index: usize, spare: Value) -> Self {
        let mut run = self.to_host();
        if let Delivery::Host(spares) = &mut run.delivery {
            spares.push((index, spare));
        }
        run
    }

    /// Submits the run, which may queue. If lowering would take long, another thread lowers and submits it.
    fn send_or_defer(&mut self, watched: bool) -> Result<Running> {
        if !self.has_variables().inspect_err(|_| self.count_refusal())? {
            return self.wait_for_variables();
        }
        if !self.plan.sizer.is_slow_for(self.inputs.iter().flatten(), &**self.plan.engine()) {
            return self.send(true, watched);
        }
        let (sender, receiver) = oneshot::channel();
        let (mut run, deferral) = self.defer()?;
        self.plan.engine().spawn_deferred(deferral, move |engine| {
            if sender.is_canceled() {
                engine.counters.cancelled.fetch_add(1, Relaxed);
            } else {
                _ = sender.send(run.send(true, false).unwrap_or_else(Running::failed));
            }
        });
        Ok(Running(FutureState::Deferred(receiver)))
    }

    fn send_unless_busy(&mut self) -> Result<Running> {
        let is_ready = self.has_variables().and_then(|is_ready| is_ready.then_some(()).ok_or(Error::Busy));
        is_ready.inspect_err(|_| self.count_refusal()).and_then(|()| self.send(false, false))
    }

    /// Has the run accepted, and moves it out for another thread to submit.
    fn defer(&mut self) -> Result<(Self, Deferral)> {
        let mut run = std::mem::replace(self, Self::new(self.plan.clone()));
        let deferral = self.plan.engine().defer(run.is_deferred).inspect_err(|_| self.count_refusal())?;
        run.is_deferred = true;
        Ok((run, deferral))
    }

    /// Whether the run has the values of all its variables. It takes them if they are free.
    fn has_variables(&mut self) -> Result<bool> {
        let (program, table) = (&self.plan.program, &self.plan.engine().variables);
        if self.turn.is_some() || (self.claims.is_empty() && program.updates.is_empty()) {
            return Ok(true);
        }
        self.mistake.clone().map_or_else(|| table.check(&self.claims, program), Err)?;
        table.try_enter(&self.claims).map_or(Ok(false), |turn| self.begin(turn).map(|()| true))
    }

    fn begin(&mut self, mut turn: Turn) -> Result<()> {
        turn.lend(&self.plan.program)?.into_iter().for_each(|(input, value)| self.inputs[input] = Some(value));
        self.turn = Some(turn);
        Ok(())
    }

    fn wait_for_variables(&mut self) -> Result<Running> {
        let (sender, receiver) = oneshot::channel();
        let (mut run, deferral) = self.defer()?;
        let engine = self.plan.engine().clone();
        engine.counters.variable_waits.fetch_add(1, Relaxed);
        let span = Trace::new(|| tracing::debug_span!("await_variables", plan = self.plan.id()));
        let since = Instant::now();
        let place = self.plan.engine().variables.enter(run.claims.clone(), move |turn| {
            engine.counters.variable_nanos.fetch_add(since.elapsed().as_nanos() as u64, Relaxed);
            drop(span);
            match turn.filter(|_| !sender.is_canceled()) {
                Some(turn) => {
                    let begun = run.begin(turn).inspect_err(|_| run.count_refusal());
                    _ = sender.send(begun.and_then(|()| run.send_or_defer(false)).unwrap_or_else(Running::failed));
                }
                None => _ = engine.counters.cancelled.fetch_add(1, Relaxed),
            }
            drop((run, deferral));
        });
        Ok(Running(FutureState::InLine(receiver, place)))
    }

    fn count_refusal(&self) {
        self.plan.engine().counters.refused.fetch_add(u64::from(!self.plan.is_transfer()), Relaxed);
    }

    /// Lets go of the variables' values. A handle that outlived the turn would make the next update copy its variable.
    fn forget_variables(&mut self) {
        self.claims.iter().for_each(|claim| self.inputs[claim.inputs.clone()].fill(None));
    }

    fn send(&mut self, may_wait: bool, watched: bool) -> Result<Running> {
        let sent = self.submission(watched).and_then(|(submission, _replaced)| {
            let engine = self.plan.engine().clone();
            let slot = submission.slot.clone();
            let loops = submission.job.interrupts.clone().zip(submission.paused_at.clone());
            let ticket = engine.submit(submission, may_wait).map_err(|refused| {
                let (submission, error) = *refused;
                self.delivery = submission.job.delivery;
                error
            })?;
            let program = self.plan.program.clone();
            let plan = self.plan.id();
            let since = Instant::now();
            Ok(Running(FutureState::Tracked(Tracked {
                engine,
                program,
                plan,
                slot,
                ticket,
                loops,
                since,
                is_over: false,
            })))
        });
        match &sent {
            Ok(_) => self.inputs.fill(None),
            Err(_) => {
                self.count_refusal();
                self.forget_variables();
                self.turn = None;
            }
        }
        sent
    }

    fn submission(&mut self, watched: bool) -> Result<(Submission, Option<Arc<Lowered>>)> {
        let (plan, device) = (&self.plan, &self.plan.engine().device);
        self.mistake.clone().map_or(Ok(()), Err)?;
        let mut inputs = SmallVec::new();
        for (value, input) in self.inputs.iter().zip(&plan.program.work.inputs) {
            inputs.push(value.clone().ok_or_else(|| Error::at(&input.name, Cause::Unbound))?);
        }
        let Fitted { lowered, generation, replaced } = plan.lower(&inputs)?;

        let trace = Trace::new(|| {
            tracing::debug_span!(
                "run",
                plan = plan.id(),
                device = device.name(),
                entries = ?Vec::from_iter(inputs.iter().map(crate::data::Value::len)),
                error = tracing::field::Empty,
            )
        });
        let delivery = std::mem::replace(&mut self.delivery, Delivery::Device);
        let (program, timed) = (plan.program.clone(), self.timed);
        let has_loops = program.work.has_loops;
        let interrupts =
            has_loops.then(|| Interrupts { is_dropped: Arc::default(), signals: plan.engine().signals.clone() });
        let job = Job {
            program,
            lowered,
            inputs,
            delivery,
            urgent: false,
            timed,
            has_waited: self.is_deferred,
            interrupts,
            reserved_needs: Vec::new(),
        };
        let request = Request {
            plan: plan.id(),
            instances: plan.instances,
            priority: self.priority,
            has_loops,
            has_headroom: !job.lowered.reports.wanted.is_empty(),
            is_dispensable: self.is_dispensable,
            footprint: job.lowered.footprint,
            needs: device.needs(&job),
            overhead: device.instance_bytes(&job),
            generation,
        };
        let handler = plan.registration.clone();
        let slot = Arc::new(CompletionSlot::new(watched));
        let submission = Submission {
            job,
            request,
            handler,
            slot,
            trace,
            waiting: None,
            sizing: plan.sizer.has_reservations().then(|| RunSizing::new(plan.sizer.clone())),
            ticket: None,
            survives_shutdown: self.survives_shutdown,
            was_deferred: self.is_deferred,
            has_paused: false,
            paused_at: has_loops.then(Arc::default),
            turn: self.turn.take(),
        };
        self.forget_variables();
        Ok((submission, replaced))
    }
}

impl Future for Run {
    type Output = Result<Outputs>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if self.running.is_none() {
            self.running = Some(self.send_or_defer(true)?);
            // The CPU backend may have finished the run inline. Yield, so that a loop of such runs starves no other
            // task.
            if self.plan.engine().device.card().is_none() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        Pin::new(self.running.as_mut().expect("it was just submitted")).poll(context)
    }
}

/// A run that [`Run::try_submit`] did not submit, with its inputs still bound.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.error())]
pub struct Refused(Box<(Run, Error)>);

impl Refused {
    /// Why it was refused.
    pub fn error(&self) -> &Error {
        &self.0.1
    }

    /// The run, to try again or to await.
    pub fn into_run(self) -> Run {
        self.0.0
    }
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.0.1
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("plan", &self.plan.id()).field("inputs", &self.inputs).finish_non_exhaustive()
    }
}
