//! Resizing a run's reservations: up after one overflowed, or down after the run's memory was refused.

use std::sync::Arc;

use super::history::with_headroom;
use super::{MemoryBudget, Sizer, specs_of};
use crate::backend::Job;
use crate::data::MAX_ENTRIES;
use crate::error::{Cause, Error, Result};
use crate::launch::{Capacities, Reservation};
use crate::plan::Lowered;

/// Guessing at the reservations that a run has not reached may multiply its memory by this much at most.
const MOST_GUESSED_GROWTH: usize = 4;
/// Guesses may always grow a run to this size, whatever the multiple.
const LEAST_LIMITED_BYTES: usize = 256 << 20;

/// What one run has learned of its own needs.
pub(in crate::executor) struct RunSizing {
    sizer: Arc<Sizer>,
    /// The capacities that the run is known to need. Empty until a reservation has overflowed.
    needed: Capacities,
    /// The smallest request of this run that has been refused.
    refused_bytes: usize,
}

/// What a run that was short of room asked of each reservation.
struct Shortage<'a> {
    reservations: &'a [Reservation],
    needs: &'a [u64],
    /// The first reservation that was too small.
    first: usize,
}

impl Shortage<'_> {
    /// The needs plus headroom. An overflow in a body restarts the loop from its first pass, so capacities then double.
    fn with_headroom(&self, has_bodies: bool) -> Vec<u64> {
        let roomy = |(reservation, &need): (&Reservation, &u64)| {
            with_headroom(if has_bodies { 0 } else { need }, need).max(reservation.least as u64)
        };
        self.reservations.iter().zip(self.needs).map(roomy).collect()
    }

    /// Scales the reservations that the run never reached by as much as the one that overflowed must grow.
    fn with_guesses(&self, mut entries: Vec<u64>) -> Vec<u64> {
        let growth = self.needs[self.first] as f64 / self.reservations[self.first].capacity.max(1) as f64;
        for index in (self.first + 1..entries.len()).filter(|&index| self.needs[index] == 0) {
            entries[index] = (self.reservations[index].capacity as f64 * growth) as u64;
        }
        entries
    }

    /// Ever smaller candidates: the needs plus 1/8, plus 1/64, and so on.
    fn with_less_headroom(&self) -> impl Iterator<Item = Vec<u64>> {
        let parts = std::iter::successors(Some(8), |parts| Some(parts * 8));
        let parts = parts.take_while(|&parts| parts <= self.needs[self.first]);
        parts.map(|parts| self.needs.iter().map(|need| need + need / parts).collect())
    }

    /// Capacities for these entry counts, none below its current value.
    fn capacities(&self, entries: &[u64]) -> Capacities {
        let capacity =
            |(&entries, held): (&u64, &Reservation)| (entries.min(MAX_ENTRIES as u64) as usize).max(held.capacity);
        entries.iter().zip(self.reservations).map(capacity).collect()
    }
}

impl RunSizing {
    pub fn new(sizer: Arc<Sizer>) -> Self {
        Self { sizer, needed: Capacities::new(), refused_bytes: usize::MAX }
    }

    /// Takes note of what a run that succeeded needed.
    pub fn record(&self, job: &mut Job) {
        let needs = std::mem::take(&mut job.reserved_needs);
        self.sizer.history.lock().1.record(needs, !self.needed.is_empty(), &self.sizer.program);
    }

    /// After a run that cannot fit, undoes the growth that it caused in the plan's reservations.
    pub fn record_failure(&self, error: &Error) {
        if matches!(error, Error::OutOfMemory { .. }) || matches!(error.cause(), Some(Cause::TooLarge(_))) {
            self.sizer.history.lock().1.undo_raises(&self.sizer.program);
        }
    }

    /// Lowers a run again after an overflow, with larger reservations and as much headroom as the budget allows.
    pub fn enlarge(&mut self, job: &mut Job, budget: &dyn MemoryBudget) -> Result<()> {
        let (outgrown, needs) = (job.lowered.clone(), job.reserved_needs.clone());
        let reservations = &outgrown.reports.reservations;
        let first = (0..needs.len()).find(|&index| needs[index] > reservations[index].capacity as u64);
        let first = first.ok_or_else(|| Error::Internal("a run was short of room that it had".into()))?;
        if needs[first] > MAX_ENTRIES as u64 {
            return Err(Error::at(&reservations[first].label, Cause::TooLarge(needs[first])));
        }
        let shortage = Shortage { reservations, needs: &needs, first };
        self.needed = shortage.capacities(&needs);
        let exact = self.lower(job, &self.needed, budget)?;
        job.lowered = exact.clone();
        let least_bytes = budget.bytes_for(job);
        // A run that needs more than was refused has to wait or fail either way.
        let limit = if least_bytes < self.refused_bytes { self.refused_bytes - 1 } else { usize::MAX };
        let free_bytes = budget.unheld_bytes().min(limit);
        let mut fits = |entries: &[u64], most_bytes: usize| {
            let lowered = self.lower(job, &shortage.capacities(entries), budget);
            lowered.map(|lowered| job.lowered = lowered).is_ok() && budget.bytes_for(job) <= most_bytes
        };

        // A run starts from the first guesses if the learned capacities barely fit. Try all the recent needs at once
        // now.
        let remembered = self.sizer.history.lock().1.most_needed().filter(|_| outgrown.reports.wanted.is_empty());
        let covers_the_needs = |most: &Vec<u64>| most.iter().zip(&needs).all(|(most, need)| most >= need);
        if remembered.filter(covers_the_needs).is_some_and(|most| fits(&most, free_bytes)) {
            return Ok(());
        }
        // Headroom may take half of what the run would leave free.
        let most_bytes = least_bytes.midpoint(free_bytes);
        let most_guessed_bytes = least_bytes.saturating_mul(MOST_GUESSED_GROWTH).max(LEAST_LIMITED_BYTES);
        let roomy = shortage.with_headroom(outgrown.has_bodies());
        let has_headroom = fits(&shortage.with_guesses(roomy.clone()), most_bytes.min(most_guessed_bytes))
            || std::iter::once(roomy).chain(shortage.with_less_headroom()).any(|entries| fits(&entries, most_bytes));
        if has_headroom {
            self.sizer.history.lock().1.raise_to(&job.lowered.reports.wanted);
        } else {
            job.lowered = exact;
        }
        Ok(())
    }

    /// Whether the run's reservations differ from what it is known to need.
    pub fn has_headroom(&self, job: &Job) -> bool {
        job.lowered.reports.wanted != self.needed
    }

    /// Takes the headroom from a run whose memory has been refused.
    pub fn reduce(&mut self, job: &mut Job, budget: &dyn MemoryBudget) -> Result<()> {
        self.refused_bytes = budget.bytes_for(job).clamp(1, self.refused_bytes);
        self.sizer.history.lock().1.undo_raises(&self.sizer.program);
        job.lowered = self.lower(job, &self.needed, budget)?;
        Ok(())
    }

    fn lower(&self, job: &Job, wanted: &[usize], budget: &dyn MemoryBudget) -> Result<Arc<Lowered>> {
        self.sizer.lower(&specs_of(&job.inputs), wanted, budget).map(Arc::new)
    }
}
