//! Sharing an op's work among the executor's threads, or doing it in place.
//!
//! A tiny job runs on its caller's thread. Any rayon call there would start rayon's global pool, which is the
//! application's to configure, so ops reach rayon only through this file.

use rayon::iter::plumbing::{Consumer, Folder, Producer, ProducerCallback, Reducer, UnindexedConsumer};
use rayon::prelude::*;

use crate::graph::may_share_work;

/// Below this many entries, handing work to another thread costs more than it saves.
pub(crate) const GRAIN: usize = 1 << 14;
/// Enough to even out work that is not spread evenly.
const PIECES_A_THREAD: usize = 16;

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
        let (len, threads) = (self.items.len(), thread_count());
        let least = if threads > 1 { self.least.max(len / (PIECES_A_THREAD * threads)).max(1) } else { usize::MAX };
        self.items.with_producer(Halving { consumer, len, least })
    }

    fn opt_len(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

/// Halves the items until a half would have fewer than `least`.
struct Halving<C> {
    consumer: C,
    len: usize,
    least: usize,
}

impl<T, C: Consumer<T>> ProducerCallback<T> for Halving<C> {
    type Output = C::Result;

    fn callback<P: Producer<Item = T>>(self, producer: P) -> C::Result {
        let Self { consumer, len, least } = self;
        if len / 2 < least {
            return producer.fold_with(consumer.into_folder()).complete();
        }
        let (producers, (left, right, reducer)) = (producer.split_at(len / 2), consumer.split_at(len / 2));
        let mut left = (Some((producers.0, left, len / 2)), None);
        let mut right = (Some((producers.1, right, len - len / 2)), None);
        let work = |(half, result): &mut (Option<(P, C, usize)>, _)| {
            *result = half.take().map(|(producer, consumer, len)| Self { consumer, len, least }.callback(producer));
        };
        join(&mut || work(&mut left), &mut || work(&mut right));
        let (Some(left), Some(right)) = (left.1, right.1) else { unreachable!("both halves have run") };
        reducer.reduce(left, right)
    }
}

/// Rayon's own splitting makes a copy of `join` for each loop and element type, which would be a third of the crate's code.
fn join(left: &mut (dyn FnMut() + Send), right: &mut (dyn FnMut() + Send)) {
    rayon::join(left, right);
}
