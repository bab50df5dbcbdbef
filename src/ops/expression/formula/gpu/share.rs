//! How many elements a thread of a flat kernel takes at a time.

use super::THREADS;
use crate::ops::expression::formula::order::RUNNING_TOTALS;
use crate::ops::expression::formula::{Formula, Phase, Work};

/// What a thread takes at a time: `rounds` runs of neighbouring elements, each a whole grid's worth after the last.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub run: usize,
    pub rounds: usize,
}

impl Share {
    /// Enough loads in flight to keep the memory busy, unless the copies of the arithmetic would be long.
    pub fn of(formula: &Formula, blocks_meet: bool) -> Self {
        const MOST_WEIGHT: usize = 200;
        const WIDEST_LOAD: usize = 16;
        if !formula.has_extent || formula.products().next().is_some() {
            return Self { run: 1, rounds: 1 };
        }
        let elements = formula.terms.iter().enumerate().filter(|(_, term)| term.phase == Phase::Each);
        let (mut loaded, mut widest) = (0, 1);
        for (number, term) in elements {
            let is_loaded = matches!(term.work, Work::Operand(_));
            loaded += if is_loaded { term.dtype.size() } else { 0 };
            widest = widest.max(if is_loaded || formula.results.contains(&number) { term.dtype.size() } else { 0 });
        }
        let weight = formula.weight_of_an_element().max(1);
        let run = if blocks_meet { 2 } else { (WIDEST_LOAD / widest).min(4) };
        // Blocks that meet are fewer, so each thread must have more in flight.
        let bytes_in_flight = if blocks_meet { 64 } else { 32 };
        let rounds = (bytes_in_flight / (run * loaded.max(widest))).min(MOST_WEIGHT / (run * weight));
        Self { run, rounds: rounds.clamp(1, 8) }
    }

    /// With this many, each element of a thread's run has one of the running totals.
    pub fn meeting_blocks(self) -> usize {
        RUNNING_TOTALS / (THREADS * self.run)
    }
}
