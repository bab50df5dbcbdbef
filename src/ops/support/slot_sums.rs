//! Summing terms that arrive for many slots in any order, with the bits that [`Reduce::Sum`] gives each slot's own.

use std::hint::select_unpredictable;

use bytemuck::zeroed_vec;

use super::fold::Reduce;
use crate::abi;
use crate::data::Arithmetic;

/// It spares sorting the terms by slot. `W` is a type that sums accumulate in.
pub(crate) struct SlotSums<W> {
    /// The sum of each slot's latest group of terms.
    latest: Vec<W>,
    /// How many terms that has. They are kept apart, so that more slots fit in the cache.
    counts: Vec<u8>,
    /// The sums of the groups before those, with their slots.
    full: Vec<(u32, W)>,
}

impl<W: Arithmetic> SlotSums<W> {
    pub fn new(slots: usize) -> Self {
        Self { latest: zeroed_vec(slots), counts: vec![0; slots], full: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, terms: impl Iterator<Item = (u32, W)>) {
        let counts = &mut self.counts[..];
        let latest = &mut self.latest[..counts.len()];
        for (slot, term) in terms {
            let (sum, count) = (&mut latest[slot as usize], &mut counts[slot as usize]);
            if u32::from(*count) == abi::FOLD_WIDTH {
                self.full.push((slot, *sum));
                *count = 0;
            }
            *sum = select_unpredictable(*count == 0, term, sum.plus(term));
            *count += 1;
        }
    }

    /// Each slot's sum, or `None` if it had no terms.
    pub fn finish(mut self) -> impl Iterator<Item = Option<W>> {
        self.full.sort_by_key(|&(slot, _)| slot);
        let mut groups = Vec::new();
        for of_slot in self.full.chunk_by(|a, b| a.0 == b.0) {
            let sum = &mut self.latest[of_slot[0].0 as usize];
            groups.clear();
            groups.extend(of_slot.iter().map(|&(_, group)| group).chain([*sum]));
            *sum = Reduce::Sum.fold_as(&groups, |group| group);
        }
        self.latest.into_iter().zip(self.counts).map(|(sum, count)| (count > 0).then_some(sum))
    }
}
