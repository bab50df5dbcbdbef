//! The executors of this process that share a card. An executor that is short of memory frees the others' caches.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(super) trait Neighbour: Send + Sync {
    /// The device bytes that `trim` would free.
    fn spare_bytes(&self) -> usize;

    /// Frees idle instances and cached memory. It blocks.
    fn trim(&self);
}

static NEIGHBOURS: Mutex<Vec<(i32, Weak<dyn Neighbour>)>> = Mutex::new(Vec::new());

pub(super) fn join(card: i32, neighbour: Weak<dyn Neighbour>) {
    let mut neighbours = NEIGHBOURS.lock();
    neighbours.retain(|(_, neighbour)| neighbour.strong_count() > 0);
    neighbours.push((card, neighbour));
}

pub(super) fn on(card: i32) -> Vec<Arc<dyn Neighbour>> {
    NEIGHBOURS.lock().iter().filter(|(on, _)| *on == card).filter_map(|(_, neighbour)| neighbour.upgrade()).collect()
}
