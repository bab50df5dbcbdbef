//! Runs that have paused at least once. They may never end, so no other run may wait behind them for long.

use rustc_hash::FxHashMap;

use super::{Limits, Priority, Receipt, Request};

/// What a plan's default limit on instances allows it, and what long runs may hold beyond the usual limits.
pub(in crate::executor) const INSTANCE_POOL_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(super) struct LongRuns {
    by_plan: FxHashMap<u64, usize>,
    pub len: usize,
    /// Those that are not in flight at the moment.
    pub paused: usize,
    /// How many have ended so far.
    pub ended: u64,
    device_bytes: usize,
    overhead: usize,
}

impl LongRuns {
    pub fn of_plan(&self, plan: u64) -> usize {
        if self.len == 0 { 0 } else { self.by_plan.get(&plan).copied().unwrap_or(0) }
    }

    pub fn add(&mut self, run: &Receipt) {
        *self.by_plan.entry(run.plan).or_default() += 1;
        self.len += 1;
        self.device_bytes += run.device_bytes;
        self.overhead += run.overhead;
    }

    pub fn remove(&mut self, run: &Receipt) {
        match self.by_plan.get_mut(&run.plan) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.by_plan.remove(&run.plan),
        }
        self.len -= 1;
        self.ended += 1;
        self.device_bytes -= run.device_bytes;
        self.overhead -= run.overhead;
    }

    /// Whether a new run with loops must wait for one of these to end. Each pause lets another run start, so a queue of
    /// long runs would otherwise all start, and take all the memory. High runs are allowed more.
    pub fn crowd_out(&self, request: &Request, limits: &Limits) -> bool {
        let are_many = self.len >= limits.in_flight || self.of_plan(request.plan) >= request.instances.most();
        let (most_bytes, most_overhead) = match request.priority {
            Priority::Normal => (INSTANCE_POOL_BYTES.min(limits.budget.device / 2), limits.overhead),
            Priority::High => (usize::MAX, limits.overhead.saturating_mul(2)),
        };
        request.has_loops && are_many && (self.device_bytes > most_bytes || self.overhead > most_overhead)
    }
}
