//! Long runs are those that have paused at least once. They may never end, so no other run may queue behind them.

use rustc_hash::FxHashMap;

use super::{Limits, Priority, Receipt, Request};

/// The memory that a plan's instances may take by default.
pub(in crate::executor) const INSTANCE_POOL_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(super) struct LongRuns {
    by_plan: FxHashMap<u64, usize>,
    pub len: usize,
    /// How many of the long runs are paused now.
    pub paused: usize,
    /// How many have ended so far.
    pub ended: u64,
    pub device_bytes: usize,
    /// How many times any has paused, which serves as the clock for deadlines.
    pauses: u64,
}

impl LongRuns {
    pub fn of_plan(&self, plan: u64) -> usize {
        if self.len == 0 { 0 } else { self.by_plan.get(&plan).copied().unwrap_or(0) }
    }

    /// Counts a pause of this run, and gives the deadline of its next turn. An old run waits for all the others to have
    /// one. A young run waits for a fraction of that, so a solve of some milliseconds is not slowed by endless loops.
    pub fn next_deadline(&mut self, run: &mut Receipt) -> u64 {
        const OLD_AGE: u64 = 64;
        self.pauses += 1;
        run.pauses += 1;
        self.pauses + self.len as u64 * run.pauses.min(OLD_AGE) / OLD_AGE
    }

    pub fn add(&mut self, run: &Receipt) {
        *self.by_plan.entry(run.plan).or_default() += 1;
        self.len += 1;
        self.device_bytes += run.device_bytes;
    }

    pub fn remove(&mut self, run: &Receipt) {
        match self.by_plan.get_mut(&run.plan) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.by_plan.remove(&run.plan),
        }
        self.len -= 1;
        self.ended += 1;
        self.device_bytes -= run.device_bytes;
    }

    /// Whether a new run with loops, which takes this many device bytes, must wait for a long run to end.
    ///
    /// Each pause lets another run start, so a queue of long runs would otherwise all start and take all the memory.
    /// The test counts each long run as if it had the new run's size, so small runs get through where large ones wait.
    pub fn crowd_out(&self, request: &Request, bytes: usize, limits: &Limits) -> bool {
        let of_plan = self.of_plan(request.plan);
        let fills_plan = of_plan >= request.instances.most() && bytes.saturating_mul(of_plan) > INSTANCE_POOL_BYTES;
        let fills_budget = self.len >= limits.in_flight && bytes.saturating_mul(self.len) > limits.budget.device / 2;
        // The driver's share comes out of the tenth of the card that the default budget leaves.
        let fills_driver = request.overhead * self.len > limits.overhead.max(limits.budget.device / 16);
        fills_driver || (request.priority == Priority::Normal && (fills_plan || fills_budget))
    }
}
