//! Who runs next. A run gets its instance, its device bytes and its pinned bytes together or not at all, and it waits
//! only for what runs in flight will give back, so nothing can deadlock. All of this is bookkeeping under one lock.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Priority;
use crate::backend::{Backend, Instance, Leases, Needs};
use crate::data::{Lease, Ledger};
use crate::error::{Error, Memory, Result};
use crate::plan::Footprint;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub in_flight: usize,
    pub budget: Needs,
}

/// What a run asks for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub plan: u64,
    /// The most instances that its plan may have.
    pub instances: usize,
    pub priority: Priority,
    pub footprint: Footprint,
    pub needs: Needs,
}

/// An instance, and the size of the workspace that it has or is about to allocate.
pub(super) struct Seat {
    pub instance: Box<dyn Instance>,
    pub footprint: Footprint,
    lease: Lease,
}

/// All that a run needs.
pub(super) struct Grant {
    pub seat: Seat,
    pub leases: Leases,
    pub receipt: Receipt,
    /// Idle instances that made room for it. Drop them outside the lock, before it starts.
    pub evicted: Vec<Box<dyn Instance>>,
}

/// What to hand back when a run ends.
pub(super) struct Receipt {
    plan: u64,
    device_bytes: usize,
}

/// A run's place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(std::cmp::Reverse<Priority>, u64);

type Lane<W> = VecDeque<(Ticket, Request, W)>;

#[derive(Default)]
struct Pool {
    /// With the time at which each became idle, the latest last.
    idle: Vec<(u64, Seat)>,
    busy: usize,
    /// What fits every run since an instance was last evicted.
    largest: Footprint,
}

pub(super) struct Admission<W> {
    backend: Arc<dyn Backend>,
    limits: Limits,
    pub device: Ledger,
    pub pinned: Ledger,
    pools: FxHashMap<u64, Pool>,
    /// Waiting runs, in one lane for each plan and priority, so that a plan with no free instance holds up no other.
    lanes: FxHashMap<(u64, Priority), Lane<W>>,
    clock: u64,
    pub in_flight: usize,
    pub queued: usize,
    /// Device bytes that users do not hold: those of runs in flight, and of idle instances.
    flying_bytes: usize,
    pub idle_bytes: usize,
}

impl<W> Admission<W> {
    pub fn new(backend: Arc<dyn Backend>, limits: Limits) -> Self {
        let (device, pinned, pools, lanes) = Default::default();
        Self {
            backend,
            limits,
            device,
            pinned,
            pools,
            lanes,
            clock: 0,
            in_flight: 0,
            queued: 0,
            flying_bytes: 0,
            idle_bytes: 0,
        }
    }

    /// Admits a new run, unless it must wait for resources or for those that came before it.
    pub fn try_admit(&mut self, request: &Request) -> Result<Option<Grant>> {
        if self.first_lane().is_some_and(|(_, priority)| priority >= request.priority) {
            return self.check_possible(request).map(|()| None);
        }
        self.try_grant(request)
    }

    pub fn enqueue(&mut self, request: Request, waiting: W) -> Ticket {
        self.clock += 1;
        self.queued += 1;
        let ticket = Ticket(std::cmp::Reverse(request.priority), self.clock);
        self.lanes.entry((request.plan, request.priority)).or_default().push_back((ticket, request, waiting));
        ticket
    }

    /// Takes a run out of the queue, if it is still there.
    pub fn withdraw(&mut self, plan: u64, ticket: Ticket) -> Option<W> {
        let key = (plan, ticket.0.0);
        let lane = self.lanes.get_mut(&key)?;
        let (.., waiting) = lane.remove(lane.binary_search_by_key(&ticket, |entry| entry.0).ok()?)?;
        if lane.is_empty() {
            self.lanes.remove(&key);
        }
        self.queued -= 1;
        Some(waiting)
    }

    /// The next waiting run, if it can now start or now never can.
    pub fn next(&mut self) -> Option<(W, Result<Grant>)> {
        let &(ticket, request, _) = self.lanes[&self.first_lane()?].front()?;
        let outcome = self.try_grant(&request).transpose()?;
        Some((self.withdraw(request.plan, ticket)?, outcome))
    }

    pub fn drain(&mut self) -> Vec<W> {
        self.queued = 0;
        self.lanes.drain().flat_map(|(_, lane)| lane).map(|(.., waiting)| waiting).collect()
    }

    /// Ends a run. Its seat comes back unless the instance is no longer fit for use.
    pub fn release(&mut self, receipt: Receipt, seat: Option<Seat>) {
        self.clock += 1;
        self.in_flight -= 1;
        self.flying_bytes -= receipt.device_bytes;
        self.idle_bytes += seat.as_ref().map_or(0, |seat| seat.lease.bytes());
        let pool = self.pools.entry(receipt.plan).or_default();
        pool.busy -= 1;
        pool.idle.extend(seat.map(|seat| (self.clock, seat)));
    }

    /// Forgets a plan that nothing can run any more, and returns its instances.
    pub fn remove_plan(&mut self, plan: u64) -> Vec<Box<dyn Instance>> {
        let idle = self.pools.remove(&plan).map(|pool| pool.idle).unwrap_or_default();
        idle.into_iter().map(|(_, seat)| self.unseat(seat)).collect()
    }

    pub fn evict_idle(&mut self) -> Vec<Box<dyn Instance>> {
        std::iter::from_fn(|| self.evict_one()).collect()
    }

    pub fn instances(&self) -> usize {
        self.pools.values().map(|pool| pool.busy + pool.idle.len()).sum()
    }

    /// The lane of the most deserving run whose plan has an instance to spare.
    fn first_lane(&self) -> Option<(u64, Priority)> {
        let heads = self.lanes.iter().filter_map(|(key, lane)| Some((key, lane.front()?)));
        heads.filter(|(_, head)| self.has_instance(&head.1)).min_by_key(|(_, head)| head.0).map(|(key, _)| *key)
    }

    fn has_instance(&self, request: &Request) -> bool {
        self.pools.get(&request.plan).is_none_or(|pool| pool.busy < request.instances)
    }

    fn least_bytes(&self, request: &Request) -> usize {
        self.backend.allocation_size(request.footprint.bytes()) + request.needs.device
    }

    /// Fails a run that would not fit even if every run in flight ended and every idle instance went.
    fn check_possible(&self, request: &Request) -> Result<()> {
        let held = self.device.in_use().saturating_sub(self.flying_bytes + self.idle_bytes);
        let (needed, available) = (self.least_bytes(request), self.limits.budget.device.saturating_sub(held));
        if needed > available {
            return Err(Error::OutOfMemory { memory: Memory::Device, needed, available });
        }
        let (needed, available) = (request.needs.pinned, self.limits.budget.pinned);
        if needed > available {
            return Err(Error::OutOfMemory { memory: Memory::Pinned, needed, available });
        }
        Ok(())
    }

    fn try_grant(&mut self, request: &Request) -> Result<Option<Grant>> {
        self.check_possible(request)?;
        let (budget, least_bytes) = (self.limits.budget, self.least_bytes(request));
        if self.in_flight == self.limits.in_flight
            || !self.has_instance(request)
            || self.pinned.in_use() + request.needs.pinned > budget.pinned
            || self.device.in_use() - self.idle_bytes + least_bytes > budget.device
        {
            return Ok(None);
        }

        let pool = self.pools.entry(request.plan).or_default();
        pool.busy += 1;
        // Every workspace grows to fit the plan's largest run, unless memory is short. If each grew only for the runs
        // that it met, memory would creep up for hours.
        pool.largest = pool.largest.max(request.footprint);
        let mut footprint = pool.largest;
        let instance = match pool.idle.pop() {
            Some((_, seat)) => self.unseat(seat),
            None => self.backend.clone().instance(),
        };
        let mut workspace_bytes = self.backend.allocation_size(footprint.bytes());
        if self.device.in_use() - self.idle_bytes + workspace_bytes + request.needs.device > budget.device {
            (footprint, workspace_bytes) = (request.footprint, least_bytes - request.needs.device);
        }
        let device_bytes = workspace_bytes + request.needs.device;
        let evicted =
            std::iter::from_fn(|| (self.device.in_use() + device_bytes > budget.device).then(|| self.evict_one())?);
        let evicted = evicted.collect();

        self.in_flight += 1;
        self.flying_bytes += device_bytes;
        Ok(Some(Grant {
            seat: Seat { instance, footprint, lease: self.device.lease(workspace_bytes) },
            leases: Leases {
                device: self.device.lease(request.needs.device),
                pinned: self.pinned.lease(request.needs.pinned),
            },
            receipt: Receipt { plan: request.plan, device_bytes },
            evicted,
        }))
    }

    /// The instance that has been idle longest.
    fn evict_one(&mut self) -> Option<Box<dyn Instance>> {
        let pool = self.pools.values_mut().filter(|pool| !pool.idle.is_empty()).min_by_key(|pool| pool.idle[0].0)?;
        let (_, seat) = pool.idle.remove(0);
        pool.largest = Footprint::default();
        Some(self.unseat(seat))
    }

    fn unseat(&mut self, seat: Seat) -> Box<dyn Instance> {
        self.idle_bytes -= seat.lease.bytes();
        seat.instance
    }
}
