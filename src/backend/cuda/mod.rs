//! Runs a program on a GPU. Every call into the driver, and every `unsafe` block, is below this module.
//!
//! The executor keeps a run's inputs, leases and instance until the run has landed. That is what keeps every address in
//! a launch valid for as long as a kernel can use it.
#![allow(unsafe_code)]

mod binding;
mod driver;
mod foreign;
mod gpu;
mod instance;
mod launch_graph;
mod launch_streams;
mod memory;
mod transfer;

use std::sync::Arc;

pub use foreign::Lent;
pub(crate) use gpu::Gpu;

use self::binding::Route;
use self::memory::{Pool, size_class};
use super::{Activity, Backend, Instance, Job, Needs, Threads};
use crate::error::Memory;
use crate::launch::Target;

pub(crate) struct Settings {
    pub as_graph: bool,
    pub poison: bool,
    pub budget: Needs,
}

pub(crate) struct Cuda {
    gpu: Arc<Gpu>,
    device: Arc<Pool>,
    pinned: Arc<Pool>,
    settings: Settings,
    threads: Arc<Threads>,
    activity: Arc<Activity>,
}

impl Cuda {
    pub fn new(gpu: Arc<Gpu>, settings: Settings, threads: Arc<Threads>, activity: Arc<Activity>) -> Self {
        let device = Pool::new(gpu.clone(), Memory::Device, settings.budget.device);
        let pinned = Pool::new(gpu.clone(), Memory::Pinned, settings.budget.pinned);
        Self { gpu, device, pinned, settings, threads, activity }
    }
}

impl Backend for Cuda {
    fn name(&self) -> &str {
        &self.gpu.name
    }

    fn target(&self) -> Target {
        self.gpu.target
    }

    fn needs(&self, job: &Job) -> Needs {
        Route::of(job, self.settings.budget.pinned).needs
    }

    fn allocation_size(&self, bytes: usize) -> usize {
        if bytes == 0 { 0 } else { size_class(bytes) }
    }

    fn instance(self: Arc<Self>) -> Box<dyn Instance> {
        Box::new(instance::CudaInstance::new(self))
    }

    fn cached(&self) -> Needs {
        Needs { device: self.device.cached_bytes(), pinned: self.pinned.cached_bytes() }
    }

    fn trim(&self) {
        self.device.trim();
        self.pinned.trim();
    }
}
