//! Sharing an op's work among the executor's threads, or doing it in place.
//!
//! A tiny job runs on its caller's thread. Any rayon call there would start rayon's global pool, which is the
//! application's to configure, so ops reach rayon only through this file.

use rayon::iter::plumbing::{Folder, Producer, ProducerCallback, UnindexedConsumer};
use rayon::prelude::*;

use crate::graph::may_share_work;

/// Below this many entries, handing work to another thread costs more than it saves.
pub(crate) const GRAIN: usize = 1 << 14;

pub(crate) fn thread_count() -> usize {
    if may_share_work() { rayon::current_num_threads() } else { 1 }
}

pub(crate) fn sort_unstable<T: Ord + Send>(items: &mut [T]) {
    if may_share_work() { items.par_sort_unstable() } else { items.sort_unstable() }
}

pub(crate) trait InGrains: IndexedParallelIterator {
    /// Gives no thread fewer than `least` items. It follows any `zip` or `enumerate`.
    fn in_grains(self, least: usize) -> Grains<Self> {
        Grains { items: self, least }
    }
}

impl<I: IndexedParallelIterator> InGrains for I {}

pub(crate) struct Grains<I> {
    items: I,
    least: usize,
}

impl<I: IndexedParallelIterator> ParallelIterator for Grains<I> {
    type Item = I::Item;

    fn drive_unindexed<C: UnindexedConsumer<I::Item>>(self, consumer: C) -> C::Result {
        if may_share_work() {
            self.items.with_min_len(self.least).drive(consumer)
        } else {
            self.items.with_producer(InPlace(consumer.into_folder()))
        }
    }

    fn opt_len(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

struct InPlace<F>(F);

impl<T, F: Folder<T>> ProducerCallback<T> for InPlace<F> {
    type Output = F::Result;

    fn callback<P: Producer<Item = T>>(self, producer: P) -> F::Result {
        producer.fold_with(self.0).complete()
    }
}
