//! A run between its submission and its result.

use std::sync::Arc;
use std::time::Instant;

use super::admission::{Grant, Request, Ticket};
use super::sizing::RunSizing;
use super::trace::Trace;
use super::turn::Turn;
use crate::backend::{CompletionSlot, Finished, Job};
use crate::error::Result;

/// The plan id of uploads and downloads. Other plans are numbered from 1.
pub(super) const TRANSFERS: u64 = 0;

pub(super) type RunSlot = CompletionSlot<Box<ActiveRun>, Result<Finished>>;

/// A paused run's ticket, with which its future can withdraw it. Use it only under the engine's lock.
pub(super) type PausedAt = Arc<parking_lot::Mutex<Option<Ticket>>>;

/// Takes over a run once the device has finished it.
pub(super) trait CompletionHandler: Send + Sync {
    /// Delivers the run's result, or the error with which the device failed it. It does not block.
    fn complete(self: Arc<Self>, active: Box<ActiveRun>, outcome: Result<()>);
}

/// A run that has been submitted.
pub(super) struct Submission {
    pub job: Job,
    pub request: Request,
    /// The plan's registration, which also keeps the plan's instances alive.
    pub handler: Arc<dyn CompletionHandler>,
    pub slot: Arc<RunSlot>,
    pub trace: Trace,
    /// The open `queued` span, and when the wait began.
    pub waiting: Option<(Trace, Instant)>,
    /// Present if the plan has reservations, so that the run may have to be repeated.
    pub sizing: Option<RunSizing>,
    /// The run's place in the queue, once it has one. A rerun keeps the same place.
    pub ticket: Option<Ticket>,
    /// Results outlive a shutdown, so the runs that read them back must still go ahead.
    pub survives_shutdown: bool,
    pub has_paused: bool,
    /// Present if the plan has loops.
    pub paused_at: Option<PausedAt>,
    /// Present if the run has variables. It is declared after `job`, which must let go of their values first.
    pub turn: Option<Turn>,
}

impl Submission {
    pub fn is_transfer(&self) -> bool {
        self.request.plan == TRANSFERS
    }
}

/// An admitted run, which owns all that the device may touch. `grant` is declared first because dropping its instance
/// waits for the device, and that must happen before the inputs are freed.
pub(super) struct ActiveRun {
    pub grant: Grant,
    pub submission: Submission,
    pub started: Instant,
}

impl ActiveRun {
    pub fn new(grant: Grant, mut submission: Submission) -> Box<Self> {
        submission.job.urgent = grant.urgent;
        Box::new(Self { grant, submission, started: Instant::now() })
    }

    pub fn is_done(&self) -> bool {
        self.grant.sized.instance.is_done()
    }

    /// Whether the device has finished, or does so within this many of the processor's spin-loop hints.
    pub fn is_done_within(&self, spins: u32) -> bool {
        self.is_done() || (0..spins).inspect(|_| std::hint::spin_loop()).any(|_| self.is_done())
    }

    pub fn complete(self: Box<Self>, outcome: Result<()>) {
        self.submission.handler.clone().complete(self, outcome);
    }
}
