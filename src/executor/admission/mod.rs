//! Who runs next. A run gets its instance, its device bytes and its pinned bytes together or not at all, and it waits
//! only for what runs in flight will give back, so nothing can deadlock. All of this is bookkeeping under one lock.

mod instances;
mod queue;
#[cfg(test)]
mod tests;
mod urgency;

use std::sync::Arc;

use self::instances::Instances;
pub(super) use self::instances::SizedInstance;
pub use self::queue::Priority;
use self::queue::Queue;
pub(super) use self::queue::Ticket;
use self::urgency::Urgency;
use crate::backend::{Device, Instance, Leases, Needs};
use crate::data::Ledger;
use crate::error::{Memory, Result};
use crate::plan::Footprint;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub in_flight: usize,
    pub budget: Needs,
    /// What the driver may take for instances before idle ones are given up.
    pub overhead: usize,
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
    /// What the driver takes for an instance that runs it.
    pub overhead: usize,
    /// It rises when the plan's reservations shrink, and its workspaces then start again from this run's.
    pub era: u64,
}

/// All that a run needs.
pub(super) struct Grant {
    pub sized: SizedInstance,
    pub leases: Leases,
    /// Whether it goes ahead of others on the device.
    pub urgent: bool,
    pub receipt: Receipt,
    /// Idle instances that made room for it. Drop them outside the lock, before it starts.
    pub evicted: Vec<Box<dyn Instance>>,
}

/// What to hand back when a run ends.
pub(super) struct Receipt {
    plan: u64,
    priority: Priority,
    device_bytes: usize,
}

/// The bytes in use.
#[derive(Default)]
pub(super) struct Ledgers {
    pub device: Ledger,
    pub pinned: Ledger,
    pub overhead: Ledger,
}

pub(super) struct Admission<W> {
    device: Arc<dyn Device>,
    limits: Limits,
    pub ledgers: Ledgers,
    instances: Instances,
    queue: Queue<(Request, W)>,
    urgency: Urgency,
    /// The device bytes of the runs in flight.
    flying_bytes: usize,
}

impl<W> Admission<W> {
    pub fn new(device: Arc<dyn Device>, limits: Limits) -> Self {
        let (ledgers, instances, urgency) = Default::default();
        Self { device, limits, ledgers, instances, queue: Queue::new(), urgency, flying_bytes: 0 }
    }

    /// Admits a new run, unless it must wait for resources or for those that came before it.
    pub fn try_admit(&mut self, request: &Request) -> Result<Option<Grant>> {
        self.check_possible(request)?;
        Ok((!self.queue.has_run_ahead_of(request.priority) && self.has_room(request)).then(|| self.grant(request)))
    }

    pub fn ticket_for(&mut self, request: &Request) -> Ticket {
        self.queue.issue(request.plan, request.priority)
    }

    pub fn enqueue(&mut self, ticket: Ticket, request: Request, waiting: W) {
        self.queue.insert(ticket, self.is_full(&request), (request, waiting));
    }

    /// Takes a run out of the queue, if it is still there.
    pub fn withdraw(&mut self, ticket: Ticket) -> Option<W> {
        self.queue.remove(ticket).map(|(_, waiting)| waiting)
    }

    /// The next waiting run, if it can now start or now never can.
    pub fn next(&mut self) -> Option<(W, Result<Grant>)> {
        let (ticket, &(request, _)) = self.queue.first()?;
        let outcome = self.check_possible(&request).map(|()| self.has_room(&request).then(|| self.grant(&request)));
        let outcome = outcome.transpose()?;
        Some((self.withdraw(ticket)?, outcome))
    }

    /// Takes out the waiting runs of the plans that `is_chosen`.
    pub fn drain(&mut self, is_chosen: impl Fn(u64) -> bool) -> Vec<W> {
        self.queue.drain(is_chosen).into_iter().map(|(_, waiting)| waiting).collect()
    }

    /// Ends a run. Its instance comes back unless it is no longer fit for use.
    pub fn release(&mut self, receipt: Receipt, instance: Option<SizedInstance>) {
        self.flying_bytes -= receipt.device_bytes;
        self.instances.check_in(receipt.plan, instance);
        self.queue.set_full(receipt.plan, false);
        self.urgency.end(receipt.priority);
    }

    /// Forgets a plan that nothing can run any more, and returns its instances.
    pub fn remove_plan(&mut self, plan: u64) -> Vec<Box<dyn Instance>> {
        self.instances.remove_plan(plan)
    }

    /// Gives up the idle instances with a workspace of at least this many bytes.
    pub fn evict_from_size(&mut self, bytes: usize) -> Vec<Box<dyn Instance>> {
        self.instances.evict_from_size(bytes)
    }

    pub fn in_flight(&self) -> usize {
        self.instances.busy
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn runs_ended(&self) -> u64 {
        self.instances.clock
    }

    pub fn instances(&self) -> usize {
        self.instances.len()
    }

    pub fn idle_bytes(&self) -> usize {
        self.instances.idle_bytes
    }

    fn is_full(&self, request: &Request) -> bool {
        self.instances.busy_with(request.plan) >= request.instances
    }

    fn device_bytes(&self, footprint: Footprint, request: &Request) -> usize {
        self.device.allocation_size(footprint.bytes()) + request.needs.device
    }

    /// What would be free once every idle instance had gone.
    fn room(&self) -> usize {
        self.limits.budget.device.saturating_sub(self.ledgers.device.in_use() - self.idle_bytes())
    }

    /// What would be free if every run in flight ended and every idle instance went.
    pub fn unheld_bytes(&self) -> usize {
        let held = self.ledgers.device.in_use().saturating_sub(self.flying_bytes + self.idle_bytes());
        self.limits.budget.device.saturating_sub(held)
    }

    /// Fails a run that would not fit even then.
    fn check_possible(&self, request: &Request) -> Result<()> {
        Memory::Device.check(self.device_bytes(request.footprint, request), self.unheld_bytes())?;
        Memory::Pinned.check(request.needs.pinned, self.limits.budget.pinned)
    }

    fn has_room(&self, request: &Request) -> bool {
        self.in_flight() < self.limits.in_flight
            && !self.is_full(request)
            && self.ledgers.pinned.in_use() + request.needs.pinned <= self.limits.budget.pinned
            && self.device_bytes(request.footprint, request) <= self.room()
    }

    fn grant(&mut self, request: &Request) -> Grant {
        let (&Request { plan, priority, needs, .. }, room) = (request, self.room());
        let (idle, roomy) = self.instances.check_out(plan, request.footprint, request.era);
        let mut evicted = if request.era > 0 { self.instances.evict_oversized(plan) } else { Vec::new() };
        let footprint = if self.device_bytes(roomy, request) <= room { roomy } else { request.footprint };
        let device_bytes = self.device_bytes(footprint, request);

        let Ledgers { device, pinned, overhead: overheads } = &self.ledgers;
        let mut sized = idle.unwrap_or_else(|| SizedInstance {
            instance: self.device.clone().instance(),
            footprint,
            workspace: device.lease(0),
            overhead: overheads.lease(0),
        });
        sized.footprint = footprint;
        sized.workspace.resize(device_bytes - needs.device);
        sized.overhead.resize(request.overhead.max(sized.overhead.bytes()));
        let leases = Leases { device: device.lease(needs.device), pinned: pinned.lease(needs.pinned) };
        let is_short = || device.in_use() > self.limits.budget.device;
        let is_over = || is_short() || overheads.in_use() > self.limits.overhead;
        evicted.extend(std::iter::from_fn(|| is_over().then(|| self.instances.evict_oldest(is_short()))?));

        self.flying_bytes += device_bytes;
        self.queue.note_start(plan, priority);
        self.queue.set_full(plan, self.is_full(request));
        let (urgent, receipt) = (self.urgency.start(priority), Receipt { plan, priority, device_bytes });
        Grant { sized, leases, urgent, receipt, evicted }
    }
}
