//! The order in which waiting runs start.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

/// The normal run that is next in line starts after at most this many high ones.
pub(super) const MOST_OVERTAKINGS: u32 = 8;

/// A run's standing against others that are waiting. Within one priority, the first to come is the first to start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The default.
    #[default]
    Normal,
    /// Starts ahead of waiting normal runs, and on a GPU takes multiprocessors ahead of running ones as blocks end.
    /// In a flood of these, every ninth start still goes to a normal run.
    High,
}

/// A run's place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::executor) struct Ticket {
    pub(super) plan: u64,
    priority: Priority,
    /// Orders one plan's runs ahead of `number`. It is zero for all but paused runs.
    pub(super) deadline: u64,
    pub(super) number: u64,
}

/// When a run came, as a count. Each is used for one ticket.
#[derive(Clone, Copy, Debug)]
pub(in crate::executor) struct Arrival(u64);

impl Ticket {
    pub(super) fn with_deadline(self, deadline: u64) -> Self {
        Self { deadline, ..self }
    }

    fn order(self) -> (u64, u64) {
        (self.deadline, self.number)
    }
}

/// One plan's waiting runs.
struct PlanQueue<W> {
    /// One queue for each priority.
    runs: [VecDeque<(Ticket, W)>; 2],
    /// Whether all the plan's instances are busy. Its runs are then passed over, so they block no other plan's.
    is_full: bool,
    /// High-priority runs that have started while this plan's first normal run was next in line.
    overtakings: u32,
}

impl<W> PlanQueue<W> {
    /// The first run of each priority, unless none can start.
    fn heads(&self) -> [Option<u64>; 2] {
        self.runs.each_ref().map(|runs| runs.front().filter(|_| !self.is_full).map(|(ticket, _)| ticket.number))
    }
}

pub(super) struct Queue<W> {
    plans: FxHashMap<u64, PlanQueue<W>>,
    /// For each priority, the first run of each plan that can start one, as a map from ticket number to plan.
    heads: [BTreeMap<u64, u64>; 2],
    issued: u64,
    len: usize,
}

impl<W> Queue<W> {
    pub fn new() -> Self {
        Self { plans: FxHashMap::default(), heads: Default::default(), issued: 0, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn arrive(&mut self) -> Arrival {
        self.issued += 1;
        Arrival(self.issued)
    }

    /// Issues a ticket for an earlier arrival, or else one that comes after all others.
    pub fn issue(&mut self, plan: u64, priority: Priority, arrival: Option<Arrival>) -> Ticket {
        let Arrival(number) = arrival.unwrap_or_else(|| self.arrive());
        Ticket { plan, priority, deadline: 0, number }
    }

    pub fn insert(&mut self, ticket @ Ticket { plan, priority, .. }: Ticket, is_full: bool, run: W) {
        self.len += 1;
        self.plans.entry(plan).or_insert_with(|| PlanQueue { runs: Default::default(), is_full, overtakings: 0 });
        self.change(plan, |queue| {
            let runs = &mut queue.runs[priority as usize];
            runs.insert(runs.partition_point(|(other, _)| other.order() < ticket.order()), (ticket, run));
        });
    }

    /// Takes a run out, if it is still here.
    pub fn remove(&mut self, ticket @ Ticket { plan, priority, .. }: Ticket) -> Option<W> {
        let (_, run) = self.change(plan, |queue| {
            let runs = &mut queue.runs[priority as usize];
            runs.remove(runs.binary_search_by_key(&ticket.order(), |(other, _)| other.order()).ok()?)
        })??;
        self.len -= 1;
        Some(run)
    }

    /// Takes out the runs that `is_chosen`.
    pub fn extract(&mut self, is_chosen: impl Fn(&W) -> bool) -> Vec<W> {
        let mut chosen = Vec::new();
        for plan in Vec::from_iter(self.plans.keys().copied()) {
            self.change(plan, |queue| {
                for runs in &mut queue.runs {
                    let (taken, kept): (VecDeque<_>, _) = runs.drain(..).partition(|(_, run)| is_chosen(run));
                    chosen.extend(taken.into_iter().map(|(_, run)| run));
                    *runs = kept;
                }
            });
        }
        self.len -= chosen.len();
        chosen
    }

    pub fn set_full(&mut self, plan: u64, is_full: bool) {
        self.change(plan, |queue| queue.is_full = is_full);
    }

    /// The run that is next by priority and arrival, among plans that have an instance to spare.
    pub fn first(&self) -> Option<(Ticket, &W)> {
        let high = self.head(Priority::High).filter(|_| !self.is_normal_overdue());
        high.or_else(|| self.head(Priority::Normal)).map(|(ticket, run)| (*ticket, run))
    }

    /// Whether a new run of this priority would have to let another start first.
    pub fn has_run_ahead_of(&self, priority: Priority) -> bool {
        self.head(Priority::High).is_some() || self.head(priority).is_some() || self.is_normal_overdue()
    }

    /// Updates the count of overtakings when a run starts, whether or not it was queued.
    pub fn note_start(&mut self, plan: u64, priority: Priority) {
        match (priority, self.head(Priority::Normal).map(|(ticket, _)| ticket.plan)) {
            (Priority::High, Some(overtaken)) => self.change(overtaken, |queue| queue.overtakings += 1),
            (Priority::High, None) => None,
            (Priority::Normal, _) => self.change(plan, |queue| queue.overtakings = 0),
        };
    }

    fn head(&self, priority: Priority) -> Option<&(Ticket, W)> {
        let (_, plan) = self.heads[priority as usize].first_key_value()?;
        self.plans[plan].runs[priority as usize].front()
    }

    fn is_normal_overdue(&self) -> bool {
        self.head(Priority::Normal).is_some_and(|(head, _)| self.plans[&head.plan].overtakings >= MOST_OVERTAKINGS)
    }

    /// Changes a plan's queue, if it has one, and keeps `heads` up to date.
    fn change<T>(&mut self, plan: u64, change: impl FnOnce(&mut PlanQueue<W>) -> T) -> Option<T> {
        let queue = self.plans.get_mut(&plan)?;
        let (old, result) = (queue.heads(), change(queue));
        for ((heads, old), new) in self.heads.iter_mut().zip(old).zip(queue.heads()) {
            if old != new {
                old.and_then(|number| heads.remove(&number));
                heads.extend(new.map(|number| (number, plan)));
            }
        }
        if queue.runs.iter().all(VecDeque::is_empty) {
            self.plans.remove(&plan);
        }
        Some(result)
    }
}
