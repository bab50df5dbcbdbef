//! Every plan's instances, and which idle one goes first when room is needed.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::backend::Instance;
use crate::data::Lease;
use crate::plan::Footprint;

/// An instance, and the memory that it has or is about to allocate.
pub(in crate::executor) struct SizedInstance {
    pub instance: Box<dyn Instance>,
    pub footprint: Footprint,
    pub(super) workspace: Lease,
    /// The driver's own memory for the instance's graph or streams.
    pub(super) overhead: Lease,
}

impl SizedInstance {
    /// Unwraps the instance, which releases its leases.
    pub fn into_instance(self) -> Box<dyn Instance> {
        self.instance
    }
}

#[derive(Default)]
struct PlanInstances {
    /// The idle instances, oldest first, each with the time at which it became idle.
    idle: VecDeque<(u64, SizedInstance)>,
    busy: usize,
    /// A footprint that fits every run since the plan last had to give up memory.
    largest: Footprint,
    generation: u64,
}

#[derive(Default)]
pub(super) struct Instances {
    plans: FxHashMap<u64, PlanInstances>,
    /// A snapshot of the idle instances as (idle since, plan), oldest last. Only eviction refills it and skips its
    /// stale entries, so that maintaining it adds nothing to other runs' time under the lock.
    eviction_order: Vec<(u64, u64)>,
    idle: usize,
    /// The number of runs that have ended, used as a logical clock.
    pub clock: u64,
    pub busy: usize,
    /// The total workspace bytes of the idle instances.
    pub idle_bytes: usize,
}

impl Instances {
    pub fn len(&self) -> usize {
        self.busy + self.idle
    }

    pub fn busy_with(&self, plan: u64) -> usize {
        self.plans.get(&plan).map_or(0, |instances| instances.busy)
    }

    /// Starts a run. Returns the plan's most recently used idle instance, if any, and a footprint that fits all its
    /// recent runs. If each workspace grew only for the runs that it served, memory would creep up for hours.
    pub fn check_out(
        &mut self,
        plan: u64,
        footprint: Footprint,
        generation: u64,
    ) -> (Option<SizedInstance>, Footprint) {
        let instances = self.plans.entry(plan).or_default();
        instances.busy += 1;
        instances.largest =
            if generation > instances.generation { footprint } else { instances.largest.max(footprint) };
        instances.generation = instances.generation.max(generation);
        let (idle, largest) = (instances.idle.pop_back(), instances.largest);
        self.busy += 1;
        (idle.map(|idle| self.take_idle(idle)), largest)
    }

    /// Evicts a plan's idle instances, oldest first, until it meets one that is no larger than recent runs need.
    pub fn evict_oversized(&mut self, plan: u64) -> Vec<Box<dyn Instance>> {
        let instances = self.plans.get_mut(&plan).expect("a run of it is starting");
        let oversized =
            instances.idle.iter().take_while(|(_, idle)| idle.footprint.bytes() > instances.largest.bytes()).count();
        let evicted = Vec::from_iter(instances.idle.drain(..oversized));
        evicted.into_iter().map(|idle| self.take_idle(idle).instance).collect()
    }

    /// Ends a run, whose instance comes back unless it is no longer fit for use.
    pub fn check_in(&mut self, plan: u64, instance: Option<SizedInstance>) {
        let instances = self.plans.get_mut(&plan).expect("a plan outlasts its runs");
        instances.busy -= 1;
        self.busy -= 1;
        self.clock += 1;
        if let Some(instance) = instance {
            self.idle += 1;
            self.idle_bytes += instance.workspace.bytes();
            instances.idle.push_back((self.clock, instance));
        } else {
            // The device may have refused a workspace of this size, so do not ask for it again.
            instances.largest = Footprint::default();
        }
    }

    /// Evicts the instance that has been idle longest. A plan that is still in use keeps its workspace size unless
    /// memory is short: many small plans displace instances all the time, and each new size would add blocks to the
    /// cache.
    pub fn evict_oldest(&mut self, is_short_of_memory: bool) -> Option<Box<dyn Instance>> {
        let plan = self.plan_idle_longest()?;
        let instances = self.plans.get_mut(&plan)?;
        if is_short_of_memory || instances.busy + instances.idle.len() == 1 {
            instances.largest = Footprint::default();
        }
        instances.idle.pop_front().map(|idle| self.take_idle(idle).instance)
    }

    /// Evicts the idle instances with a workspace of at least this many bytes.
    pub fn evict_from_size(&mut self, bytes: usize) -> Vec<Box<dyn Instance>> {
        let mut evicted = Vec::new();
        for instances in self.plans.values_mut() {
            let (large, small): (VecDeque<_>, _) =
                instances.idle.drain(..).partition(|(_, idle)| idle.workspace.bytes() >= bytes);
            instances.idle = small;
            if !large.is_empty() {
                instances.largest = Footprint::default();
            }
            evicted.extend(large);
        }
        evicted.into_iter().map(|idle| self.take_idle(idle).instance).collect()
    }

    /// Forgets a plan that nothing can run any more.
    pub fn remove_plan(&mut self, plan: u64) -> Vec<Box<dyn Instance>> {
        let idle = self.plans.remove(&plan).unwrap_or_default().idle;
        idle.into_iter().map(|idle| self.take_idle(idle).instance).collect()
    }

    fn plan_idle_longest(&mut self) -> Option<u64> {
        while self.idle > 0 {
            // Any instance that is not listed became idle after all that are.
            let Some((since, plan)) = self.eviction_order.pop() else {
                for (&plan, instances) in &self.plans {
                    self.eviction_order.extend(instances.idle.iter().map(|&(since, _)| (since, plan)));
                }
                self.eviction_order.sort_unstable_by(|a, b| b.cmp(a));
                continue;
            };
            let oldest = self.plans.get(&plan).and_then(|instances| instances.idle.front());
            if oldest.is_some_and(|oldest| oldest.0 == since) {
                return Some(plan);
            }
        }
        None
    }

    fn take_idle(&mut self, (_, instance): (u64, SizedInstance)) -> SizedInstance {
        self.idle -= 1;
        self.idle_bytes -= instance.workspace.bytes();
        instance
    }
}
