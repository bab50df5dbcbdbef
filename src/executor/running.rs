//! The future of a run that has been submitted.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Instant;

use futures::channel::oneshot;

use super::active_run::{PausedAt, RunSlot};
use super::admission::Ticket;
use super::engine::Engine;
use super::outputs::Outputs;
use super::turn::Place;
use crate::backend::{Caller, Interrupts, Polled};
use crate::error::{Error, Result};
use crate::plan::Program;

/// A watching future spins a few microseconds in each poll, since a trip through the runtime's queue costs as much.
const SPINS_A_POLL: u32 = 128;
/// A lone run is watched this many times longer than `spin`. Otherwise the reactor would spend a core on it anyway, and
/// then have to wake a worker that has gone into a deep sleep.
const LONE_SPINS: u32 = 40;

/// A run that has been submitted. Dropping it is the same as dropping a [`Run`](crate::Run).
#[must_use = "dropping it cancels the run"]
pub struct Running(pub(super) FutureState);

pub(super) enum FutureState {
    Refused(Error),
    /// Another thread is lowering it, and will then submit it.
    Deferred(oneshot::Receiver<Running>),
    /// It waits for its variables. The thread that frees the last of them will submit it.
    InLine(oneshot::Receiver<Running>, #[expect(dead_code, reason = "dropping it withdraws the run")] Place),
    Tracked(Tracked),
}

pub(super) struct Tracked {
    pub engine: Arc<Engine>,
    pub program: Arc<Program>,
    pub plan: u64,
    pub slot: Arc<RunSlot>,
    /// Its place in the queue, if it had to wait or may have to run again.
    pub ticket: Option<Ticket>,
    /// How to stop its loops, if it has any.
    pub loops: Option<(Interrupts, PausedAt)>,
    /// When it was submitted to a GPU. A run on the CPU wakes its future, so it is never watched.
    pub since: Option<Instant>,
    pub is_over: bool,
}

impl Tracked {
    fn is_worth_watching(&self) -> bool {
        let Some(since) = self.since else { return false };
        let (waited, spin) = (since.elapsed(), self.engine.spin);
        waited < spin || (waited < spin.saturating_mul(LONE_SPINS) && self.engine.has_lone_run())
    }

    fn is_alone(&self) -> bool {
        self.ticket.is_none() && self.engine.has_lone_run()
    }
}

impl Running {
    pub(super) fn failed(error: Error) -> Self {
        Self(FutureState::Refused(error))
    }
}

impl Future for Running {
    type Output = Result<Outputs>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let run = loop {
            match &mut self.0 {
                FutureState::Refused(error) => return Poll::Ready(Err(error.clone())),
                FutureState::Deferred(submitted) | FutureState::InLine(submitted, _) => {
                    let lost = |_| Self::failed(Error::Internal("lowering the run panicked".into()));
                    *self = std::task::ready!(Pin::new(submitted).poll(context)).unwrap_or_else(lost);
                }
                FutureState::Tracked(run) => break run,
            }
        };
        let is_watching = run.is_worth_watching();
        if let Some(active) =
            run.slot.take_if(|active, _| active.is_done_within(if is_watching { SPINS_A_POLL } else { 0 }))
        {
            run.engine.finish(active, Caller::AsyncWorker);
        }
        match run.slot.poll(context.waker(), is_watching) {
            Polled::Ready(finished) => {
                run.is_over = true;
                return Poll::Ready(finished.map(|finished| Outputs::new(run.program.clone(), finished)));
            }
            Polled::Watching => context.waker().wake_by_ref(),
            Polled::Sleeping { needs_reactor: true } => run.engine.reactor.nudge(),
            // An executor thread is copying the run's data, and will finish sooner than this task could be woken.
            Polled::Sleeping { .. } if is_watching && run.is_alone() => {
                (0..SPINS_A_POLL).for_each(|_| std::hint::spin_loop());
                context.waker().wake_by_ref();
            }
            Polled::Sleeping { needs_reactor: false } => {}
        }
        Poll::Pending
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        if self.is_over {
            return;
        }
        if self.slot.abandon() {
            self.engine.reactor.nudge();
        }
        if let Some((interrupts, paused_at)) = &self.loops {
            interrupts.is_dropped.store(true, Relaxed);
            self.engine.withdraw(|| *paused_at.lock());
        }
        if self.ticket.is_some() {
            self.engine.withdraw(|| self.ticket);
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Running");
        match &self.0 {
            FutureState::Refused(error) => shown.field("error", error),
            FutureState::Deferred(_) | FutureState::InLine(..) => &mut shown,
            FutureState::Tracked(run) => shown.field("plan", &run.plan),
        }
        .finish_non_exhaustive()
    }
}
