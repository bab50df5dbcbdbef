//! Takes each run from submission to its result. Whichever thread finds a run ready for its next step takes that step,
//! unless it would block; then one of the executor's threads does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

use super::admission::{Admission, Grant, Limits, Request, Ticket};
use super::plan::Compiled;
use super::reactor::Reactor;
use super::{Backend as Kind, Shutdown, Stats};
use crate::backend::{Activity, Backend, Caller, Finished, Job, Slot, Threads, panic_message};
use crate::data::Value;
use crate::error::{Error, Memory, Result};
use crate::plan::Program;

pub(super) type RunSlot = Slot<Box<Flight>, Result<Finished>>;

/// A run that has been submitted.
pub(super) struct Submission {
    pub job: Job,
    pub plan: Arc<Compiled>,
    pub request: Request,
    pub slot: Arc<RunSlot>,
    pub span: tracing::Span,
    /// The open `queued` span, and when the wait began.
    pub waiting: Option<(tracing::Span, Instant)>,
}

/// A run that has been admitted. It owns all that the device may touch. The instance comes first, because dropping it
/// waits for the device.
pub(super) struct Flight {
    pub grant: Grant,
    pub submission: Submission,
    pub started: Instant,
}

impl Flight {
    fn new(grant: Grant, submission: Submission) -> Box<Self> {
        Box::new(Self { grant, submission, started: Instant::now() })
    }

    /// Whether the device has finished, or does so within this many of the processor's spin pauses.
    pub fn is_done_within(&self, pauses: u32) -> bool {
        let is_done = || self.grant.seat.instance.is_done();
        is_done() || (0..pauses).inspect(|_| std::hint::spin_loop()).any(|_| is_done())
    }
}

#[derive(Default)]
pub(super) struct Counters {
    pub compiled: AtomicU64,
    succeeded: AtomicU64,
    failed: AtomicU64,
    cancelled: AtomicU64,
    pub refused: AtomicU64,
    transfers: AtomicU64,
    queued_nanos: AtomicU64,
}

struct State {
    admission: Admission<Submission>,
    /// Why new runs are refused.
    closed: Option<Error>,
}

impl State {
    fn check_open(&self, run: &Submission) -> Result<()> {
        match &self.closed {
            // Results outlive a shutdown, and must still be readable.
            Some(Error::ShutDown) if run.plan.is_transfer() => Ok(()),
            closed => closed.clone().map_or(Ok(()), Err),
        }
    }
}

pub(super) struct Engine {
    pub kind: Kind,
    pub backend: Arc<dyn Backend>,
    pub identity: Arc<Program>,
    pub spin: Duration,
    pub counters: Counters,
    pub reactor: Arc<Reactor>,
    threads: Arc<Threads>,
    activity: Arc<Activity>,
    limits: Limits,
    state: Mutex<State>,
    emptied: Condvar,
}

/// A panic in this crate's own code must fail the run, not leave it pending.
fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| Err(Error::Internal(panic_message(panic))))
}

/// Makes a child span with its parent's subscriber, which the executor's own threads would not otherwise know.
fn within(parent: &tracing::Span, child: impl FnOnce() -> tracing::Span) -> tracing::Span {
    let child = parent.with_subscriber(|(_, subscriber)| tracing::dispatcher::with_default(subscriber, child));
    child.unwrap_or_else(tracing::Span::none)
}

impl Engine {
    pub fn new(
        kind: Kind,
        backend: Arc<dyn Backend>,
        threads: Arc<Threads>,
        activity: Arc<Activity>,
        limits: Limits,
        spin: Duration,
    ) -> Arc<Self> {
        let state = Mutex::new(State { admission: Admission::new(backend.clone(), limits), closed: None });
        let (identity, (counters, reactor, emptied)) =
            (Arc::new(Program::identity(backend.target())), Default::default());
        Arc::new(Self { kind, backend, identity, spin, counters, reactor, threads, activity, limits, state, emptied })
    }

    /// Starts a run, or queues it and returns its ticket. One that is refused comes back with the reason.
    pub fn submit(
        self: &Arc<Self>,
        mut run: Submission,
        may_wait: bool,
    ) -> Result<Option<Ticket>, Box<(Submission, Error)>> {
        let mut state = self.state.lock();
        match state.check_open(&run).and_then(|()| state.admission.try_admit(&run.request)) {
            Ok(Some(grant)) => {
                drop(state);
                self.start(Flight::new(grant, run), Caller::AsyncWorker);
                Ok(None)
            }
            Ok(None) if may_wait => {
                drop(state);
                run.waiting = Some((tracing::debug_span!(parent: &run.span, "queued"), Instant::now()));
                self.enqueue(run)
            }
            Ok(None) => Err(Box::new((run, Error::Busy))),
            Err(error) => Err(Box::new((run, error))),
        }
    }

    /// The lock was let go while a subscriber heard of the wait, so anything may have changed since.
    fn enqueue(self: &Arc<Self>, run: Submission) -> Result<Option<Ticket>, Box<(Submission, Error)>> {
        let mut state = self.state.lock();
        if let Err(error) = state.check_open(&run) {
            return Err(Box::new((run, error)));
        }
        let ticket = state.admission.enqueue(run.request, run);
        self.start_waiting(state);
        Ok(Some(ticket))
    }

    /// Takes a run out of the queue, if it has not started.
    pub fn withdraw(self: &Arc<Self>, plan: u64, ticket: Ticket) {
        let mut state = self.state.lock();
        let Some(withdrawn) = state.admission.withdraw(plan, ticket) else { return };
        self.counters.cancelled.fetch_add(u64::from(!withdrawn.plan.is_transfer()), Relaxed);
        self.start_waiting(state);
    }

    /// Lets go of the lock, and starts or fails every waiting run whose turn has come.
    fn start_waiting(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let decided: SmallVec<[_; 1]> = std::iter::from_fn(|| state.admission.next()).collect();
        if state.admission.in_flight == 0 {
            self.emptied.notify_all();
        }
        drop(state);
        for (mut submission, outcome) in decided {
            let waited = submission.waiting.take().map_or(Duration::ZERO, |(_, since)| since.elapsed());
            self.counters.queued_nanos.fetch_add(waited.as_nanos() as u64, Relaxed);
            match outcome {
                Ok(grant) => self.start(Flight::new(grant, submission), Caller::AsyncWorker),
                Err(error) => self.fail_waiting(submission, error),
            }
        }
    }

    fn fail_waiting(&self, submission: Submission, error: Error) {
        self.counters.failed.fetch_add(u64::from(!submission.plan.is_transfer()), Relaxed);
        submission.slot.complete(Err(error));
    }

    fn start(self: &Arc<Self>, mut flight: Box<Flight>, caller: Caller) {
        let Flight { grant: Grant { seat, leases, evicted, .. }, submission, .. } = &mut *flight;
        let started = if caller == Caller::AsyncWorker && !evicted.is_empty() {
            Ok(false)
        } else {
            evicted.clear();
            let _span = within(&submission.span, || tracing::debug_span!(parent: &submission.span, "submit")).entered();
            guarded(|| seat.instance.start(&submission.job, seat.footprint, leases, caller))
        };
        match started {
            Ok(false) => self.spawn(|engine| engine.start(flight, Caller::OwnThread)),
            Ok(true) if caller == Caller::OwnThread && seat.instance.is_done() => self.finish(flight, caller),
            Ok(true) => {
                let slot = submission.slot.clone();
                let watched = slot.launch(flight);
                self.reactor.look_after(slot, watched, &self.threads);
            }
            Err(error) => self.abort(flight, error),
        }
    }

    /// Delivers a run that the device has finished.
    pub fn finish(self: &Arc<Self>, mut flight: Box<Flight>, caller: Caller) {
        let Flight { grant, submission, .. } = &mut *flight;
        if caller == Caller::AsyncWorker && grant.seat.instance.finish_blocks() {
            return self.spawn(|engine| engine.finish(flight, Caller::OwnThread));
        }
        let span = within(&submission.span, || tracing::debug_span!(parent: &submission.span, "complete"));
        match span.in_scope(|| guarded(|| grant.seat.instance.finish(&mut submission.job, self.clone()))) {
            // Bad data leaves the instance as good as new.
            result @ (Ok(_) | Err(Error::Node { .. })) => self.retire(*flight, result, true),
            Err(error) => self.abort(flight, error),
        }
    }

    /// Fails a run whose instance can no longer be trusted.
    pub fn abort(self: &Arc<Self>, flight: Box<Flight>, error: Error) {
        if matches!(error, Error::DeviceFault(_)) {
            self.close(error.clone(), Shutdown::Cancel);
        }
        self.spawn(|engine| engine.retire(*flight, Err(error), false));
    }

    fn retire(
        self: &Arc<Self>,
        Flight { grant, submission, .. }: Flight,
        result: Result<Finished>,
        keep_instance: bool,
    ) {
        let Grant { seat, leases, receipt, .. } = grant;
        let seat = keep_instance.then_some(seat);
        let Submission { job, plan, slot, span, .. } = submission;
        let is_wanted = !slot.is_abandoned();
        let counter = match (&result, is_wanted) {
            _ if plan.is_transfer() => &self.counters.transfers,
            (_, false) => &self.counters.cancelled,
            (Ok(_), _) => &self.counters.succeeded,
            (Err(_), _) => &self.counters.failed,
        };
        counter.fetch_add(1, Relaxed);
        if let Err(error) = &result {
            span.record("error", tracing::field::display(error));
        }
        // Memory goes back before admission looks again, and the instance before the future wakes and runs again.
        let result = is_wanted.then_some(result);
        drop((job, leases, span));
        let mut state = self.state.lock();
        state.admission.release(receipt, seat);
        let has_waiting = state.admission.queued > 0 || state.closed.is_some();
        drop(state);
        drop(plan);
        result.into_iter().for_each(|result| slot.complete(result));
        if has_waiting {
            self.start_waiting(self.state.lock());
        }
    }

    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let engine = self.clone();
        self.threads.spawn(move || work(&engine));
    }

    /// Starts `work` where it may block.
    pub fn unblock<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (sender, receiver) = futures::channel::oneshot::channel();
        self.threads.spawn(move || _ = sender.send(guarded(|| Ok(work()))));
        async { receiver.await.unwrap_or(Err(Error::ShutDown)) }
    }

    /// The engine whose device a value is on, unless it is on the host.
    pub fn owner_of(value: &Value) -> Option<Arc<Self>> {
        value.resident()?.owner.clone().downcast().ok()
    }

    /// Refuses later runs with `error`. A fault takes the place of an earlier shutdown.
    pub fn close(&self, error: Error, queued: Shutdown) {
        let mut state = self.state.lock();
        if !matches!(state.closed, Some(Error::DeviceFault(_))) {
            state.closed = Some(error.clone());
        }
        let cancelled = if queued == Shutdown::Cancel { state.admission.drain() } else { Vec::new() };
        drop(state);
        tracing::info!(device = self.backend.name(), reason = %error, "executor closed");
        cancelled.into_iter().for_each(|submission| self.fail_waiting(submission, error.clone()));
    }

    /// Blocks until no run is left, then frees idle memory and joins the threads.
    pub fn wind_down(&self) {
        self.emptied.wait_while(&mut self.state.lock(), |state| state.admission.in_flight + state.admission.queued > 0);
        self.trim();
        self.threads.join();
    }

    pub fn trim(&self) {
        let idle = self.state.lock().admission.evict_idle();
        drop(idle);
        self.backend.trim();
    }

    pub fn remove_plan(&self, plan: u64) {
        let instances = self.state.lock().admission.remove_plan(plan);
        drop(instances);
    }

    pub fn in_flight(&self) -> usize {
        self.state.lock().admission.in_flight
    }

    pub fn check_budget(&self, needed: usize) -> Result<()> {
        let available = self.limits.budget.device;
        if needed > available { Err(Error::OutOfMemory { memory: Memory::Device, needed, available }) } else { Ok(()) }
    }

    pub fn stats(&self) -> Stats {
        let (cached, counters, activity) = (self.backend.cached(), &self.counters, &self.activity);
        let State { admission, closed } = &*self.state.lock();
        Stats {
            runs_succeeded: counters.succeeded.load(Relaxed),
            runs_failed: counters.failed.load(Relaxed),
            runs_cancelled: counters.cancelled.load(Relaxed),
            runs_refused: counters.refused.load(Relaxed),
            transfers: counters.transfers.load(Relaxed),
            time_queued: Duration::from_nanos(counters.queued_nanos.load(Relaxed)),
            plans_compiled: counters.compiled.load(Relaxed),
            graph_launches: activity.graph_launches.load(Relaxed),
            kernel_launches: activity.kernel_launches.load(Relaxed),
            instantiations: activity.instantiations.load(Relaxed),
            in_flight: admission.in_flight,
            queued: admission.queued,
            instances: admission.instances(),
            cached_plans: 0,
            device_bytes: admission.device.in_use(),
            idle_workspace_bytes: admission.idle_bytes,
            pinned_bytes: admission.pinned.in_use(),
            cached_device_bytes: cached.device,
            cached_pinned_bytes: cached.pinned,
            faulted: matches!(closed, Some(Error::DeviceFault(_))),
        }
    }
}
