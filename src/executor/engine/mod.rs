//! Takes each run from submission to its result. Whichever thread finds a run ready for its next step takes that step,
//! unless it would block; then one of the executor's threads does.

mod closing;
mod memory;
mod requeue;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

use super::active_run::{ActiveRun, CompletionHandler, Submission, TRANSFERS};
use super::admission::{Admission, Arrival, Grant, Limits, Ticket, Waiting};
use super::neighbours;
use super::reactor::Reactor;
use super::stats::{Counters, Stats};
use super::turn::Table;
use crate::backend::{Activity, Caller, Device, Finished, Outcome, Pool, Signals, Threads};
use crate::error::{Error, Result};
use crate::panics::{catch_panic, contain};
use crate::plan::Program;

struct State {
    admission: Admission<Submission>,
    /// Why new runs are refused.
    closed: Option<Error>,
    /// Runs that have been submitted, and are waiting for variables or being lowered on another thread.
    deferred: usize,
    /// Dropping this sender stops the idle trimmer.
    idle_trimmer: Option<mpsc::Sender<()>>,
}

pub(super) struct Engine {
    pub device: Arc<dyn Device>,
    pub identity: Arc<Program>,
    pub spin: Duration,
    /// Padded, as `state` is: every run writes to both, and every poll reads the neighbouring fields.
    pub counters: CachePadded<Counters>,
    pub reactor: Arc<Reactor>,
    pub signals: Arc<Signals>,
    pub variables: Arc<Table>,
    trims: AtomicU64,
    threads: Arc<Threads>,
    limits: Limits,
    state: CachePadded<Mutex<State>>,
    emptied: Condvar,
    /// Held while idle memory is freed, so that a second caller returns only once the memory is really free.
    freeing: Mutex<()>,
}

/// Registers a plan with its engine, which keeps the plan's instances until this is dropped.
pub(super) struct Registration {
    pub engine: Arc<Engine>,
    pub plan: u64,
}

/// Counts a run that has yet to reach admission as queued, so that a shutdown waits for it.
pub(super) struct Deferral(Arc<Engine>);

impl Drop for Deferral {
    fn drop(&mut self) {
        self.0.state.lock().deferred -= 1;
        self.0.emptied.notify_all();
    }
}

/// A panic in this crate's own code must fail the run, not leave it pending.
fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(step).map_err(Error::Internal)?
}

impl Engine {
    pub fn new(
        device: Arc<dyn Device>,
        threads: Arc<Threads>,
        activity: Arc<Activity>,
        limits: Limits,
        spin: Duration,
    ) -> Arc<Self> {
        let admission = Admission::new(device.clone(), limits);
        Arc::new(Self {
            identity: Arc::new(Program::identity(device.target())),
            device,
            spin,
            counters: Counters { activity, ..Counters::default() }.into(),
            reactor: Arc::default(),
            signals: Arc::default(),
            variables: Arc::default(),
            trims: AtomicU64::new(0),
            threads,
            limits,
            state: Mutex::new(State { admission, closed: None, deferred: 0, idle_trimmer: None }).into(),
            emptied: Condvar::new(),
            freeing: Mutex::new(()),
        })
    }

    /// Starts or queues a run, and returns its ticket if it has one. A refused run is returned with the reason.
    pub fn submit(
        self: &Arc<Self>,
        mut run: Submission,
        may_wait: bool,
    ) -> Result<Option<Ticket>, Box<(Submission, Error)>> {
        let mut state = self.state.lock();
        let admitted = self.check_open(&state, &run).and_then(|()| state.admission.try_admit(&run.request));
        run.ticket = run.sizing.is_some().then(|| state.admission.ticket_for(&run.request));
        if run.request.has_loops {
            self.signal_contention(&state);
        }
        drop(state);
        match admitted {
            Ok(Some(grant)) => {
                let ticket = run.ticket;
                self.start(ActiveRun::new(grant, run), Caller::AsyncWorker);
                Ok(ticket)
            }
            Ok(None) if may_wait => {
                let queued = run.trace.child(|run| tracing::debug_span!(parent: run, "queued"));
                (run.waiting, run.job.has_waited) = (Some((queued, Instant::now())), true);
                self.enqueue(run)
            }
            Ok(None) => Err(Box::new((run, Error::Busy))),
            Err(error) => Err(Box::new((run, error))),
        }
    }

    /// Checks everything again, because `submit` released the lock to open the `queued` span.
    fn enqueue(self: &Arc<Self>, mut run: Submission) -> Result<Option<Ticket>, Box<(Submission, Error)>> {
        let mut state = self.state.lock();
        if let Err(error) = self.check_open(&state, &run) {
            return Err(Box::new((run, error)));
        }
        let ticket = *run.ticket.get_or_insert_with(|| state.admission.ticket_for(&run.request));
        state.admission.enqueue(ticket, run.request, run);
        self.start_waiting(state);
        Ok(Some(ticket))
    }

    /// Accepts a run that will reach admission later. A shutdown does not refuse one that has already arrived.
    pub fn defer(self: &Arc<Self>, arrival: &mut Option<Arrival>) -> Result<Deferral> {
        let mut state = self.state.lock();
        if arrival.is_none() {
            state.closed.clone().map_or(Ok(()), Err)?;
            *arrival = Some(state.admission.arrive());
        }
        state.deferred += 1;
        Ok(Deferral(self.clone()))
    }

    /// Has another thread lower a deferred run. `work` must leave it queued, started or ended.
    pub fn spawn_deferred(&self, deferral: Deferral, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        self.threads.spawn(Pool::Planning, move || {
            contain(|| work(&deferral.0));
            drop(deferral);
        });
    }

    /// Runs `work` on a thread of its own, which a shutdown waits for.
    pub fn spawn_background(&self, work: impl FnOnce() + Send + 'static) {
        self.threads.spawn(Pool::Waiting, work);
    }

    /// Ends an abandoned run if it is still waiting. `ticket` is called under the lock, since pausing changes it.
    pub fn withdraw(self: &Arc<Self>, ticket: impl FnOnce() -> Option<Ticket>) {
        let mut state = self.state.lock();
        let Some(Waiting { run, held, .. }) = ticket().and_then(|ticket| state.admission.withdraw(ticket)) else {
            return;
        };
        self.counters.cancelled.fetch_add(u64::from(held.is_none() && !run.is_transfer()), Relaxed);
        self.start_waiting(state);
        if let Some(grant) = held {
            self.fail_paused(*ActiveRun::new(*grant, run), Error::ShutDown);
        }
    }

    /// Releases the lock, and starts or fails every waiting run that admission can now decide.
    fn start_waiting(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let decided: SmallVec<[_; 1]> = std::iter::from_fn(|| state.admission.next()).collect();
        state.deferred += decided.iter().filter(|(run, outcome)| outcome.is_err() && run.request.has_headroom).count();
        self.signal_contention(&state);
        if state.admission.in_flight() == 0 {
            self.emptied.notify_all();
        }
        drop(state);
        for (mut submission, outcome) in decided {
            let waited = submission.waiting.take().map_or(Duration::ZERO, |(_, since)| since.elapsed());
            self.counters.queued_nanos.fetch_add(waited.as_nanos() as u64, Relaxed);
            match outcome {
                Ok(grant) => self.start(ActiveRun::new(grant, submission), Caller::AsyncWorker),
                Err(_) if submission.request.has_headroom => {
                    self.spawn_deferred(Deferral(self.clone()), |engine| engine.wait_with_less(submission))
                }
                Err(error) => self.fail_waiting(submission, error),
            }
        }
    }

    fn signal_contention(&self, state: &State) {
        let is_contended = state.admission.is_contended();
        // Loops on the CPU read it in every pass, so it is written only when it changes.
        if self.signals.is_contended.load(Relaxed) != is_contended {
            self.signals.is_contended.store(is_contended, Relaxed);
        }
    }

    fn fail_waiting(&self, submission: Submission, error: Error) {
        let counter = if submission.slot.is_abandoned() { &self.counters.cancelled } else { &self.counters.failed };
        counter.fetch_add(u64::from(!submission.is_transfer()), Relaxed);
        submission.sizing.iter().for_each(|sizing| sizing.record_failure(&error));
        contain(|| submission.slot.complete(Err(error)));
        contain(|| drop(submission));
    }

    fn start(self: &Arc<Self>, mut active: Box<ActiveRun>, caller: Caller) {
        let ActiveRun { grant, submission, .. } = &mut *active;
        let started = if caller == Caller::AsyncWorker && !grant.evicted.is_empty() {
            Ok(false)
        } else {
            let span = submission.trace.child(|run| tracing::debug_span!(parent: run, "submit"));
            span.in_scope(|| guarded(|| self.start_on_device(grant, submission, caller)))
        };
        match started {
            Ok(false) if grant.evicted.is_empty() && grant.sized.instance.only_computes(&submission.job) => {
                let (engine, is_urgent) = (self.clone(), grant.urgent);
                self.threads.spawn_compute(is_urgent, move || engine.start(active, Caller::OwnThread));
            }
            Ok(false) => self.spawn(|engine| engine.start(active, Caller::OwnThread)),
            Ok(true) if caller == Caller::OwnThread && active.is_done_within(self.spins_for(&active)) => {
                self.finish(active, caller)
            }
            Ok(true) => {
                let slot = active.submission.slot.clone();
                let watched = slot.launch(active);
                self.reactor.look_after(slot, watched, &self.threads);
            }
            Err(Error::OutOfMemory { .. })
                if active.submission.request.has_headroom && !active.submission.has_paused =>
            {
                self.spawn(|engine| engine.run_with_less(*active))
            }
            Err(error) => self.abort(active, error),
        }
    }

    /// How long the starting thread spins for the run to end. A lone run whose outputs need blocking copies would have
    /// to return to one of the executor's threads anyway, so waiting here saves a thread switch.
    fn spins_for(&self, active: &ActiveRun) -> u32 {
        const SPINS: u32 = 4096;
        if active.grant.sized.instance.finish_blocks(&active.submission.job) && self.has_lone_run() { SPINS } else { 0 }
    }

    fn start_on_device(&self, grant: &mut Grant, submission: &Submission, caller: Caller) -> Result<bool> {
        let Grant { sized, leases, evicted, .. } = grant;
        evicted.clear();
        let mut start = || sized.instance.start(&submission.job, sized.footprint, leases, caller);
        match (start(), self.device.card()) {
            // The budget counted on memory that an executor on this card may be holding only as a cache.
            (Err(Error::OutOfMemory { .. }), Some(card)) => {
                neighbours::on(card).iter().for_each(|neighbour| neighbour.trim());
                start()
            }
            (started, _) => started,
        }
    }

    /// Delivers a run that the device has finished.
    pub fn finish(self: &Arc<Self>, mut active: Box<ActiveRun>, caller: Caller) {
        let ActiveRun { grant: Grant { sized, .. }, submission, .. } = &mut *active;
        if caller == Caller::AsyncWorker && sized.instance.finish_blocks(&submission.job) {
            return self.spawn(|engine| engine.finish(active, Caller::OwnThread));
        }
        let span = submission.trace.child(|run| tracing::debug_span!(parent: run, "complete"));
        match span.in_scope(|| guarded(|| sized.instance.finish(&mut submission.job, self.clone()))) {
            Ok(Outcome::Finished(finished)) => {
                submission.sizing.iter().for_each(|sizing| sizing.record(&mut submission.job));
                self.retire(*active, Ok(finished), true);
            }
            Ok(Outcome::NoRoom) => self.spawn(|engine| engine.run_with_more(*active)),
            Ok(Outcome::Paused { pinned }) => self.pause(*active, pinned),
            // Bad data does not harm the instance, so it is reused.
            Err(error @ Error::Node { .. }) => self.retire(*active, Err(error), true),
            Err(error) => self.abort(active, error),
        }
    }

    /// Fails a run whose instance can no longer be trusted.
    fn abort(self: &Arc<Self>, active: Box<ActiveRun>, error: Error) {
        if matches!(error, Error::DeviceFault(_)) {
            self.close(&error, |_| true);
        }
        self.spawn(|engine| engine.retire(*active, Err(error), false));
    }

    fn retire(self: &Arc<Self>, active: ActiveRun, mut result: Result<Finished>, keep_instance: bool) {
        let ActiveRun { grant: Grant { sized, leases, receipt, .. }, submission, .. } = active;
        let may_have_committed = sized.instance.may_have_committed();
        // An instance that is not kept must be dropped here, which waits for the device, before the job frees its inputs.
        let sized = keep_instance.then_some(sized);
        let is_transfer = submission.is_transfer();
        let Submission { job, handler, slot, trace, sizing, mut turn, .. } = submission;
        let is_wanted = !slot.is_abandoned();
        let counter = match (&result, is_wanted) {
            _ if is_transfer => &self.counters.transfers,
            (_, false) => &self.counters.cancelled,
            (Ok(_), _) => &self.counters.succeeded,
            (Err(_), _) => &self.counters.failed,
        };
        counter.fetch_add(1, Relaxed);
        if let Err(error) = &result {
            trace.record_error(error);
            sizing.iter().for_each(|sizing| sizing.record_failure(error));
        }
        // Free the memory before admitting other runs, and return the instance before the future can submit again.
        let program = turn.is_some().then(|| job.program.clone());
        contain(|| drop((job, leases, trace)));
        if let Some((turn, program)) = turn.as_mut().zip(program) {
            turn.settle(&program, &mut result, may_have_committed);
        }
        let result = is_wanted.then_some(result);
        let mut state = self.state.lock();
        state.admission.release(receipt, sized);
        let has_waiting = self.signals.is_contended.load(Relaxed) || state.closed.is_some();
        drop(state);
        drop((handler, turn));
        contain(|| result.into_iter().for_each(|result| slot.complete(result)));
        if has_waiting {
            self.start_waiting(self.state.lock());
        }
    }

    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let engine = self.clone();
        self.threads.spawn(Pool::Step, move || work(&engine));
    }

    /// Runs `work` on a thread that may block, and returns a future of its result. Compiling is only for that result, so it
    /// is skipped if the future is dropped before its turn.
    pub fn unblock<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        pool: Pool,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (sender, receiver) = futures::channel::oneshot::channel();
        self.threads.spawn(pool, move || {
            if !(sender.is_canceled() && matches!(pool, Pool::Planning | Pool::Loading)) {
                _ = sender.send(guarded(|| Ok(work())));
            }
        });
        async { receiver.await.unwrap_or(Err(Error::ShutDown)) }
    }

    /// How many runs are in flight, and how many have ended.
    pub fn progress(&self) -> (usize, u64) {
        let admission = &self.state.lock().admission;
        (admission.in_flight(), admission.runs_ended())
    }

    pub fn has_lone_run(&self) -> bool {
        self.state.lock().admission.in_flight() == 1
    }

    pub fn stats(&self) -> Stats {
        let retained = self.device.retained();
        let State { admission, closed, deferred, .. } = &*self.state.lock();
        Stats {
            in_flight: admission.in_flight(),
            queued: admission.waiting().saturating_sub(admission.paused()) + deferred,
            paused: admission.paused(),
            instances: admission.instances(),
            generated_kernels: retained.generated_kernels,
            device_bytes: admission.ledgers.device.in_use(),
            idle_workspace_bytes: admission.idle_bytes(),
            instance_bytes: admission.ledgers.overhead.in_use() + retained.stream_bytes,
            pinned_bytes: admission.ledgers.pinned.in_use(),
            cached_device_bytes: retained.cached.device,
            cached_pinned_bytes: retained.cached.pinned,
            faulted: matches!(closed, Some(Error::DeviceFault(_))),
            ..self.counters.snapshot()
        }
    }
}

impl CompletionHandler for Registration {
    fn complete(self: Arc<Self>, active: Box<ActiveRun>, outcome: Result<()>) {
        // The task that is woken next may drop the plan, and expect its instances to be freed.
        let engine = self.engine.clone();
        drop(self);
        match outcome {
            Ok(()) => engine.finish(active, Caller::AsyncWorker),
            Err(error) => engine.abort(active, error),
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.plan == TRANSFERS {
            return;
        }
        let instances = self.engine.state.lock().admission.remove_plan(self.plan);
        self.engine.device.discard(instances);
    }
}
