//! Drops instances and memory on a background thread. Freeing them waits for the device, which must not block the
//! thread that let go of them.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::{Arc, Once, RwLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::panics::contain;

/// The worker lingers this long when idle, so that a series of drops does not start a thread for each.
const LINGER: Duration = Duration::from_millis(10);

/// Read-locked by each [`delay_exit`], and write-locked for good when the process exits.
static EXIT: RwLock<()> = RwLock::new(());

/// Keeps the process from exiting while the guard lives. The driver shuts down then, and no thread that nobody waits for
/// may be using it. Exit handlers run in the reverse of the order in which they were added, so ours precedes the driver's.
pub(super) fn delay_exit() -> impl Sized {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn stop() {
        std::mem::forget(EXIT.write());
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| _ = atexit(stop));
    EXIT.read()
}

#[derive(Default)]
pub(super) struct DropQueue {
    state: Mutex<State>,
    arrived: Condvar,
    /// Held while draining, so that a second caller returns only once the memory is really free.
    draining: Mutex<()>,
}

#[derive(Default)]
struct State {
    pending: VecDeque<Box<dyn Send>>,
    has_worker: bool,
}

impl DropQueue {
    /// Has `garbage` dropped on another thread.
    pub fn push(self: &Arc<Self>, garbage: impl Send + 'static) {
        let mut state = self.state.lock();
        state.pending.push_back(Box::new(garbage));
        self.arrived.notify_one();
        if !state.has_worker {
            let drop_queue = self.clone();
            // If no thread starts, the garbage waits for the next `push` or `drain`.
            let worker = std::thread::Builder::new().name("sparsedag".into()).spawn(move || drop_queue.keep_draining());
            state.has_worker = worker.is_ok();
        }
    }

    /// Blocks until everything that was pushed has been dropped.
    pub fn drain(&self) {
        let _draining = self.draining.lock();
        for garbage in std::iter::from_fn(|| self.state.lock().pending.pop_front()) {
            let _before_exit = delay_exit();
            contain(|| drop(garbage));
        }
    }

    fn keep_draining(&self) {
        loop {
            self.drain();
            let mut state = self.state.lock();
            self.arrived.wait_while_for(&mut state, |state| state.pending.is_empty(), LINGER);
            if state.pending.is_empty() {
                state.has_worker = false;
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};
    use std::thread::{self, ThreadId};

    use super::*;

    /// Reports the thread that drops it.
    struct Reporter(Sender<ThreadId>);

    impl Drop for Reporter {
        fn drop(&mut self) {
            _ = self.0.send(thread::current().id());
        }
    }

    #[test]
    fn garbage_is_freed_on_another_thread_and_drain_waits_for_it() {
        let (drop_queue, (reporter, freed_on)) = (Arc::new(DropQueue::default()), channel());
        drop_queue.push(Reporter(reporter.clone()));
        assert_ne!(freed_on.recv().unwrap(), thread::current().id());

        (0..100).for_each(|_| drop_queue.push(Reporter(reporter.clone())));
        drop_queue.drain();
        assert_eq!(freed_on.try_iter().count(), 100);
    }
}
