//! Refusing runs after a shutdown or a fault, and waiting for those that are left.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Engine, State};
use crate::error::{Error, Result};
use crate::executor::active_run::{ActiveRun, Submission};
use crate::executor::admission::Waiting;
use crate::executor::neighbours::Neighbour;
use crate::executor::trace;

impl Engine {
    /// Whether a run may be submitted.
    pub(super) fn check_open(&self, state: &State, run: &Submission) -> Result<()> {
        match &state.closed {
            None => Ok(()),
            Some(Error::ShutDown) if run.survives_shutdown => Ok(()),
            // It was accepted before the shutdown.
            Some(_) if run.request.arrival.is_some() => self.check_wanted(state, run),
            Some(reason) => Err(reason.clone()),
        }
    }

    /// Checks that an accepted run may go back in the queue. The caller holds the lock, so a future that is being
    /// dropped has either abandoned the run already or will find it in the queue.
    pub(super) fn check_wanted(&self, state: &State, run: &Submission) -> Result<()> {
        match &state.closed {
            Some(fault @ Error::DeviceFault(_)) => Err(fault.clone()),
            _ if run.slot.is_abandoned() || self.signals.is_shut_down.load(Relaxed) => Err(Error::ShutDown),
            _ => Ok(()),
        }
    }

    /// Refuses later runs. Uploads and downloads are still accepted.
    pub fn shut_down(self: &Arc<Self>, cancels_queued: bool) {
        self.signals.is_shut_down.fetch_or(cancels_queued, Relaxed);
        self.close(&Error::ShutDown, |run| cancels_queued && !run.survives_shutdown);
    }

    /// Refuses later runs with `error`, and fails each waiting run that `is_cancelled`. A fault takes the place of an
    /// earlier shutdown.
    pub(super) fn close(self: &Arc<Self>, error: &Error, is_cancelled: impl Fn(&Submission) -> bool) {
        let mut state = self.state.lock();
        if !matches!(state.closed, Some(Error::DeviceFault(_))) {
            state.closed = Some(error.clone());
        }
        state.idle_trimmer = None;
        let cancelled = state.admission.drain(is_cancelled);
        self.start_waiting(state);
        trace::emit(|| tracing::info!(device = self.device.name(), reason = %error, "executor closed"));
        for Waiting { run, held, .. } in cancelled {
            match held {
                Some(grant) => self.fail_paused(*ActiveRun::new(*grant, run), error.clone()),
                None => self.fail_waiting(run, error.clone()),
            }
        }
    }

    /// Blocks until no run is left, then frees idle memory and joins the threads.
    pub fn wind_down(&self) {
        let has_runs = |State { admission, deferred, .. }: &mut State| {
            admission.in_flight() + admission.paused() + admission.waiting() + *deferred > 0
        };
        self.emptied.wait_while(&mut self.state.lock(), has_runs);
        self.trim();
        self.threads.join();
    }
}
