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
    /// The latest deadline of any that has been resumed, which serves as the clock.
    pub now: u64,
    pauses: u64,
}

impl LongRuns {
    pub fn of_plan(&self, plan: u64) -> usize {
        if self.len == 0 { 0 } else { self.by_plan.get(&plan).copied().unwrap_or(0) }
    }

    /// Counts a pause of this run, and gives the deadline of its next turn, as in weighted fair queueing. A run's wait
    /// grows with the square of its turns, so a solve of some milliseconds is slowed little by endless loops.
    pub fn next_deadline(&mut self, run: &mut Receipt) -> u64 {
        const OLD_AGE: u64 = 16;
        self.pauses += 1;
        run.pauses += 1;
        // Runs of one age must not share a deadline, or a young run would have to wait for them all.
        let jitter = 64 + self.pauses % 64;
        self.now + run.pauses.min(OLD_AGE).pow(2) * jitter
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
