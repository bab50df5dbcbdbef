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

/// Read-locked while anything is being freed, and write-locked for good when the process exits.
static EXIT: RwLock<()> = RwLock::new(());

/// The driver shuts down as the process exits, and no thread may be freeing its memory then. Exit handlers run in the
/// reverse of the order in which they were added, so this one runs before the driver's.
fn stop_at_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn stop() {
        std::mem::forget(EXIT.write());
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| _ = atexit(stop));
}

#[derive(Default)]
pub(super) struct Graveyard {
    state: Mutex<State>,
    arrived: Condvar,
    /// Held while draining, so that a second caller returns only once the memory is really free.
    sweeping: Mutex<()>,
}

#[derive(Default)]
struct State {
    buried: VecDeque<Box<dyn Send>>,
    has_sweeper: bool,
}

impl Graveyard {
    /// Has `garbage` dropped on another thread.
    pub fn bury(self: &Arc<Self>, garbage: impl Send + 'static) {
        let mut state = self.state.lock();
        state.buried.push_back(Box::new(garbage));
        self.arrived.notify_one();
        if !state.has_sweeper {
            stop_at_exit();
            let graveyard = self.clone();
            // If no thread starts, the garbage waits for the next `push` or `drain`.
            let sweeper = std::thread::Builder::new().name("sparsedag".into()).spawn(move || graveyard.keep_sweeping());
            state.has_sweeper = sweeper.is_ok();
        }
    }

    /// Blocks until everything that was pushed has been dropped.
    pub fn sweep(&self) {
        let _sweeping = self.sweeping.lock();
        for garbage in std::iter::from_fn(|| self.state.lock().buried.pop_front()) {
            let _before_exit = EXIT.read();
            contain(|| drop(garbage));
        }
    }

    fn keep_sweeping(&self) {
        loop {
            self.sweep();
            let mut state = self.state.lock();
            self.arrived.wait_while_for(&mut state, |state| state.buried.is_empty(), LINGER);
            if state.buried.is_empty() {
                state.has_sweeper = false;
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
    fn garbage_is_freed_on_another_thread_and_a_sweep_waits_for_it() {
        let (graveyard, (reporter, freed_on)) = (Arc::new(Graveyard::default()), channel());
        graveyard.bury(Reporter(reporter.clone()));
        assert_ne!(freed_on.recv().unwrap(), thread::current().id());

        (0..100).for_each(|_| graveyard.bury(Reporter(reporter.clone())));
        graveyard.sweep();
        assert_eq!(freed_on.try_iter().count(), 100);
    }
}
