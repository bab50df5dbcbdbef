//! The generated kernels that a card has loaded, by their ops. Plans with the same arithmetic share one.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

/// How many are kept that no plan uses.
const MOST_IDLE: usize = 256;

/// All that an op's derived `Hash` would hash, which tells it from every other op without keeping it alive.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub fn of(operation: &(impl Hash + ?Sized)) -> Self {
        let mut fingerprint = Self::default();
        operation.hash(&mut fingerprint);
        fingerprint
    }
}

impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are wanted")
    }
}

/// Locked while its kernel loads, so that simultaneous misses compile once.
type Entry<K> = Arc<Mutex<Option<Arc<K>>>>;

pub(super) struct KernelCache<K>(Mutex<LruCache<Fingerprint, Entry<K>>>);

impl<K> Default for KernelCache<K> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl<K> KernelCache<K> {
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// The op's kernel, if it is loaded. It does not wait for one that is loading.
    pub fn get(&self, op: &Fingerprint) -> Option<Arc<K>> {
        self.0.lock().get(op)?.try_lock()?.clone()
    }

    /// The op's kernel, which `load` makes if there is none. A failure is not remembered.
    pub fn get_or_load<E>(&self, op: Fingerprint, load: impl FnOnce() -> Result<K, E>) -> Result<Arc<K>, E> {
        let entry = self.0.lock().get_or_insert(op, Entry::default).clone();
        let mut entry = entry.lock();
        match &*entry {
            Some(kernel) => Ok(kernel.clone()),
            None => Ok(entry.insert(Arc::new(load()?)).clone()),
        }
    }

    /// Removes the least recently used of the idle kernels, if there are too many, for the caller to unload. It takes a
    /// good part at once, since unloading pauses every loop.
    pub fn take_surplus(&self) -> Vec<K> {
        let mut entries = self.0.lock();
        if entries.len() <= MOST_IDLE {
            return Vec::new();
        }
        let is_unused = |kernel: &Arc<K>| Arc::strong_count(kernel) == 1;
        let is_idle = |entry: &Entry<K>| Arc::strong_count(entry) == 1 && entry.lock().as_ref().is_none_or(is_unused);
        let idle = Vec::from_iter(entries.iter().filter(|(_, entry)| is_idle(entry)).map(|(op, _)| op));
        let kept = if idle.len() > MOST_IDLE { MOST_IDLE - MOST_IDLE / 16 } else { idle.len() };
        let surplus = Vec::from_iter(idle[kept..].iter().map(|&op| op.clone()));
        surplus.iter().filter_map(|op| Arc::into_inner(entries.pop(op)?.lock().take()?)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_kernels_stay_within_the_bound_and_those_in_use_stay() {
        let cache = KernelCache::default();
        let load = |number: usize| cache.get_or_load(Fingerprint::of(&number), || Ok::<_, ()>(number)).unwrap();
        let (held, mut unloaded) = (load(0), Vec::new());
        for number in 1..5 * MOST_IDLE {
            load(number);
            load(1);
            unloaded.extend(cache.take_surplus());
            assert!(cache.len() <= MOST_IDLE + 1);
        }
        assert_eq!(unloaded.len() + cache.len(), 5 * MOST_IDLE);
        assert!(Arc::ptr_eq(&held, &load(0)) && !unloaded.contains(&1));
    }

    #[test]
    fn a_failed_load_is_tried_again() {
        let cache = KernelCache::default();
        assert_eq!(cache.get_or_load(Fingerprint::of("op"), || Err("no memory")), Err("no memory"));
        assert_eq!(cache.get_or_load(Fingerprint::of("op"), || Ok::<_, &str>(1)).as_deref(), Ok(&1));
        assert_eq!(cache.get_or_load(Fingerprint::of("op"), || Err("not called")).as_deref(), Ok(&1));
    }
}
