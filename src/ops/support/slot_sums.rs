//! Summing terms that arrive for many slots in any order, with the bits that [`Reduce::Sum`] gives each slot's own.

use std::hint::select_unpredictable;

use super::fold::Reduce;
use crate::abi;
use crate::data::Arithmetic;

/// It spares sorting the terms by slot. `W` is a type that sums accumulate in.
pub(crate) struct SlotSums<W> {
    /// Each slot's latest group of terms: their sum, and how many they are.
    latest: Vec<(W, u32)>,
    /// The sums of the groups before those, with their slots.
    full: Vec<(u32, W)>,
}

impl<W: Arithmetic> SlotSums<W> {
    pub fn new(slots: usize) -> Self {
        Self { latest: vec![(W::zeroed(), 0); slots], full: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, terms: impl Iterator<Item = (u32, W)>) {
        let latest = &mut self.latest[..];
        for (slot, term) in terms {
            let (sum, count) = &mut latest[slot as usize];
            if *count == abi::FOLD_WIDTH {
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
            let (sum, _) = &mut self.latest[of_slot[0].0 as usize];
            groups.clear();
            groups.extend(of_slot.iter().map(|&(_, group)| group).chain([*sum]));
            *sum = Reduce::Sum.fold_as(&groups, |group| group);
        }
        self.latest.into_iter().map(|(sum, count)| (count > 0).then_some(sum))
    }
}
