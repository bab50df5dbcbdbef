//! Runs that wait for long runs to end. They leave the queue meanwhile, where they would hold up all behind them.

use std::collections::BTreeMap;

use super::{Request, Ticket, Waiting};

/// Why a run is set aside.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    /// It does not fit beside the long runs.
    Memory,
    /// It has loops, and the long runs are too many for one of its size to join them.
    Crowd,
}

struct Entry<W> {
    ticket: Ticket,
    waiting: Waiting<W>,
    /// How many long runs had ended when this run was set aside.
    long_runs_ended: u64,
}

/// For each obstacle, the runs by their tickets' numbers.
pub(super) struct SetAside<W>([BTreeMap<u64, Entry<W>>; 2]);

impl<W> SetAside<W> {
    pub fn new() -> Self {
        Self(Default::default())
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(BTreeMap::len).sum()
    }

    pub fn insert(&mut self, obstacle: Obstacle, ticket: Ticket, waiting: Waiting<W>, long_runs_ended: u64) {
        self.0[obstacle as usize].insert(ticket.number, Entry { ticket, waiting, long_runs_ended });
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<Waiting<W>> {
        self.0.iter_mut().find_map(|runs| runs.remove(&ticket.number)).map(|entry| entry.waiting)
    }

    /// Takes out the runs that `is_chosen`.
    pub fn extract(&mut self, is_chosen: impl Fn(&W) -> bool) -> Vec<Waiting<W>> {
        let chosen =
            Vec::from_iter(self.entries().filter(|entry| is_chosen(&entry.waiting.run)).map(|entry| entry.ticket));
        chosen.into_iter().filter_map(|ticket| self.remove(ticket)).collect()
    }

    /// The first run that `may_return`, which is also told how many long runs had ended when it was set aside.
    pub fn find(&self, may_return: impl Fn(Ticket, &Request, u64) -> bool) -> Option<Ticket> {
        let mut entries = self.entries();
        entries
            .find(|entry| may_return(entry.ticket, &entry.waiting.request, entry.long_runs_ended))
            .map(|entry| entry.ticket)
    }

    /// The run that has waited longest for memory, if it came before this ticket.
    pub fn short_of_memory_before(&self, ticket: Option<Ticket>) -> Option<&Request> {
        let (&number, first) = self.0[Obstacle::Memory as usize].first_key_value()?;
        ticket.is_none_or(|ticket| number < ticket.number).then_some(&first.waiting.request)
    }

    fn entries(&self) -> impl Iterator<Item = &Entry<W>> {
        self.0.iter().flat_map(BTreeMap::values)
    }
}
