//! An executor's counters and gauges.

use std::time::Duration;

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
    /// Uploads and downloads that were not part of a run.
    pub transfers: u64,
    /// The time that runs have spent waiting for their turn, added up.
    pub time_queued: Duration,
    /// Plans compiled, including those of the one-call helpers.
    pub plans_compiled: u64,
    /// Calls of `cuGraphLaunch`.
    pub graph_launches: u64,
    /// Kernels launched directly, outside a graph.
    pub kernel_launches: u64,
    /// CUDA graphs instantiated.
    pub instantiations: u64,
    /// Runs and transfers under way.
    pub in_flight: usize,
    /// Runs and transfers waiting for their turn.
    pub queued: usize,
    /// Instances of all plans, busy or idle.
    pub instances: usize,
    /// Plans that the one-call helpers are keeping.
    pub cached_plans: usize,
    /// Bytes that count against the device budget: workspaces, runs in flight, and results that you hold.
    pub device_bytes: usize,
    /// The part of `device_bytes` in idle instances, which are given up when a run needs the room.
    pub idle_workspace_bytes: usize,
    /// Bytes that count against the pinned budget.
    pub pinned_bytes: usize,
    /// Device bytes that are free, and kept for reuse.
    pub cached_device_bytes: usize,
    /// Pinned bytes that are free, and kept for reuse.
    pub cached_pinned_bytes: usize,
    /// Whether the device has faulted, so that the process must restart.
    pub faulted: bool,
}
