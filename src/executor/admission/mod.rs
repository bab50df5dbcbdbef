//! Admission control. A run gets its instance, its device bytes and its pinned bytes together or not at all, and waits
//! only for what runs in flight will release, so nothing can deadlock. All of this is bookkeeping under one lock.
//!
//! A loop may never end, so loops pause while any run waits. A paused run gives back its place in flight, keeps its
//! memory, and queues for another turn. A run that does not fit beside the paused ones is *set aside*: it leaves the
//! queue, where it would hold up all behind it, and returns to its place when it may fit.

mod instances;
mod long_runs;
mod queue;
mod set_aside;
#[cfg(test)]
mod tests;
mod urgency;

use std::sync::Arc;

use self::instances::Instances;
pub(super) use self::instances::SizedInstance;
pub(super) use self::long_runs::INSTANCE_POOL_BYTES;
use self::long_runs::LongRuns;
pub use self::queue::Priority;
use self::queue::Queue;
pub(super) use self::queue::{Arrival, Ticket};
use self::set_aside::{Obstacle, SetAside};
use self::urgency::Urgency;
use crate::backend::{Device, Instance, Leases, Needs};
use crate::data::Ledger;
use crate::error::{Error, Memory, Result};
use crate::plan::Footprint;

/// The pseudo-plan under which paused runs queue. It counts as full while the device runs its limit of long loops.
const PAUSED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub in_flight: usize,
    pub budget: Needs,
    /// The limit on the driver's own memory for instances. Beyond it, idle instances are evicted.
    pub overhead: usize,
}

/// The most instances that a plan may have in use.
#[derive(Clone, Copy, Debug)]
pub(super) enum InstanceLimit {
    /// A limit that the user set, which counts every run.
    Strict(usize),
    /// A default, which does not count the runs that have paused.
    ShortRuns(usize),
}

impl InstanceLimit {
    pub fn most(self) -> usize {
        let (Self::Strict(most) | Self::ShortRuns(most)) = self;
        most
    }
}

/// What a run asks for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub plan: u64,
    pub instances: InstanceLimit,
    pub priority: Priority,
    /// Of a run that was accepted earlier, and has waited for its variables or its lowering. It queues as of then, or
    /// each update in a line would wait for the whole queue in turn.
    pub arrival: Option<Arrival>,
    pub has_loops: bool,
    /// Whether the run could do with smaller reservations. If long runs hold the memory, such a run is refused, so that
    /// it can ask for less, whereas any other waits.
    pub has_headroom: bool,
    /// Whether the run is refused in that case too, because it can fail without harm and no user could cancel its wait.
    pub is_dispensable: bool,
    pub footprint: Footprint,
    pub needs: Needs,
    /// The driver's own memory for an instance that runs this request.
    pub overhead: usize,
    /// Increases whenever the plan's reservations shrink. The plan's workspace size then restarts from this run's.
    pub generation: u64,
}

/// The resources that an admitted run holds.
pub(super) struct Grant {
    pub sized: SizedInstance,
    pub leases: Leases,
    /// Whether the run gets a high-priority stream.
    pub urgent: bool,
    pub receipt: Receipt,
    /// Idle instances evicted to make room. Drop them outside the lock, before the run starts.
    pub evicted: Vec<Box<dyn Instance>>,
}

/// What to hand back when a run ends.
pub(super) struct Receipt {
    plan: u64,
    priority: Priority,
    device_bytes: usize,
    has_loops: bool,
    state: RunState,
    pauses: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum RunState {
    Started,
    Paused,
    Resumed,
}

/// A run that waits for its turn.
pub(super) struct Waiting<W> {
    pub run: W,
    request: Request,
    /// The resources that the run still holds, if it is paused.
    pub held: Option<Box<Grant>>,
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
    queue: Queue<Waiting<W>>,
    urgency: Urgency,
    long_runs: LongRuns,
    /// The runs that have loops, and are in flight or paused.
    with_loops: usize,
    set_aside: SetAside<W>,
    /// Whether anything has changed that could let a run that was set aside return.
    may_recall: bool,
    /// The device bytes of the runs that are in flight or paused.
    admitted_bytes: usize,
}

impl<W> Admission<W> {
    pub fn new(device: Arc<dyn Device>, limits: Limits) -> Self {
        let (ledgers, instances, urgency, long_runs) = Default::default();
        Self {
            device,
            limits,
            ledgers,
            instances,
            queue: Queue::new(),
            urgency,
            long_runs,
            with_loops: 0,
            set_aside: SetAside::new(),
            may_recall: false,
            admitted_bytes: 0,
        }
    }

    /// Admits a new run, unless it must wait for resources or for those that came before it.
    pub fn try_admit(&mut self, request: &Request) -> Result<Option<Grant>> {
        self.check_possible(request)?;
        let may_start = !self.queue.has_run_ahead_of(request.priority) && !self.is_full(request);
        Ok((may_start && self.has_room(request) && self.obstacle(request, None).is_none()).then(|| self.grant(request)))
    }

    pub fn arrive(&mut self) -> Arrival {
        self.queue.arrive()
    }

    pub fn ticket_for(&mut self, request: &Request) -> Ticket {
        self.queue.issue(request.plan, request.priority, request.arrival)
    }

    pub fn enqueue(&mut self, ticket: Ticket, request: Request, run: W) {
        self.insert(ticket, Waiting { run, request, held: None });
    }

    /// Queues a run that has paused, for another turn. It will need this many more pinned bytes to resume.
    pub fn pause(&mut self, mut grant: Grant, request: Request, pinned: usize, run: W) -> Ticket {
        let receipt = &mut grant.receipt;
        if std::mem::replace(&mut receipt.state, RunState::Paused) == RunState::Started {
            self.long_runs.add(receipt);
            self.urgency.end(receipt.priority);
        }
        self.long_runs.paused += 1;
        self.note_room(receipt.plan);
        let deadline = self.long_runs.next_deadline(receipt);
        let needs = Needs { device: 0, pinned };
        let request = Request {
            plan: PAUSED,
            arrival: None,
            has_loops: false,
            has_headroom: false,
            footprint: Footprint::default(),
            needs,
            ..request
        };
        let ticket = self.ticket_for(&request).with_deadline(deadline);
        self.insert(ticket, Waiting { run, request, held: Some(Box::new(grant)) });
        ticket
    }

    /// Removes a run if it is still waiting. The caller must release any grant that it holds.
    pub fn withdraw(&mut self, ticket: Ticket) -> Option<Waiting<W>> {
        self.may_recall = self.set_aside.len() > 0;
        self.queue.remove(ticket).or_else(|| self.set_aside.remove(ticket))
    }

    /// Dequeues the next run that can be decided now, with its grant or the reason for refusing it.
    pub fn next(&mut self) -> Option<(W, Result<Grant>)> {
        loop {
            self.recall();
            let (ticket, &Waiting { request, .. }) = self.queue.first()?;
            if let Err(error) = self.check_possible(&request) {
                return Some((self.queue.remove(ticket)?.run, Err(error)));
            }
            if self.is_full(&request) {
                self.queue.set_full(ticket.plan, true);
                continue;
            }
            let obstacle = match self.obstacle(&request, Some(ticket)) {
                Some(obstacle) => obstacle,
                None if self.has_room(&request) => {
                    let Waiting { run, held, .. } = self.queue.remove(ticket)?;
                    self.long_runs.now = self.long_runs.now.max(ticket.deadline);
                    let grant = if let Some(held) = held { self.resume(*held, &request) } else { self.grant(&request) };
                    return Some((run, Ok(grant)));
                }
                // Only paused runs can be holding the pinned memory that it lacks.
                None if self.in_flight() == 0 && self.paused() > 0 => Obstacle::Memory,
                None => return None,
            };
            let waiting = self.queue.remove(ticket)?;
            if request.has_headroom || request.is_dispensable {
                return Some((waiting.run, Err(Error::Busy)));
            }
            self.set_aside.insert(obstacle, ticket, waiting, self.long_runs.ended);
        }
    }

    /// Withdraws the waiting runs that `is_chosen`.
    pub fn drain(&mut self, is_chosen: impl Fn(&W) -> bool) -> Vec<Waiting<W>> {
        let queued = self.queue.extract(|waiting| is_chosen(&waiting.run));
        queued.into_iter().chain(self.set_aside.extract(is_chosen)).collect()
    }

    /// Ends a run. Its instance comes back unless it is no longer fit for use.
    pub fn release(&mut self, receipt: Receipt, instance: Option<SizedInstance>) {
        self.admitted_bytes -= receipt.device_bytes;
        self.with_loops -= usize::from(receipt.has_loops);
        self.instances.check_in(receipt.plan, instance);
        if receipt.state == RunState::Started {
            self.queue.set_full(receipt.plan, false);
            return self.urgency.end(receipt.priority);
        }
        self.long_runs.paused -= usize::from(receipt.state == RunState::Paused);
        self.long_runs.remove(&receipt);
        self.note_room(receipt.plan);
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
        self.instances.busy - self.paused()
    }

    pub fn paused(&self) -> usize {
        self.long_runs.paused
    }

    /// The runs that are queued, paused or set aside.
    pub fn waiting(&self) -> usize {
        self.queue.len() + self.set_aside.len()
    }

    /// Whether loops should take turns: some run waits, or more have loops than the device is to run for long.
    pub fn is_contended(&self) -> bool {
        self.waiting() > 0 || self.with_loops > self.device.long_loops()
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

    fn insert(&mut self, ticket: Ticket, waiting: Waiting<W>) {
        self.queue.insert(ticket, self.is_full(&waiting.request), waiting);
    }

    /// Lets waiting runs be considered again, after a long run of this plan has paused or ended.
    fn note_room(&mut self, plan: u64) {
        self.queue.set_full(plan, false);
        self.queue.set_full(PAUSED, false);
        self.may_recall = true;
    }

    /// Requeues one set-aside run: one that fits now, or that may fit because a long run has ended.
    fn recall(&mut self) {
        if !self.may_recall {
            return;
        }
        let may_return = |ticket, request: &Request, long_runs_ended| {
            let may_fit = long_runs_ended < self.long_runs.ended || self.has_room(request);
            may_fit && self.obstacle(request, Some(ticket)).is_none()
        };
        match self.set_aside.find(may_return).and_then(|ticket| Some((ticket, self.set_aside.remove(ticket)?))) {
            Some((ticket, waiting)) => self.insert(ticket, waiting),
            None => self.may_recall = false,
        }
    }

    fn is_full(&self, &Request { plan, instances, .. }: &Request) -> bool {
        match instances {
            _ if plan == PAUSED => self.long_runs.len - self.paused() >= self.device.long_loops(),
            InstanceLimit::Strict(most) => self.instances.busy_with(plan) >= most,
            InstanceLimit::ShortRuns(most) => self.instances.busy_with(plan) - self.long_runs.of_plan(plan) >= most,
        }
    }

    /// Why a run must wait for a long run to end, if it must. `ticket` is `None` for a run that has not queued.
    fn obstacle(&self, request: &Request, ticket: Option<Ticket>) -> Option<Obstacle> {
        if self.long_runs.len == 0 {
            return None;
        }
        let bytes = self.device_bytes(request.footprint, request);
        if bytes > self.unheld_bytes().saturating_sub(self.long_runs.device_bytes) {
            return Some(Obstacle::Memory);
        }
        // Later long runs could otherwise keep a large run waiting for ever, by taking turns at the memory that it needs.
        let would_starve = |earlier: &Request| {
            let spare = self.unheld_bytes().saturating_sub(self.device_bytes(earlier.footprint, earlier));
            bytes.saturating_mul(self.long_runs.len) > spare && request.priority <= earlier.priority
        };
        let is_crowded_out = request.has_loops
            && (self.long_runs.crowd_out(request, bytes, &self.limits)
                || self.set_aside.short_of_memory_before(ticket).is_some_and(would_starve));
        is_crowded_out.then_some(Obstacle::Crowd)
    }

    fn device_bytes(&self, footprint: Footprint, request: &Request) -> usize {
        self.device.allocation_size(footprint.bytes()) + request.needs.device
    }

    /// The device bytes that would be free if every idle instance were evicted.
    fn room(&self) -> usize {
        self.limits.budget.device.saturating_sub(self.ledgers.device.in_use() - self.idle_bytes())
    }

    /// The device budget less the results that users hold: what would be free with no runs and no idle instances.
    pub fn unheld_bytes(&self) -> usize {
        let held = self.ledgers.device.in_use().saturating_sub(self.admitted_bytes + self.idle_bytes());
        self.limits.budget.device.saturating_sub(held)
    }

    /// Fails a run that would not fit even if every other ended.
    fn check_possible(&self, request: &Request) -> Result<()> {
        Memory::Device.check(self.device_bytes(request.footprint, request), self.unheld_bytes())?;
        Memory::Pinned.check(request.needs.pinned, self.limits.budget.pinned)
    }

    fn has_room(&self, request: &Request) -> bool {
        self.in_flight() < self.limits.in_flight
            && self.ledgers.pinned.in_use() + request.needs.pinned <= self.limits.budget.pinned
            && self.device_bytes(request.footprint, request) <= self.room()
    }

    /// A long run does not go ahead of others on the device, whatever its priority.
    fn resume(&mut self, mut grant: Grant, request: &Request) -> Grant {
        grant.leases.pinned.resize(grant.leases.pinned.bytes() + request.needs.pinned);
        grant.urgent = false;
        grant.receipt.state = RunState::Resumed;
        self.long_runs.paused -= 1;
        self.queue.note_start(PAUSED, request.priority);
        self.queue.set_full(PAUSED, self.is_full(request));
        grant
    }

    fn grant(&mut self, request: &Request) -> Grant {
        let &Request { plan, priority, has_loops, needs, .. } = request;
        let room = self.room();
        let (idle, roomy) = self.instances.check_out(plan, request.footprint, request.generation);
        let mut evicted = if request.generation > 0 { self.instances.evict_oversized(plan) } else { Vec::new() };
        // A run that may join the long ones must not hold much more than it needs.
        let most =
            if has_loops && self.long_runs.len > 0 { room.min(INSTANCE_POOL_BYTES / self.long_runs.len) } else { room };
        let footprint = if self.device_bytes(roomy, request) <= most { roomy } else { request.footprint };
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

        self.admitted_bytes += device_bytes;
        self.with_loops += usize::from(has_loops);
        self.queue.note_start(plan, priority);
        self.queue.set_full(plan, self.is_full(request));
        let receipt = Receipt { plan, priority, device_bytes, has_loops, state: RunState::Started, pauses: 0 };
        Grant { sized, leases, urgent: self.urgency.start(priority), receipt, evicted }
    }
}
