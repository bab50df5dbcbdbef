//! What a plan's recent runs needed of its reservations, and the capacities that follow from that.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::launch::Capacities;
use crate::plan::Program;

const REMEMBERED_RUNS: usize = 64;
/// If matrices are padded to a reservation, every run pays for its whole capacity. Needs above this multiple of the
/// median are then ignored: rerunning a rare large run is cheaper than slowing all the others.
const MOST_OVER_MEDIAN: u64 = 4;

#[derive(Default)]
pub(super) struct History {
    runs: VecDeque<Vec<u64>>,
    pub capacities: Capacities,
    /// The capacities that a run grew to without succeeding, and for how many more runs they are kept.
    raised: Option<(Capacities, usize)>,
    /// How many times a capacity has shrunk. Workspaces shrink too when this changes.
    pub shrinkings: u64,
}

/// `most` plus headroom, which grows with the spread of the needs: at least an eighth of `most`, and at most `most`.
pub(super) fn with_headroom(least: u64, most: u64) -> u64 {
    most + (2 * (most - least)).clamp(most / 8, most)
}

/// For an even count, the lower of the two middle values.
fn median(needs: impl Iterator<Item = u64>) -> u64 {
    let mut needs = SmallVec::<[_; REMEMBERED_RUNS]>::from_iter(needs);
    let middle = (needs.len() - 1) / 2;
    *needs.select_nth_unstable(middle).1
}

impl History {
    pub fn forget(&mut self) {
        *self = Self { shrinkings: self.shrinkings + 1, ..Self::default() };
    }

    /// Raises the capacities before the run that needs them has succeeded, so that the plan warms up even if every such
    /// run is cancelled.
    pub fn raise_to(&mut self, capacities: &[usize]) {
        self.capacities.resize(capacities.len(), 0);
        self.capacities.iter_mut().zip(capacities).for_each(|(held, &raised)| *held = raised.max(*held));
        self.raised = Some((self.capacities.clone(), REMEMBERED_RUNS));
    }

    /// Goes back to what the runs that succeeded needed.
    pub fn undo_raises(&mut self, program: &Program) {
        self.raised = None;
        if self.runs.is_empty() { self.forget() } else { self.fit(program) }
    }

    /// The most that recent runs needed of each reservation, if any has succeeded.
    pub fn most_needed(&self) -> Option<Vec<u64>> {
        let reservations = self.runs.front()?.len();
        (0..reservations).map(|index| self.runs.iter().map(|run| run[index]).max()).collect()
    }

    /// Once a run that `has_grown` succeeds, its true needs take the place of the capacities that were guessed for it.
    pub fn record(&mut self, needs: Vec<u64>, has_grown: bool, program: &Program) {
        let raised = self.raised.take().filter(|_| !has_grown && !program.pads_to_reservations);
        self.raised = raised.and_then(|(capacities, runs_left)| Some((capacities, runs_left.checked_sub(1)?)));
        self.capacities.resize(needs.len(), usize::MAX);
        self.runs.truncate(REMEMBERED_RUNS - 1);
        self.runs.push_front(needs);
        self.fit(program);
    }

    fn fit(&mut self, program: &Program) {
        let reservations = &program.at_bounds.reports.reservations;
        for (index, capacity) in self.capacities.iter_mut().enumerate() {
            let needs = self.runs.iter().map(|run| run[index]);
            let limit = if program.pads_to_reservations {
                median(needs.clone()).max(reservations[index].least as u64) * MOST_OVER_MEDIAN
            } else {
                u64::MAX
            };
            let (least, most) = needs
                .filter(|&need| need <= limit)
                .fold((u64::MAX, 0), |(least, most), need| (least.min(need), most.max(need)));
            let raised = self.raised.as_ref().map_or(0, |(capacities, _)| capacities[index]);
            let wanted = with_headroom(least, most).max(reservations[index].least.max(raised) as u64);
            let held = *capacity as u64;
            // A capacity that is near enough stays, since each new one means a new lowering and new blocks.
            if held < most.midpoint(wanted) || held > wanted + wanted / 4 {
                self.shrinkings += u64::from(held > wanted);
                *capacity = wanted as usize;
            }
        }
    }
}
