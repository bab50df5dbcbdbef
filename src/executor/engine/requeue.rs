//! Runs that go back in the queue: to start again with other reservations, or to resume after a pause.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Engine, guarded};
use crate::error::Error;
use crate::executor::admission::{Grant, Waiting};
use crate::executor::flight::Flight;

impl Engine {
    /// For a run that was short of room.
    pub(super) fn run_with_more(self: &Arc<Self>, mut flight: Flight) {
        let run = &mut flight.submission;
        let sizing = run.sizing.as_mut().expect("only a run with reservations is short of room");
        match guarded(|| sizing.enlarge(&mut run.job, &**self)) {
            Ok(()) => self.run_again(flight, true),
            Err(error) => self.retire(flight, Err(error), true),
        }
    }

    /// For a run whose memory the device has refused. It fails only if it had no headroom to give up.
    pub(super) fn run_with_less(self: &Arc<Self>, mut flight: Flight, refusal: Error) {
        let run = &mut flight.submission;
        let sizing = run.sizing.as_mut().filter(|_| !run.has_paused);
        match sizing.map(|sizing| guarded(|| sizing.reduce(&mut run.job, &**self))) {
            Some(Ok(true)) => self.run_again(flight, false),
            _ => self.retire(flight, Err(refusal), false),
        }
    }

    /// Gives back what the run was granted, and queues it in its old place. Its inputs are immutable, so that is safe.
    fn run_again(self: &Arc<Self>, flight: Flight, keep_instance: bool) {
        let (run, job) = (&flight.submission, &flight.submission.job);
        let ticket = run.ticket.expect("a run with reservations has a ticket");
        let span = run.trace.child(|parent| tracing::debug_span!(parent: parent, "rerun", bytes = job.lowered.bytes()));
        let mut state = self.state.lock();
        if let Err(error) = self.check_wanted(&state, run) {
            drop((state, span));
            return self.retire(flight, Err(error), keep_instance);
        }
        let Flight { grant: Grant { sized, leases, receipt, .. }, submission: mut run, .. } = flight;
        drop(leases);
        run.request.footprint = run.job.lowered.footprint;
        run.request.needs = self.device.needs(&run.job);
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

    /// Gives back the place in flight of a run whose loops have paused, and queues it for another turn.
    pub(super) fn pause(self: &Arc<Self>, flight: Flight, pinned_to_resume: usize) {
        let span = flight.submission.trace.child(|parent| tracing::debug_span!(parent: parent, "paused"));
        let mut state = self.state.lock();
        if let Err(error) = self.check_wanted(&state, &flight.submission) {
            drop((state, span));
            return self.fail_paused(flight, error);
        }
        let Flight { grant, submission: mut run, .. } = flight;
        run.waiting = Some((span, Instant::now()));
        run.has_paused = true;
        self.counters.pauses.fetch_add(1, Relaxed);
        state.admission.pause(grant, run.request, pinned_to_resume, run);
        self.start_waiting(state);
    }

    /// Ends the paused runs whose futures have been dropped.
    pub fn withdraw_paused(self: &Arc<Self>) {
        let dropped = self.state.lock().admission.drain_paused(|run| run.job.is_cancelled());
        for Waiting { run, held, .. } in dropped {
            self.fail_paused(*Flight::new(*held.expect("it is paused"), run), Error::ShutDown);
        }
    }

    pub(super) fn fail_paused(self: &Arc<Self>, mut flight: Flight, error: Error) {
        flight.grant.sized.instance.abandon();
        self.retire(flight, Err(error), true);
    }
}
