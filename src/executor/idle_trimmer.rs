//! Gives a card's memory back when an executor has gone quiet.

use std::sync::Weak;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::engine::Engine;

/// Smaller workspaces are kept, since freeing them saves too little to be worth a cold start.
const LEAST_WORKSPACE_TO_FREE: usize = 1 << 20;

/// Runs until the other end of `closed` is dropped. It keeps checking after it has freed memory, because results that
/// are dropped later refill the cache.
pub(super) fn keep(engine: &Weak<Engine>, quiet_spell: Duration, closed: &Receiver<()>) {
    let between_looks = (quiet_spell / 4).max(Duration::from_millis(10));
    let (mut runs_ended, mut quiet_since) = (0, Instant::now());
    while closed.recv_timeout(between_looks) == Err(RecvTimeoutError::Timeout) {
        let Some(engine) = engine.upgrade() else { return };
        let (in_flight, ended) = engine.progress();
        if in_flight > 0 || ended != runs_ended {
            (runs_ended, quiet_since) = (ended, Instant::now());
        } else if quiet_since.elapsed() >= quiet_spell {
            engine.free_idle(LEAST_WORKSPACE_TO_FREE);
        }
    }
}
