//! An executor's counters and gauges.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::backend::Activity;

/// A snapshot of an [`Executor`](crate::Executor), fit for metrics. The fields down to `instantiations` only grow.
///
/// Every run that is submitted ends up in exactly one of the four `runs_` counters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Runs that delivered their outputs.
    pub runs_succeeded: u64,
    /// Runs that were accepted and then failed.
    pub runs_failed: u64,
    /// Runs whose future was dropped before they ended.
    pub runs_cancelled: u64,
    /// Runs that were turned away at submission: busy, badly bound, out of memory or shut down.
    pub runs_refused: u64,
    /// Times that a run was submitted again, because it needed more room than was reserved.
    pub reruns: u64,
    /// Times that a run's loops were paused, to let other work through.
    pub pauses: u64,
    /// Uploads and downloads that were not part of a run.
    pub transfers: u64,
    /// The time that runs have spent waiting for their turn, added up.
    pub time_queued: Duration,
    /// Runs that had to wait for an earlier run's use of a variable.
    pub variable_waits: u64,
    /// The time that they waited, added up. It is no part of `time_queued`.
    pub time_awaiting_variables: Duration,
    /// Compactions of live matrices. Each is two runs, which the `runs_` counters include.
    pub compactions: u64,
    /// Compactions that failed, as for lack of memory. They lose nothing, and are tried again.
    pub compactions_failed: u64,
    /// Plans compiled, including those of the one-call helpers.
    pub plans_compiled: u64,
    /// Calls of `cuGraphLaunch`: one for each run, rerun and pause.
    pub graph_launches: u64,
    /// Kernels launched directly, outside a graph.
    pub kernel_launches: u64,
    /// CUDA graphs instantiated.
    pub instantiations: u64,
    /// Runs and transfers under way.
    pub in_flight: usize,
    /// Runs and transfers waiting for their turn.
    pub queued: usize,
    /// Runs whose loops are paused, waiting for another turn. They count as neither in flight nor queued.
    pub paused: usize,
    /// Instances of all plans, busy or idle.
    pub instances: usize,
    /// Plans that the one-call helpers are keeping.
    pub cached_plans: usize,
    /// Generated kernels that are loaded on its card, for all executors: those of live plans, and up to 256 for reuse.
    pub generated_kernels: usize,
    /// Bytes that count against the device budget: workspaces, runs in flight, and results that you hold.
    pub device_bytes: usize,
    /// The part of `device_bytes` in idle instances, which are given up when a run needs the room.
    pub idle_workspace_bytes: usize,
    /// Device bytes that the driver takes for instances' graphs and streams, outside the budget. It is an estimate.
    /// [`Builder::max_instance_bytes`](crate::Builder::max_instance_bytes) bounds what idle instances add to it.
    pub instance_bytes: usize,
    /// Bytes that count against the pinned budget.
    pub pinned_bytes: usize,
    /// Device bytes that are free, and kept for reuse.
    pub cached_device_bytes: usize,
    /// Pinned bytes that are free, and kept for reuse.
    pub cached_pinned_bytes: usize,
    /// Whether the device has faulted, so that the process must restart.
    pub faulted: bool,
}

#[derive(Default)]
pub(super) struct Counters {
    pub succeeded: AtomicU64,
    pub failed: AtomicU64,
    pub cancelled: AtomicU64,
    pub refused: AtomicU64,
    pub reruns: AtomicU64,
    pub pauses: AtomicU64,
    pub transfers: AtomicU64,
    pub queued_nanos: AtomicU64,
    pub variable_waits: AtomicU64,
    pub variable_nanos: AtomicU64,
    pub compactions: AtomicU64,
    pub compactions_failed: AtomicU64,
    pub compiled: AtomicU64,
    pub activity: Arc<Activity>,
}

impl Counters {
    /// The counters, with every gauge at zero.
    pub fn snapshot(&self) -> Stats {
        Stats {
            runs_succeeded: self.succeeded.load(Relaxed),
            runs_failed: self.failed.load(Relaxed),
            runs_cancelled: self.cancelled.load(Relaxed),
            runs_refused: self.refused.load(Relaxed),
            reruns: self.reruns.load(Relaxed),
            pauses: self.pauses.load(Relaxed),
            transfers: self.transfers.load(Relaxed),
            time_queued: Duration::from_nanos(self.queued_nanos.load(Relaxed)),
            variable_waits: self.variable_waits.load(Relaxed),
            time_awaiting_variables: Duration::from_nanos(self.variable_nanos.load(Relaxed)),
            compactions: self.compactions.load(Relaxed),
            compactions_failed: self.compactions_failed.load(Relaxed),
            plans_compiled: self.compiled.load(Relaxed),
            graph_launches: self.activity.graph_launches.load(Relaxed),
            kernel_launches: self.activity.kernel_launches.load(Relaxed),
            instantiations: self.activity.instantiations.load(Relaxed),
            ..Stats::default()
        }
    }
}
