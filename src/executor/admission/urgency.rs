//! Decides which runs get a high-priority stream. A GPU gives such streams every multiprocessor while they have work,
//! so an unbroken flood of high-priority runs would starve a normal one that has already started.

use super::queue::Priority;

/// A normal run in flight gives way to at most this many high ones without a gap.
pub(super) const MOST_URGENT_IN_A_ROW: usize = 64;

#[derive(Default)]
pub(super) struct Urgency {
    /// The runs in flight of each priority.
    in_flight: [usize; 2],
    /// High runs that have started since normal ones last had the device.
    in_a_row: usize,
}

impl Urgency {
    /// Counts a run that is starting, and returns whether it gets a high-priority stream.
    pub fn start(&mut self, priority: Priority) -> bool {
        if self.in_flight.contains(&0) {
            self.in_a_row = 0;
        }
        self.in_flight[priority as usize] += 1;
        self.in_a_row += usize::from(priority == Priority::High);
        priority == Priority::High && self.in_a_row <= MOST_URGENT_IN_A_ROW
    }

    pub fn end(&mut self, priority: Priority) {
        self.in_flight[priority as usize] -= 1;
        if priority == Priority::Normal {
            self.in_a_row = 0;
        }
    }
}
