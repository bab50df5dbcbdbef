//! Instances that nothing needs any more. Freeing one can wait for the device, which an async worker must not.

use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;

use crate::backend::Instance;

pub(super) struct Graveyard {
    arrivals: Sender<Box<dyn Instance>>,
    unswept: Mutex<Receiver<Box<dyn Instance>>>,
}

impl Graveyard {
    pub fn new() -> Self {
        let (arrivals, unswept) = channel();
        Self { arrivals, unswept: Mutex::new(unswept) }
    }

    pub fn bury(&self, instances: Vec<Box<dyn Instance>>) {
        instances.into_iter().for_each(|instance| self.arrivals.send(instance).expect("the receiver is here too"));
    }

    /// Blocks until all that were buried are freed, by this thread or by one that was already sweeping.
    pub fn sweep(&self) {
        self.unswept.lock().try_iter().for_each(drop);
    }
}
