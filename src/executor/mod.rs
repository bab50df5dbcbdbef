//! Admission, the plan cache, run futures and completion.

mod active_run;
mod admission;
mod builder;
mod compiled;
mod engine;
mod helpers;
mod idle_trimmer;
mod interop;
mod neighbours;
mod outputs;
mod plan;
mod profile;
mod reactor;
mod run;
mod running;
mod sizing;
mod stats;
mod trace;
mod transfers;
mod turn;
mod variables;

use std::fmt;
use std::sync::Arc;

pub use admission::Priority;
pub use builder::{Backend, Builder, Mode};
pub use helpers::{Call, Operands};
pub use outputs::Outputs;
pub use plan::{GeneratedPtx, LoopSummary, Plan, PlanOptions, PlanSummary};
pub use profile::{Profile, Span};
pub use run::{Refused, Run};
pub use running::Running;
pub use stats::Stats;
pub use variables::{LiveMatrix, LiveSnapshot, Variable};

use self::engine::Engine;
use self::helpers::PlanCache;
use self::neighbours::Neighbour;
use crate::backend::Pool;
use crate::backend::cuda::Gpu;
use crate::error::Result;
use crate::graph::Graph;

/// Compiles graphs and runs them on one device.
///
/// Clones share everything, so make one for each device and hand it to your tasks. It needs no particular async
/// runtime. The executor, its plans and their results can be dropped in any order, on any thread. After the last of them,
/// another thread frees the cached memory. [`shutdown`](Self::shutdown) is the way to wait for that.
#[derive(Clone)]
pub struct Executor {
    engine: Arc<Engine>,
    cache: Arc<PlanCache>,
}

/// What [`Executor::shutdown`] does with runs that are still queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shutdown {
    /// Runs them.
    Drain,
    /// Fails them with [`Error::ShutDown`](crate::Error::ShutDown). Uploads and downloads still go ahead. A run
    /// that is in a loop fails likewise, between two passes.
    Cancel,
}

impl Executor {
    /// An executor on the first GPU if the machine has one, and otherwise on the CPU.
    ///
    /// A GPU that is present and cannot be used is an error. The first call for a GPU blocks while the driver starts and
    /// loads the kernels, so make it before you serve.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// For choosing the device and the limits.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// How many GPUs this process can see, which is none without a working driver. The first call starts the driver.
    pub fn gpu_count() -> usize {
        Gpu::count().unwrap_or(0)
    }

    /// Where this executor runs: [`Backend::Cpu`] or [`Backend::Cuda`].
    pub fn backend(&self) -> Backend {
        if self.engine.device.card().is_some() { Backend::Cuda } else { Backend::Cpu }
    }

    /// The device's name, such as `NVIDIA H100 80GB HBM3` or `CPU, 8 threads`.
    pub fn device_name(&self) -> &str {
        self.engine.device.name()
    }

    /// Optimises and schedules a graph. It fails if the graph has no output or update. Bounds may be generous, since each run takes
    /// memory by the sizes of its own inputs.
    ///
    /// On a GPU, the driver also compiles a kernel for each new expression, on the executor's threads. That takes tens of
    /// milliseconds for each, and no run ever does it.
    ///
    /// # Cancel safety
    /// No memory is allocated on the device until the plan first runs, so dropping the future loses only the work done.
    pub async fn compile(&self, graph: &Graph) -> Result<Plan> {
        self.compile_with(graph, PlanOptions::new()).await
    }

    /// As [`compile`](Self::compile), with other options.
    pub async fn compile_with(&self, graph: &Graph, options: PlanOptions) -> Result<Plan> {
        /// Up to here, compiling takes less time than handing it to another thread.
        const MOST_INLINE_NODES: usize = 64;
        let plan = if graph.dag().node_count() <= MOST_INLINE_NODES && !graph.has_bodies() {
            Plan::compile(&self.engine, graph, options)
        } else {
            let (engine, graph) = (self.engine.clone(), graph.snapshot());
            self.engine.unblock(Pool::Planning, move || Plan::compile(&engine, &graph, options)).await?
        }?;
        if let Some(loading) = plan.0.loading() {
            loading.await?;
        }
        Ok(plan)
    }

    /// A snapshot of the counters and gauges.
    pub fn stats(&self) -> Stats {
        Stats { cached_plans: self.cache.len(), ..self.engine.stats() }
    }

    /// Frees idle instances and cached memory, and resets every reservation to its first guess. Later runs allocate again what they need.
    ///
    /// # Cancel safety
    /// Once polled, it finishes even if the future is dropped.
    pub async fn trim(&self) {
        let engine = self.engine.clone();
        engine.reset_reservations();
        let _ = self.engine.unblock(Pool::Waiting, move || engine.trim()).await;
    }

    /// Refuses new runs at once. The future resolves when no run is left, idle memory is freed, and the executor's
    /// threads have ended. A run that has reached the device is waited for, though [`Shutdown::Cancel`] stops its loops
    /// between passes. Results can still be downloaded.
    ///
    /// # Cancel safety
    /// The shutdown goes on even if the future is dropped, or never polled.
    pub fn shutdown(&self, queued: Shutdown) -> impl Future<Output = ()> + Send + use<> {
        self.engine.shut_down(queued == Shutdown::Cancel);
        let engine = self.engine.clone();
        let (done, finished) = futures::channel::oneshot::channel();
        // Not one of the executor's threads, since it joins those.
        std::thread::spawn(move || {
            engine.wind_down();
            drop(engine);
            done.send(())
        });
        async { _ = finished.await }
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").field("device", &self.device_name()).finish_non_exhaustive()
    }
}
