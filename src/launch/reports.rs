//! What a run tells the host besides its lengths: how much each reservation needed, and where a body failed.

use super::{Buffer, Pointer};
use crate::data::Spec;

/// The capacity that each of a plan's reservations is to have. One that is absent gets its first guess.
pub(crate) type Capacities = Vec<usize>;

/// Room for a value whose size only the data knows.
#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    /// The node that it is for.
    pub label: String,
    pub capacity: usize,
    /// See [`least_for`](Self::least_for).
    pub least: usize,
    /// Where kernels put the most entries that they needed.
    pub need: Pointer,
}

impl Reservation {
    /// The smallest capacity that a plan learns for such a value. Small needs vary the most, and are cheap to cover.
    pub fn least_for(value: &Spec) -> usize {
        const ELEMENTS: usize = 4096;
        ELEMENTS.div_ceil(value.row_len().max(1))
    }
}

/// The report words of one lowering, shared by the program and its bodies. Every lowering of a plan visits the
/// reservations and bodies in the same order, so an index identifies each.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reports {
    pub wanted: Capacities,
    pub reservations: Vec<Reservation>,
    pub words: usize,
    /// The number of conditional nodes: one for each body, and one for each custom op beside a loop.
    pub conditionals: usize,
    next_poll: Option<Pointer>,
}

impl Reports {
    pub fn new(wanted: Capacities) -> Self {
        Self { wanted, ..Self::default() }
    }

    /// Adds a conditional node, and returns its index.
    pub fn add_conditional(&mut self) -> usize {
        self.conditionals += 1;
        self.conditionals - 1
    }

    /// The word in which all the run's loops keep the time of their next poll of the host.
    pub fn next_poll(&mut self) -> Pointer {
        let word = self.next_poll.unwrap_or_else(|| self.take_words(1));
        *self.next_poll.insert(word)
    }

    /// The wanted capacity of an upcoming reservation: the next one if `skipped` is zero.
    pub fn wanted_after(&self, skipped: usize) -> Option<usize> {
        self.wanted.get(self.reservations.len() + skipped).copied()
    }

    /// Adds a reservation, and returns the word in which kernels report the entries that it must hold.
    pub fn reserve(&mut self, label: &str, value: &Spec) -> Pointer {
        let capacity = value.capacity;
        let least = Reservation::least_for(value);
        let need = self.take_words(1);
        self.reservations.push(Reservation { label: label.into(), capacity, least, need });
        need
    }

    pub fn take_words(&mut self, count: usize) -> Pointer {
        self.words += count;
        Pointer::from(Buffer::Reports).plus((self.words - count) * size_of::<u64>())
    }
}
