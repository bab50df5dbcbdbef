//! Lowering a plan for each run: for its inputs' sizes, and for reservations that follow its recent runs.

mod history;
mod rerun;

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use self::history::History;
pub(super) use self::rerun::RunSizing;
use crate::backend::Job;
use crate::data::{Spec, Value};
use crate::error::Result;
use crate::launch::Capacities;
use crate::plan::{Lowered, Program};

/// What limits a run's memory.
pub(super) trait MemoryBudget {
    fn device_bytes(&self) -> usize;

    /// The device budget less the results that users hold.
    fn unheld_bytes(&self) -> usize;

    /// The device bytes that this job would take.
    fn bytes_for(&self, job: &Job) -> usize;

    /// How many times the executor has been trimmed. Each trim resets every reservation.
    fn trims(&self) -> u64;
}

pub(super) struct Sizer {
    program: Arc<Program>,
    /// The latest lowering. Runs often repeat their sizes, and can then reuse it.
    latest: Mutex<Arc<Lowered>>,
    /// The history, with the count of trims when it was last read.
    history: Mutex<(u64, History)>,
}

/// A run's lowering.
pub(super) struct Fitted {
    pub lowered: Arc<Lowered>,
    /// See [`Request::generation`](super::admission::Request::generation).
    pub generation: u64,
    /// The cached lowering that this one replaced. Drop it after the launch, to keep the freeing off the critical path.
    pub replaced: Option<Arc<Lowered>>,
}

fn specs_of<'a>(inputs: impl IntoIterator<Item = &'a Value>) -> SmallVec<[Spec; 4]> {
    inputs.into_iter().map(|value| *value.spec()).collect()
}

/// Whether learned capacities would make a run take nearly all the memory that is left.
fn is_too_large(lowered: &Lowered, budget: &dyn MemoryBudget) -> bool {
    !lowered.reports.wanted.is_empty() && lowered.bytes() > budget.unheld_bytes() / 8 * 7
}

impl Sizer {
    pub fn new(program: Arc<Program>) -> Self {
        Self { latest: Mutex::new(program.at_bounds.clone()), program, history: Mutex::default() }
    }

    pub fn has_reservations(&self) -> bool {
        !self.program.at_bounds.reports.reservations.is_empty()
    }

    /// Whether `size` would take too long for an async worker: over a few hundred microseconds.
    pub fn is_slow_for<'a>(&self, inputs: impl Iterator<Item = &'a Value>, budget: &dyn MemoryBudget) -> bool {
        const MOST_INLINE_EFFORT: usize = 200;
        if self.program.lowering_effort <= MOST_INLINE_EFFORT {
            return false;
        }
        let latest = self.latest.lock().clone();
        !latest.is_for(&specs_of(inputs), &self.learned(budget).0) || is_too_large(&latest, budget)
    }

    pub fn size(&self, inputs: &[Value], budget: &dyn MemoryBudget) -> Result<Fitted> {
        let specs = specs_of(inputs);
        let (wanted, generation) = self.learned(budget);
        let latest = self.latest.lock().clone();
        let (lowered, replaced) = if latest.is_for(&specs, &wanted) {
            (latest, None)
        } else {
            let lowered = self.lower(&specs, &wanted, budget);
            let lowered = Arc::new(if lowered.is_err() && !wanted.is_empty() {
                self.lower(&specs, &[], budget)
            } else {
                lowered
            }?);
            (lowered.clone(), Some(std::mem::replace(&mut *self.latest.lock(), lowered)))
        };
        // Capacities learned from other runs must not make this one fail, so fall back to the first guesses.
        let lowered = if is_too_large(&lowered, budget) { self.lower(&specs, &[], budget)?.into() } else { lowered };
        Ok(Fitted { lowered, generation, replaced })
    }

    fn learned(&self, budget: &dyn MemoryBudget) -> (Capacities, u64) {
        if !self.has_reservations() {
            return Default::default();
        }
        let (trims, history) = &mut *self.history.lock();
        if std::mem::replace(trims, budget.trims()) != *trims {
            history.forget();
        }
        (history.capacities.clone(), history.shrinkings)
    }

    fn lower(&self, inputs: &[Spec], wanted: &[usize], budget: &dyn MemoryBudget) -> Result<Lowered> {
        let lowered = self.program.lower_in_class(inputs, wanted)?;
        // A large run gets exact sizes, so that rounding never makes it wait or fail.
        if lowered.bytes() > budget.device_bytes() / 8 { self.program.lower(inputs, wanted) } else { Ok(lowered) }
    }
}
