//! Runs that go back in the queue: to start again with other reservations, or to resume after a pause.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Engine, guarded};
use crate::backend::Job;
use crate::error::{Error, Result};
use crate::executor::active_run::{ActiveRun, Submission};
use crate::executor::admission::Grant;
use crate::executor::sizing::{MemoryBudget, RunSizing};

impl Engine {
    /// Requeues a run that overflowed a reservation, with larger reservations.
    pub(super) fn run_with_more(self: &Arc<Self>, mut active: ActiveRun) {
        match self.resize(&mut active.submission, RunSizing::enlarge) {
            Ok(()) => self.run_again(active, true),
            Err(error) => self.retire(active, Err(error), true),
        }
    }

    /// Requeues a run without its headroom, after the device has refused its memory.
    pub(super) fn run_with_less(self: &Arc<Self>, mut active: ActiveRun) {
        match self.resize(&mut active.submission, RunSizing::reduce) {
            Ok(()) => self.run_again(active, false),
            Err(error) => self.retire(active, Err(error), false),
        }
    }

    /// Requeues a run without its headroom, after admission has refused it.
    pub(super) fn wait_with_less(self: &Arc<Self>, mut run: Submission) {
        let resized = self.resize(&mut run, RunSizing::reduce);
        let mut state = self.state.lock();
        if let Err(error) = resized.and_then(|()| self.check_wanted(&state, &run)) {
            drop(state);
            return self.fail_waiting(run, error);
        }
        state.admission.enqueue(run.ticket.expect("a run with reservations has a ticket"), run.request, run);
        self.start_waiting(state);
    }

    fn resize(
        &self,
        run: &mut Submission,
        change: fn(&mut RunSizing, &mut Job, &dyn MemoryBudget) -> Result<()>,
    ) -> Result<()> {
        let sizing = run.sizing.as_mut().expect("only a run with reservations is resized");
        guarded(|| change(sizing, &mut run.job, self))?;
        run.request.has_headroom = sizing.has_headroom(&run.job);
        run.request.footprint = run.job.lowered.footprint;
        run.request.needs = self.device.needs(&run.job);
        Ok(())
    }

    /// Releases the run's grant, and queues it under its old ticket. Inputs are immutable, so nothing needs undoing.
    fn run_again(self: &Arc<Self>, active: ActiveRun, keep_instance: bool) {
        let (run, job) = (&active.submission, &active.submission.job);
        let ticket = run.ticket.expect("a run with reservations has a ticket");
        let span = run.trace.child(|parent| tracing::debug_span!(parent: parent, "rerun", bytes = job.lowered.bytes()));
        let mut state = self.state.lock();
        if let Err(error) = self.check_wanted(&state, run) {
            drop((state, span));
            return self.retire(active, Err(error), keep_instance);
        }
        let ActiveRun { grant: Grant { sized, leases, receipt, .. }, submission: mut run, .. } = active;
        drop(leases);
        run.waiting = Some((span, Instant::now()));
        run.job.has_waited = true;
        run.has_paused = false;
        self.counters.reruns.fetch_add(1, Relaxed);
        if keep_instance {
            state.admission.release(receipt, Some(sized));
        } else {
            self.device.discard(vec![sized.into_instance()]);
            state.admission.release(receipt, None);
        }
        state.admission.enqueue(ticket, run.request, run);
        self.start_waiting(state);
    }

    /// Stops counting a paused run as in flight, and queues it to resume.
    pub(super) fn pause(self: &Arc<Self>, active: ActiveRun, pinned_to_resume: usize) {
        let span = active.submission.trace.child(|parent| tracing::debug_span!(parent: parent, "paused"));
        let mut state = self.state.lock();
        if let Err(error) = self.check_wanted(&state, &active.submission) {
            drop((state, span));
            return self.fail_paused(active, error);
        }
        let ActiveRun { grant, submission: mut run, .. } = active;
        run.waiting = Some((span, Instant::now()));
        run.has_paused = true;
        self.counters.pauses.fetch_add(1, Relaxed);
        let paused_at = run.paused_at.clone().expect("only a run with loops pauses");
        *paused_at.lock() = Some(state.admission.pause(grant, run.request, pinned_to_resume, run));
        self.start_waiting(state);
    }

    pub(super) fn fail_paused(self: &Arc<Self>, mut active: ActiveRun, error: Error) {
        active.grant.sized.instance.abandon();
        self.retire(active, Err(error), true);
    }
}
