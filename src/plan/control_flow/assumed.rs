//! Finds the capacities and lengths of a loop's carried values by fixed-point iteration: the body is lowered on an
//! assumption, and lowered again on a wider one if its results do not fit.

use rustc_hash::FxHashMap;

use crate::data::{MAX_ENTRIES, Order, Spec};
use crate::launch::{DeviceValue, Reservation};
use crate::plan::Routine;

/// What a loop assumes of a carried value until its body shows otherwise.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Assumed {
    pub spec: Spec,
    /// The value's length, if the host knows it and no pass changes it.
    pub known: Option<usize>,
    is_widened: bool,
}

impl Assumed {
    fn of(start: &DeviceValue) -> Self {
        Self { spec: start.spec.with_order(Order::Unknown), known: start.len.known(), is_widened: false }
    }

    /// What to assume once a pass has given `next`.
    pub fn after(self, next: &DeviceValue, reservation: Option<usize>) -> Self {
        if self.known.is_some() && self.known != next.len.known() {
            Self { known: None, is_widened: false, ..self }
        } else if self.is_widened || next.spec.capacity <= self.spec.capacity {
            self
        } else {
            self.widened(next.spec.capacity, reservation)
        }
    }

    /// This initial assumption, widened by what an earlier lowering of the same loop found.
    fn informed_by(self, earlier: Self, reservation: Option<usize>) -> Self {
        let informed = Self { known: earlier.known.and(self.known), ..self };
        let still_holds = earlier.is_widened && earlier.known.is_some() == informed.known.is_some();
        if still_holds { informed.widened(earlier.spec.capacity, reservation) } else { informed }
    }

    /// A value of known length takes the capacity that a pass gave it. One that grows takes a reservation.
    fn widened(self, of_a_pass: usize, reservation: Option<usize>) -> Self {
        let guess = Reservation::least_for(&self.spec)
            .max(2 * self.spec.capacity)
            .min(MAX_ENTRIES / self.spec.row_len().max(1));
        let capacity = if self.known.is_some() { of_a_pass } else { reservation.unwrap_or(guess) };
        Self { spec: self.spec.with_capacity(capacity.max(self.spec.capacity)), is_widened: true, ..self }
    }
}

/// Each loop's latest assumptions, within one lowering. An inner loop is lowered again for each attempt of the loops
/// around it. Starting from its last result makes the attempts of nested loops add up, where they would multiply.
#[derive(Default)]
pub(in crate::plan) struct Assumptions(FxHashMap<*const Routine, Vec<Assumed>>);

impl Assumptions {
    /// The first assumptions for this body's loop. `reservations` has each carried value's learned capacity.
    pub(super) fn recall(
        &self,
        body: &Routine,
        starts: &[DeviceValue],
        reservations: &[Option<usize>],
    ) -> Vec<Assumed> {
        let starts = starts.iter().map(Assumed::of);
        let Some(earlier) = self.0.get(&std::ptr::from_ref(body)) else { return starts.collect() };
        starts
            .zip(earlier)
            .zip(reservations)
            .map(|((start, &earlier), &room)| start.informed_by(earlier, room))
            .collect()
    }

    pub(super) fn remember(&mut self, body: &Routine, assumed: Vec<Assumed>) {
        self.0.insert(body, assumed);
    }
}
