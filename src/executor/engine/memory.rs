//! The engine's memory as others see it: the budget that sizes runs, and what it can give back.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use super::Engine;
use crate::backend::{Job, Pool};
use crate::executor::neighbours::Neighbour;
use crate::executor::sizing::MemoryBudget;

impl Engine {
    /// Starts the idle trimmer. `keep` must return when its channel closes, as the engine is closed or dropped.
    pub fn start_idle_trimmer(&self, keep: impl FnOnce(mpsc::Receiver<()>) + Send + 'static) {
        let (sender, receiver) = mpsc::channel();
        self.state.lock().idle_trimmer = Some(sender);
        self.threads.spawn(Pool::Waiting, || keep(receiver));
    }

    /// Frees cached memory, and the idle instances with a workspace of at least this many bytes. It blocks.
    pub fn free_idle(&self, least_workspace: usize) {
        let _freeing = self.freeing.lock();
        let idle = self.state.lock().admission.evict_from_size(least_workspace);
        self.device.discard(idle);
        self.device.trim();
    }

    pub fn reset_reservations(&self) {
        self.trims.fetch_add(1, Relaxed);
    }
}

impl Neighbour for Engine {
    fn spare_bytes(&self) -> usize {
        self.device.retained().cached.device + self.state.lock().admission.idle_bytes()
    }

    fn trim(&self) {
        self.free_idle(0);
    }
}

impl MemoryBudget for Engine {
    fn device_bytes(&self) -> usize {
        self.limits.budget.device
    }

    fn unheld_bytes(&self) -> usize {
        self.state.lock().admission.unheld_bytes()
    }

    fn bytes_for(&self, job: &Job) -> usize {
        self.device.allocation_size(job.lowered.footprint.bytes()) + self.device.needs(job).device
    }

    fn trims(&self) -> u64 {
        self.trims.load(Relaxed)
    }
}
