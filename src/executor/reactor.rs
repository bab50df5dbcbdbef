//! The one thread that lands runs whose futures are asleep, dropped or forgotten, and that asks the driver about faults.
//!
//! It looks at unwatched runs without pause, since a host callback would cost more than a small merge. It looks at the
//! rest once a tick, and ends soon after the last has landed, so an idle executor uses no CPU at all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::engine::RunSlot;
use crate::backend::{Caller, Threads};

const TICK: Duration = Duration::from_millis(1);
/// A run that has been flying this long is asked after at every tick. Asking ends its future's watch.
const QUERY_AFTER: Duration = Duration::from_millis(10);
/// Staying this many idle ticks spares a stream of runs the cost of waking a thread for each.
const IDLE_TICKS: u32 = 10;
/// After this long with no landing the runs are long ones, and a nap between looks is a small part of their time.
const EAGER: Duration = Duration::from_millis(10);
const NAP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(super) struct Reactor {
    inbox: Mutex<Inbox>,
    nudged: Condvar,
}

#[derive(Default)]
struct Inbox {
    slots: Vec<Arc<RunSlot>>,
    is_running: bool,
    is_nudged: bool,
}

impl Reactor {
    pub fn look_after(self: &Arc<Self>, slot: Arc<RunSlot>, watched: bool, threads: &Threads) {
        let mut inbox = self.inbox.lock();
        inbox.slots.push(slot);
        let was_running = std::mem::replace(&mut inbox.is_running, true);
        drop(inbox);
        if !was_running {
            let reactor = self.clone();
            threads.spawn(move || reactor.run());
        } else if !watched {
            self.nudge();
        }
    }

    /// A run has stopped being watched.
    pub fn nudge(&self) {
        self.inbox.lock().is_nudged = true;
        self.nudged.notify_one();
    }

    fn run(&self) {
        let mut slots = Vec::new();
        let (mut last_tick, mut last_progress, mut idle_ticks) = (Instant::now(), Instant::now(), 0);
        loop {
            let mut inbox = self.inbox.lock();
            let (old, now) = (slots.len(), Instant::now());
            slots.append(&mut inbox.slots);
            inbox.is_nudged = false;
            idle_ticks = if slots.is_empty() { idle_ticks + 1 } else { 0 };
            if idle_ticks > IDLE_TICKS {
                inbox.is_running = false;
                return;
            }
            drop(inbox);

            let is_tick = now - last_tick >= TICK;
            let (seen, mut any_unwatched) = (slots.len(), false);
            slots.retain(|slot| {
                let look = Self::look_at(slot, is_tick);
                any_unwatched |= look == Look::Unwatched;
                look != Look::Gone
            });
            if is_tick {
                last_tick = now;
            }
            if slots.len() < seen || seen > old {
                last_progress = now;
            }

            if any_unwatched && now - last_progress < EAGER {
                std::thread::yield_now();
            } else {
                let pause = if any_unwatched { NAP } else { TICK };
                self.nudged.wait_while_for(&mut self.inbox.lock(), |inbox| !inbox.is_nudged, pause);
            }
        }
    }

    fn look_at(slot: &RunSlot, is_tick: bool) -> Look {
        let mut look = Look::Gone;
        let landed = slot.land(|flight, watched| {
            look = if watched { Look::Watched } else { Look::Unwatched };
            let is_done = (is_tick || !watched) && flight.grant.seat.instance.is_done();
            is_done || (is_tick && flight.started.elapsed() > QUERY_AFTER)
        });
        let Some(flight) = landed else { return look };

        // The driver can be slow to answer, so it is asked with the flight out of the slot, whose lock a future may need.
        let (engine, instance) = (flight.submission.plan.engine.clone(), &flight.grant.seat.instance);
        match if instance.is_done() { Ok(true) } else { instance.check().map(|()| false) } {
            // Other runs are waiting on this thread, so it may no more block than an async worker.
            Ok(true) => engine.finish(flight, Caller::AsyncWorker),
            Ok(false) => return if slot.launch(flight) { Look::Watched } else { Look::Unwatched },
            Err(error) => engine.abort(flight, error),
        }
        Look::Gone
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Look {
    Watched,
    Unwatched,
    Gone,
}
