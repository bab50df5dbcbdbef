//! Runs a program on a GPU. Every call into the driver, and every `unsafe` block, is below this module.
//!
//! The executor keeps a run's inputs, leases and instance until the device has finished the run. That is what keeps
//! every address in a launch valid for as long as a kernel can use it.
#![allow(unsafe_code)]

mod binding;
mod driver;
mod drop_queue;
mod foreign;
mod gpu;
mod host_path;
mod images;
mod instance;
mod kernel_cache;
mod launch_graph;
mod launch_streams;
mod limits;
mod memory;
mod module;
mod streams;
mod symbols;
mod traffic;
mod transfer;
mod workspace;

use std::sync::Arc;

pub(crate) use foreign::Fence;
pub use foreign::Lent;
pub(crate) use gpu::Gpu;

use self::host_path::HostPath;
use self::memory::{BlockCache, block_size};
use self::streams::SharedStreams;
use super::{Activity, Device, Instance, Job, Needs, Retained, Threads};
use crate::error::{Memory, Result};
use crate::graph::Generates;
use crate::launch::Target;
use crate::plan::LoweredBody;

// The device memory that the driver takes for its own objects, as measured on an H100.
const STREAM_BYTES: usize = 560 << 10;
const GRAPH_BRANCH_BYTES: usize = 112 << 10;
const GRAPH_NODE_BYTES: usize = 3 << 10;

pub(crate) struct Settings {
    pub as_graph: bool,
    pub poison: bool,
    pub budget: Needs,
}

pub(crate) struct Cuda {
    gpu: Arc<Gpu>,
    device: Arc<BlockCache>,
    pinned: Arc<BlockCache>,
    /// Ordinary streams, and urgent ones.
    streams: [SharedStreams; 2],
    settings: Settings,
    threads: Arc<Threads>,
    activity: Arc<Activity>,
}

impl Cuda {
    pub fn new(gpu: Arc<Gpu>, settings: Settings, threads: Arc<Threads>, activity: Arc<Activity>) -> Self {
        let device = BlockCache::new(gpu.clone(), Memory::Device, settings.budget.device);
        let pinned = BlockCache::new(gpu.clone(), Memory::Pinned, settings.budget.pinned);
        Self { gpu, device, pinned, streams: [false, true].map(SharedStreams::new), settings, threads, activity }
    }

    fn as_graph(&self, job: &Job) -> bool {
        self.settings.as_graph && !job.timed
    }
}

impl Device for Cuda {
    fn name(&self) -> &str {
        &self.gpu.name
    }

    fn card(&self) -> Option<i32> {
        Some(self.gpu.device)
    }

    fn target(&self) -> Target {
        self.gpu.target
    }

    fn find_kernel(&self, op: &dyn Generates) -> bool {
        self.gpu.find_generated(op)
    }

    fn load_kernel(&self, op: &dyn Generates) -> Result<()> {
        self.gpu.load_generated(op)
    }

    fn needs(&self, job: &Job) -> Needs {
        HostPath::of(job, self.settings.budget.pinned).1
    }

    fn allocation_size(&self, bytes: usize) -> usize {
        if bytes == 0 { 0 } else { block_size(bytes) }
    }

    fn instance_bytes(&self, job: &Job) -> usize {
        let (lowered, branches) = (&job.program.at_bounds, job.program.streams_in_all);
        let copies = |body: &LoweredBody| (launch_graph::unroll_factor(body) - 1) * body.lowered.launch_count;
        let nodes = lowered.launch_count + lowered.bodies.iter().map(copies).sum::<usize>();
        let graph = branches * GRAPH_BRANCH_BYTES + nodes * GRAPH_NODE_BYTES;
        let streams = if self.as_graph(job) { 0 } else { (branches - 1) * STREAM_BYTES };
        streams + if self.settings.as_graph && nodes > 0 { graph } else { 0 }
    }

    fn long_loops(&self) -> usize {
        traffic::LONG_LOOPS
    }

    fn instance(self: Arc<Self>) -> Box<dyn Instance> {
        Box::new(instance::CudaInstance::new(self))
    }

    fn retained(&self) -> Retained {
        Retained {
            cached: Needs { device: self.device.cached_bytes(), pinned: self.pinned.cached_bytes() },
            stream_bytes: self.streams.iter().map(SharedStreams::len).sum::<usize>() * STREAM_BYTES,
            generated_kernels: self.gpu.generated.len(),
        }
    }

    fn discard(&self, instances: Vec<Box<dyn Instance>>) {
        if !instances.is_empty() {
            self.gpu.discard(instances);
        }
    }

    fn trim(&self) {
        // One pause for all three steps. Each would otherwise wait for the loops that resumed after the one before.
        let _paused = self.gpu.traffic.pause_loops();
        self.gpu.free_discarded();
        self.device.trim();
        self.pinned.trim();
    }
}
