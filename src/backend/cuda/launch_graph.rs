//! Runs a program as one CUDA graph, built once and patched for each run.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;

use super::Gpu;
use super::driver::{Stream, call};
use super::gpu::Function;
use super::symbols::ask;
use super::workspace::Addresses;
use crate::backend::Job;
use crate::error::Result;
use crate::kernels;
use crate::launch::{Grid, Kernel, Launch};

/// A kernel node, and what the executable graph now launches for it.
struct Node {
    handle: sys::CUgraphNode,
    kernel: Kernel,
    function: Arc<Function>,
    grid: Grid,
    arguments: Vec<u8>,
    enabled: bool,
}

impl Node {
    fn with_parameters(&self, call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> Result<()>) -> Result<()> {
        let mut parameters = self.function.parameters(self.kernel, &self.arguments)?;
        call(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function.handle,
            gridDimX: self.grid.blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: self.grid.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.grid.shared_bytes,
            kernelParams: parameters.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        })
    }
}

/// Each task has a chain of as many nodes as it launches at the plan's bounds. A smaller run disables the spare ones.
pub(super) struct LaunchGraph {
    /// Nodes can be patched only while the graph that they came from lasts.
    source: sys::CUgraph,
    executable: sys::CUgraphExec,
    chains: Vec<Vec<Node>>,
    arguments: Vec<u8>,
}

// SAFETY: any one thread at a time may use a graph, and every use takes `&mut self`.
unsafe impl Send for LaunchGraph {}

impl LaunchGraph {
    /// A graph that fits the job, and all that `outgrown` did.
    pub fn new(gpu: &Gpu, job: &Job, outgrown: Option<&Self>) -> Result<Self> {
        let mut graph = Self { source: null_mut(), executable: null_mut(), chains: Vec::new(), arguments: Vec::new() };
        // SAFETY: the driver writes only to the handle.
        unsafe { call!(cuGraphCreate(&mut graph.source, 0)) }?;

        let schedule = &job.program.schedule;
        graph.chains.resize_with(schedule.order.len(), Vec::new);
        // What must finish for each task to be over. One that launches nothing passes on what it follows.
        let mut ends: Vec<Vec<sys::CUgraphNode>> = vec![Vec::new(); schedule.order.len()];
        for &task in &schedule.order {
            let mut after: Vec<_> =
                schedule.assignments[task].follows().flat_map(|earlier| ends[earlier].clone()).collect();
            after.sort_unstable();
            after.dedup();
            let (now, at_bounds) = (&job.lowered.launches[task], &job.program.at_bounds.launches[task]);
            let len = outgrown.map_or(0, |outgrown| outgrown.chains[task].len()).max(now.len()).max(at_bounds.len());
            let spare = Launch::new(kernels::PUBLISH, Grid::new(1, 1), ());
            for launch in now.iter().chain(at_bounds.iter().skip(now.len())).chain(std::iter::repeat(&spare)).take(len)
            {
                let node = graph.add_node(gpu, launch, &after)?;
                after = vec![node.handle];
                graph.chains[task].push(node);
            }
            ends[task] = after;
        }
        // SAFETY: the source is live, and the driver writes only to the handle.
        unsafe { call!(cuGraphInstantiateWithFlags(&mut graph.executable, graph.source, 0)) }?;
        Ok(graph)
    }

    /// The node's addresses are still null: `launch` patches or disables it before it can run.
    fn add_node(&mut self, gpu: &Gpu, launch: &Launch, after: &[sys::CUgraphNode]) -> Result<Node> {
        let (function, arguments) = (gpu.function(launch.kernel)?, launch.arguments.bytes.clone());
        let node =
            Node { handle: null_mut(), kernel: launch.kernel, function, grid: launch.grid, arguments, enabled: true };
        let (mut handle, first) = (null_mut(), if after.is_empty() { std::ptr::null() } else { after.as_ptr() });
        // SAFETY: the dependencies are nodes of this graph, and the driver copies the parameters.
        node.with_parameters(|parameters| unsafe {
            call!(cuGraphAddKernelNode_v2(&mut handle, self.source, first, after.len(), parameters))
        })?;
        Ok(Node { handle, ..node })
    }

    /// Whether every task's launches fit in its chain. A few shapes of run need more than the bounds do.
    pub fn fits(&self, job: &Job) -> bool {
        self.chains.iter().zip(&job.lowered.launches).all(|(chain, launches)| launches.len() <= chain.len())
    }

    /// Patches the nodes that differ from the last run, and launches.
    ///
    /// # Safety
    /// The job must fit, and `addresses` stay valid until it has landed.
    pub unsafe fn launch(&mut self, gpu: &Gpu, job: &Job, addresses: &Addresses<'_>, stream: &Stream) -> Result<()> {
        for (chain, launches) in self.chains.iter_mut().zip(&job.lowered.launches) {
            for (position, node) in chain.iter_mut().enumerate() {
                if node.enabled != (position < launches.len()) {
                    node.enabled = !node.enabled;
                    // SAFETY: the node belongs to this executable's source.
                    unsafe { call!(cuGraphNodeSetEnabled(self.executable, node.handle, node.enabled.into())) }?;
                }
                let Some(launch) = launches.get(position) else { continue };
                addresses.fill_in(&launch.arguments, &mut self.arguments);
                if (node.kernel, node.grid, &node.arguments) == (launch.kernel, launch.grid, &self.arguments) {
                    continue;
                }
                if node.kernel != launch.kernel {
                    (node.kernel, node.function) = (launch.kernel, gpu.function(launch.kernel)?);
                }
                node.grid = launch.grid;
                std::mem::swap(&mut node.arguments, &mut self.arguments);
                // SAFETY: as above. The driver copies the parameters, and they affect only later launches.
                node.with_parameters(|parameters| unsafe {
                    call!(cuGraphExecKernelNodeSetParams_v2(self.executable, node.handle, parameters))
                })?;
            }
        }
        // SAFETY: every enabled node now has this job's addresses, for which the caller vouches.
        unsafe { call!(cuGraphLaunch(self.executable, stream.0)) }
    }
}

impl Drop for LaunchGraph {
    fn drop(&mut self) {
        // SAFETY: nobody else has the handles. The driver refuses a null one, and keeps a running graph until it ends.
        unsafe {
            ask!(cuGraphExecDestroy(self.executable));
            ask!(cuGraphDestroy(self.source));
        }
    }
}
