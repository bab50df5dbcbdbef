//! One run of a plan, as a user binds and awaits it.

mod submit;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::admission::{Arrival, Priority};
use super::compiled::Compiled;
use super::outputs::Outputs;
use super::running::Running;
use super::turn::{Claim, Turn};
use crate::backend::Delivery;
use crate::data::{Data, Host, Value};
use crate::error::{Error, Result};
use crate::graph::{Input, Output, Port};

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
    /// As [`Request::is_dispensable`](super::admission::Request::is_dispensable).
    is_dispensable: bool,
    mistake: Option<Error>,
    /// When it was accepted, if it is to be submitted later from another thread.
    arrival: Option<Arrival>,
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
            arrival: None,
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

    /// Submits the run now, to be awaited later. It goes to its end whether or not it is polled, but dropping the result
    /// cancels it. To leave a run to itself, give that to `tokio::spawn`.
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
