//! What a plan's recent runs needed of its reservations, and the capacities that follow from that.

use std::collections::VecDeque;

use crate::launch::{Capacities, Reservation};

const REMEMBERED_RUNS: usize = 64;

#[derive(Default)]
pub(super) struct History {
    runs: VecDeque<Vec<u64>>,
    pub capacities: Capacities,
    /// How often a capacity has fallen, after which workspaces should too.
    pub shrinkings: u64,
}

/// Room for `most`, and for more the further that the needs have been apart: an eighth at least, and at most as much again.
pub(super) fn with_headroom(least: u64, most: u64) -> u64 {
    most + (2 * (most - least)).clamp(most / 8, most)
}

/// The least and the most that these runs needed of one reservation.
fn range_of(runs: &VecDeque<Vec<u64>>, index: usize) -> (u64, u64) {
    runs.iter().fold((u64::MAX, 0), |(least, most), run| (least.min(run[index]), most.max(run[index])))
}

impl History {
    pub fn forget(&mut self) {
        *self = Self { shrinkings: self.shrinkings + 1, ..Self::default() };
    }

    /// Holds these capacities until a run succeeds, so that runs which are all cut short still warm the plan.
    pub fn raise_to(&mut self, capacities: &[usize]) {
        self.capacities.resize(capacities.len(), 0);
        self.capacities.iter_mut().zip(capacities).for_each(|(held, &raised)| *held = raised.max(*held));
    }

    /// Goes back to what the runs that succeeded needed.
    pub fn undo_raises(&mut self, reservations: &[Reservation]) {
        if self.runs.is_empty() { self.forget() } else { self.fit(reservations) }
    }

    /// The most that recent runs needed of each reservation, if any has succeeded.
    pub fn most_needed(&self) -> Option<Vec<u64>> {
        let reservations = self.runs.front()?.len();
        Some((0..reservations).map(|index| range_of(&self.runs, index).1).collect())
    }

    pub fn record(&mut self, needs: Vec<u64>, reservations: &[Reservation]) {
        self.capacities.resize(needs.len(), usize::MAX);
        self.runs.truncate(REMEMBERED_RUNS - 1);
        self.runs.push_front(needs);
        self.fit(reservations);
    }

    fn fit(&mut self, reservations: &[Reservation]) {
        for (index, capacity) in self.capacities.iter_mut().enumerate() {
            let (least, most) = range_of(&self.runs, index);
            let (wanted, held) = (with_headroom(least, most).max(reservations[index].least as u64), *capacity as u64);
            // A capacity that is near enough stays, since each new one means a new lowering and new blocks.
            if held < most.midpoint(wanted) || held > wanted + wanted / 4 {
                self.shrinkings += u64::from(held > wanted);
                *capacity = wanted as usize;
            }
        }
    }
}
