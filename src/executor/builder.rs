//! Choosing an executor's device and limits.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaContext;

use super::Executor;
use super::admission::Limits;
use super::engine::Engine;
use super::helpers::PlanCache;
use super::{idle_trimmer, neighbours, trace};
use crate::backend::cpu::{self, Cpu};
use crate::backend::cuda::{Cuda, Gpu, Settings};
use crate::backend::{Activity, Device, Needs, Threads};
use crate::error::{Error, Result};

/// Where an executor runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// On a GPU if the machine has one, and otherwise on the CPU.
    #[default]
    Auto,
    /// On the CPU.
    Cpu,
    /// On a GPU.
    Cuda,
}

/// How runs reach a GPU. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// As one CUDA graph launch.
    #[default]
    Graph,
    /// As one launch for each kernel, on streams joined by events. It is slower, and easier to follow in a profiler.
    Streams,
}

/// Settings for an [`Executor`]. The defaults suit a service that has the device to itself.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    backend: Backend,
    ordinal: usize,
    context: Option<Arc<CudaContext>>,
    mode: Mode,
    cpu_threads: Option<usize>,
    max_in_flight: usize,
    max_device_bytes: Option<usize>,
    max_pinned_bytes: usize,
    max_instance_bytes: usize,
    release_after: Duration,
    cached_plans: usize,
    spin: Duration,
    poison: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            backend: Backend::Auto,
            ordinal: 0,
            context: None,
            mode: Mode::Graph,
            cpu_threads: None,
            max_in_flight: 64,
            max_device_bytes: None,
            max_pinned_bytes: 256 << 20,
            max_instance_bytes: 128 << 20,
            release_after: Duration::from_secs(5),
            cached_plans: 64,
            spin: Duration::from_micros(250),
            poison: false,
        }
    }
}

impl Builder {
    /// Where to run. The default is [`Backend::Auto`].
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Runs on the GPU with this CUDA ordinal.
    pub fn gpu(self, ordinal: usize) -> Self {
        Self { backend: Backend::Cuda, ordinal, context: None, ..self }
    }

    /// Runs in the application's own context, so that buffers can pass between the two. The kernels stay loaded there,
    /// and so the context stays alive, until the process ends.
    pub fn context(self, context: Arc<CudaContext>) -> Self {
        Self { backend: Backend::Cuda, context: Some(context), ..self }
    }

    /// How runs reach a GPU. The default is [`Mode::Graph`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Threads for the CPU backend's ops, or for large copies to and from a GPU. The default is one for each core, and
    /// for copies at most 8.
    pub fn cpu_threads(self, threads: usize) -> Self {
        Self { cpu_threads: Some(threads), ..self }
    }

    /// The most runs and transfers under way at once; more wait their turn. Long loops pause to let them. The default is 64.
    pub fn max_in_flight(self, max_in_flight: usize) -> Self {
        Self { max_in_flight, ..self }
    }

    /// The budget for workspaces, and for results for as long as you hold them. The default is nine tenths of what is
    /// free on the GPU now, or only cached by this process's other executors. On the CPU it is nine tenths of the memory that the
    /// machine or the container has available.
    pub fn max_device_bytes(self, bytes: usize) -> Self {
        Self { max_device_bytes: Some(bytes), ..self }
    }

    /// The budget for page-locked host memory, of which a large transfer takes 16 MiB. The default is 256 MiB.
    pub fn max_pinned_bytes(self, max_pinned_bytes: usize) -> Self {
        Self { max_pinned_bytes, ..self }
    }

    /// The device memory that the driver may take for instances, across all plans and outside the budget. Past it, the
    /// instances that have been idle longest are given up. The default is 128 MiB, or about 1,100 small ones. The streams
    /// that they share take up to 35 MiB more for each priority in use, unless more than 64 runs are in flight.
    pub fn max_instance_bytes(self, max_instance_bytes: usize) -> Self {
        Self { max_instance_bytes, ..self }
    }

    /// How long a GPU executor stays without a run before it frees its cached memory and its idle workspaces of 1 MiB or
    /// more. The default is 5 s, and [`Duration::MAX`] is never.
    pub fn release_after(self, release_after: Duration) -> Self {
        Self { release_after, ..self }
    }

    /// How many plans the one-call helpers keep. The default is 64.
    pub fn cached_plans(self, cached_plans: usize) -> Self {
        Self { cached_plans, ..self }
    }

    /// How long a run's future busy-polls for the run's end, yielding to other tasks between polls, before it sleeps
    /// until it is woken. The default is 250 µs, and the only run in flight is polled up to 40 times as long. Waking
    /// adds from 10 µs to 150 µs, depending on how deeply the host's idle cores sleep.
    pub fn spin(self, spin: Duration) -> Self {
        Self { spin, ..self }
    }

    /// Fills a GPU run's workspace and results with junk before it starts, to expose a kernel that reads stale memory.
    pub fn poison_memory(self, poison: bool) -> Self {
        Self { poison, ..self }
    }

    /// Starts the executor. See [`Executor::new`].
    pub fn build(self) -> Result<Executor> {
        let cached_plans = NonZero::new(self.cached_plans).ok_or(Error::Setting("cached_plans must be at least 1"))?;
        if self.max_in_flight == 0 || self.cpu_threads == Some(0) {
            return Err(Error::Setting("max_in_flight and cpu_threads must be at least 1"));
        }
        if self.max_pinned_bytes < 4096 {
            return Err(Error::Setting("max_pinned_bytes must be at least 4096"));
        }
        let wants_gpu = self.backend == Backend::Cuda || (self.backend == Backend::Auto && Gpu::count()? > 0);
        let gpu =
            wants_gpu.then(|| self.context.map_or_else(|| Gpu::open(self.ordinal), Gpu::in_context)).transpose()?;

        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let thread_count = self.cpu_threads.unwrap_or(if wants_gpu { cores.min(8) } else { cores });
        let threads = Arc::new(Threads::new(thread_count, self.max_in_flight));
        let activity = Arc::<Activity>::default();
        let device = match (self.max_device_bytes, &gpu) {
            (Some(bytes), _) => bytes,
            (None, Some(gpu)) => {
                gpu.free_discarded();
                let spare: usize = neighbours::on(gpu.device).iter().map(|neighbour| neighbour.spare_bytes()).sum();
                (gpu.free_bytes()? + spare) / 10 * 9
            }
            (None, None) => cpu::free_bytes().unwrap_or(isize::MAX as usize) / 10 * 9,
        };
        let budget = Needs { device, pinned: self.max_pinned_bytes };
        let device: Arc<dyn Device> = if let Some(gpu) = gpu {
            let settings = Settings { as_graph: self.mode == Mode::Graph, poison: self.poison, budget };
            Arc::new(Cuda::new(gpu, settings, threads.clone(), activity.clone()))
        } else {
            let name = format!("CPU, {thread_count} thread{}", if thread_count == 1 { "" } else { "s" });
            Arc::new(Cpu { name, threads: threads.clone() })
        };
        trace::emit(|| tracing::info!(device = device.name(), "executor started"));

        let limits = Limits { in_flight: self.max_in_flight, budget, overhead: self.max_instance_bytes };
        let engine = Engine::new(device, threads, activity, limits, self.spin);
        if let Some(card) = engine.device.card() {
            let weak = Arc::downgrade(&engine);
            neighbours::join(card, weak.clone());
            engine.start_idle_trimmer(move |closed| idle_trimmer::keep(&weak, self.release_after, &closed));
        }
        Ok(Executor { engine, cache: Arc::new(PlanCache::new(cached_plans)) })
    }
}
