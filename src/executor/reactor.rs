//! The reactor is one thread that completes runs whose futures are asleep, dropped or forgotten. It also tells loops
//! when to pause, and asks the driver about faults.
//!
//! A run is *watched* while its own future busy-polls it. The reactor busy-polls the unwatched runs, since a host
//! callback would cost more than a small merge, and checks the others once a tick. It exits soon after the last run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::active_run::RunSlot;
use crate::backend::{Pool, Threads};
use crate::panics::contain;

const TICK: Duration = Duration::from_millis(1);
/// Once a run has been on the device this long, every tick asks the driver about it. Its future then stops watching.
const QUERY_AFTER: Duration = Duration::from_millis(10);
/// The thread stays for this many idle ticks, so that a series of runs does not start a thread for each.
const IDLE_TICKS: u32 = 10;
/// If no run has started or ended for this long, the runs are long ones, so the reactor naps between polls.
const EAGER: Duration = Duration::from_millis(10);
const NAP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(super) struct Reactor {
    inbox: Mutex<Inbox>,
    nudged: Condvar,
}

#[derive(Default)]
struct Inbox {
    runs: Vec<Arc<RunSlot>>,
    is_running: bool,
    is_nudged: bool,
}

impl Reactor {
    pub fn look_after(self: &Arc<Self>, run: Arc<RunSlot>, watched: bool, threads: &Threads) {
        let mut inbox = self.inbox.lock();
        inbox.runs.push(run);
        let was_running = std::mem::replace(&mut inbox.is_running, true);
        drop(inbox);
        if !was_running {
            let reactor = self.clone();
            threads.spawn(Pool::Waiting, move || reactor.run());
        } else if !watched {
            self.nudge();
        }
    }

    /// Wakes the reactor, because a run is no longer watched.
    pub fn nudge(&self) {
        self.inbox.lock().is_nudged = true;
        self.nudged.notify_one();
    }

    fn run(&self) {
        let mut runs = Vec::new();
        let (mut last_tick, mut last_progress, mut idle_ticks) = (Instant::now(), Instant::now(), 0);
        loop {
            let mut inbox = self.inbox.lock();
            let old = runs.len();
            let now = Instant::now();
            runs.append(&mut inbox.runs);
            inbox.is_nudged = false;
            idle_ticks = if runs.is_empty() { idle_ticks + 1 } else { 0 };
            if idle_ticks > IDLE_TICKS {
                inbox.is_running = false;
                return;
            }
            drop(inbox);

            let is_tick = now - last_tick >= TICK;
            let seen = runs.len();
            let mut keenest = Look::Gone;
            runs.retain(|run| {
                let look = contain(|| Self::look_at(run, is_tick)).unwrap_or(Look::Gone);
                keenest = keenest.max(look);
                look != Look::Gone
            });
            if is_tick {
                last_tick = now;
            }
            if runs.len() < seen || seen > old {
                last_progress = now;
            }

            if keenest == Look::Unwatched && now - last_progress < EAGER {
                std::thread::yield_now();
            } else {
                let pause = if keenest > Look::Watched { NAP } else { TICK };
                self.nudged.wait_while_for(&mut self.inbox.lock(), |inbox| !inbox.is_nudged, pause);
            }
        }
    }

    fn look_at(run: &RunSlot, is_tick: bool) -> Look {
        let mut look = Look::Gone;
        let taken = run.take_if(|active, watched| {
            look = Look::of(active.submission.has_paused, watched);
            if is_tick && active.started.elapsed() >= TICK {
                active.grant.sized.instance.update_permit(&active.submission.job);
            }
            let is_done = (is_tick || !watched) && active.is_done();
            is_done || (is_tick && active.started.elapsed() > QUERY_AFTER)
        });
        let Some(active) = taken else { return look };

        // The driver can be slow to answer, so ask with the run taken out of its slot, which the future may need to
        // lock.
        let has_paused = active.submission.has_paused;
        match if active.is_done() {
            Ok(true)
        } else {
            active.grant.sized.instance.check(&active.submission.job).map(|()| false)
        } {
            Ok(false) => return Look::of(has_paused, run.launch(active)),
            outcome => active.complete(outcome.map(drop)),
        }
        Look::Gone
    }
}

/// A run's state as the reactor last saw it, from least to most urgent to poll again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Look {
    Gone,
    Watched,
    /// Unwatched, and known to be long.
    Resumed,
    Unwatched,
}

impl Look {
    fn of(has_paused: bool, watched: bool) -> Self {
        match (watched, has_paused) {
            (true, _) => Self::Watched,
            (false, true) => Self::Resumed,
            (false, false) => Self::Unwatched,
        }
    }
}
