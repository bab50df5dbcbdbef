//! Runs a program as one CUDA graph, built once and patched for each run.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::CUgraphConditionalNodeType::{CU_GRAPH_COND_TYPE_IF, CU_GRAPH_COND_TYPE_WHILE};
use cudarc::driver::sys::{self, CUgraphConditionalNodeType};
use rustc_hash::FxHashSet;

use super::Gpu;
use super::driver::{Stream, call};
use super::module::Function;
use super::symbols::ask;
use super::workspace::{Addresses, InGraph};
use crate::backend::Job;
use crate::error::Result;
use crate::kernels::{self, idle};
use crate::launch::{Grid, Kernel, Launch, Target};
use crate::plan::{Lowered, LoweredBody, Program, Routine, Task};

/// A kernel node, and what the executable graph now launches for it.
struct Node {
    handle: sys::CUgraphNode,
    kernel: Kernel,
    function: Arc<Function>,
    grid: Grid,
    arguments: Vec<u8>,
    enabled: bool,
    /// Whether it launches an empty kernel when it is spare, and is never disabled. A kernel that starts early waits
    /// only for its predecessor, and a disabled node would break that chain of waits.
    idles: bool,
}

impl Node {
    /// Whether its grid will do in place of `wanted`. Changing a grid costs the driver about a microsecond, which is more than
    /// spare blocks do if they all start at once.
    fn can_keep_grid(&self, wanted: Grid, target: Target) -> bool {
        const RESIDENT_THREADS: usize = 1536;
        let Grid { blocks, threads, shared_bytes, .. } = self.grid;
        let covers = blocks >= wanted.blocks && threads == wanted.threads && shared_bytes >= wanted.shared_bytes;
        wanted.may_grow
            && !self.idles
            && covers
            && blocks as usize * threads as usize <= target.multiprocessors * RESIDENT_THREADS
    }

    fn with_parameters(&self, call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> Result<()>) -> Result<()> {
        let mut parameters = self.function.parameters(&self.kernel, &self.arguments)?;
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

/// The graph nodes of one routine. Each list of launches has a chain with as many nodes as the plan's bounds need, so a
/// smaller run leaves some nodes spare.
#[derive(Default)]
struct RoutineNodes {
    chains: Vec<Vec<Node>>,
    /// For each body, the nodes of each unrolled pass.
    bodies: Vec<Vec<RoutineNodes>>,
}

pub(super) struct LaunchGraph {
    /// Nodes can be patched only while the graph that they came from lasts.
    source: sys::CUgraph,
    executable: sys::CUgraphExec,
    nodes: RoutineNodes,
    /// The handle of each conditional node.
    conditionals: Vec<u64>,
    arguments: Vec<u8>,
    /// Keeps the generated kernels loaded until the graph has been destroyed.
    _program: Arc<Program>,
}

// SAFETY: any one thread at a time may use a graph, and every use takes `&mut self`.
unsafe impl Send for LaunchGraph {}

/// The node's addresses are still null: `launch` patches or disables it before it can run.
fn add_kernel(gpu: &Gpu, graph: sys::CUgraph, launch: &Launch) -> Result<Node> {
    let function = gpu.function(&launch.kernel)?;
    let arguments = launch.arguments.bytes.clone();
    let node = Node {
        handle: null_mut(),
        kernel: launch.kernel.clone(),
        function,
        grid: launch.grid,
        arguments,
        enabled: true,
        idles: false,
    };
    let mut handle = null_mut();
    // SAFETY: the driver copies the parameters.
    node.with_parameters(|parameters| unsafe {
        call!(cuGraphAddKernelNode_v2(&mut handle, graph, std::ptr::null(), 0, parameters))
    })?;
    Ok(Node { handle, ..node })
}

/// With `is_early`, `to` is launched while `from` still runs, and must wait for it by itself.
fn add_edge(graph: sys::CUgraph, [from, to]: [sys::CUgraphNode; 2], is_early: bool) -> Result<()> {
    const PROGRAMMATIC: u8 = 1;
    let kind = if is_early { PROGRAMMATIC } else { 0 };
    let edge = sys::CUgraphEdgeData { from_port: kind, to_port: 0, type_: kind, reserved: [0; 5] };
    // SAFETY: both are nodes of this graph, and the driver only reads the rest.
    unsafe { call!(cuGraphAddDependencies_v2(graph, &from, &to, &edge, 1)) }
}

/// Adds a node that runs a body if, or for as long as, kernels set `conditional`. Returns it, and the body's empty graph.
fn add_conditional(
    graph: sys::CUgraph,
    kind: CUgraphConditionalNodeType,
    after: sys::CUgraphNode,
    conditional: &mut u64,
) -> Result<(sys::CUgraphNode, sys::CUgraph)> {
    let (mut node, mut context) = (null_mut(), null_mut());
    // SAFETY: zeros are valid parameters, and the driver writes only to them and to the handles. It then points
    // `phGraph_out` at the body, which the node owns.
    unsafe {
        call!(cuCtxGetCurrent(&mut context))?;
        call!(cuGraphConditionalHandleCreate(conditional, graph, context, 0, 0))?;
        let mut parameters: sys::CUgraphNodeParams = std::mem::zeroed();
        parameters.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
        parameters.__bindgen_anon_1.conditional = sys::CUDA_CONDITIONAL_NODE_PARAMS {
            handle: *conditional,
            type_: kind,
            size: 1,
            phGraph_out: null_mut(),
            ctx: context,
        };
        call!(cuGraphAddNode_v2(&mut node, graph, &after, std::ptr::null(), 1, &mut parameters))?;
        Ok((node, *parameters.__bindgen_anon_1.conditional.phGraph_out))
    }
}

/// How many passes one iteration of a WHILE node makes. An iteration costs about as much as five small kernels. Passes
/// beyond the loop's end are still launched and have to skip, so only small bodies are unrolled.
pub(super) fn unroll_factor(body: &LoweredBody) -> usize {
    let blocks = body.lowered.launches.iter().flatten().map(|launch| u64::from(launch.grid.blocks));
    match (body.lowered.launch_count, blocks.sum()) {
        _ if !body.can_overshoot => 1,
        (..=6, ..=2048) => 8,
        (..=24, ..=8192) => 4,
        _ => 1,
    }
}

/// Kernels that a run launches whatever its sizes, as a rule.
const STEADY: &[Kernel] = &[
    kernels::GATE.untyped(),
    kernels::COPY_PARTS.untyped(),
    kernels::CHECK_SLOTS.untyped(),
    kernels::FIND_ROW_SPANS.untyped(),
    kernels::MEASURE_CHOSEN_LINES.untyped(),
    kernels::COPY_LINES.untyped(),
    kernels::COPY_LIVE_ROWS.untyped(),
    kernels::VACATE_TABLE.untyped(),
    kernels::INSERT_KEYS.untyped(),
    kernels::FIRST_SEEN.untyped(),
    kernels::MAKE_FEW_EDITS.untyped(),
    kernels::MAKE_MANY_EDITS.untyped(),
    kernels::COUNT_EDITS.untyped(),
    kernels::SPLICE_EDITS.untyped(),
];

/// A graph that is being filled.
struct Builder<'a> {
    gpu: &'a Gpu,
    graph: sys::CUgraph,
    conditionals: &'a mut [u64],
    is_body: bool,
    /// The kernel nodes that are never disabled.
    idling: FxHashSet<sys::CUgraphNode>,
    /// The last nodes added so far, on which the next unrolled pass depends.
    ends: Vec<sys::CUgraphNode>,
}

impl<'a> Builder<'a> {
    fn new(gpu: &'a Gpu, graph: sys::CUgraph, conditionals: &'a mut [u64], is_body: bool) -> Self {
        Self { gpu, graph, conditionals, is_body, idling: FxHashSet::default(), ends: Vec::new() }
    }

    /// Adds a routine's nodes: enough for this run, for the plan's bounds, and for every run that `outgrown` could
    /// hold.
    fn add_routine(
        &mut self,
        Routine { work, schedule, phases, .. }: &Routine,
        [now, at_bounds]: [&Lowered; 2],
        outgrown: Option<&RoutineNodes>,
    ) -> Result<RoutineNodes> {
        let mut nodes = RoutineNodes::default();
        let tasks = schedule.order.len();
        let lists = now.launches.len();
        nodes.chains.resize_with(lists, Vec::new);
        nodes.bodies.resize_with(now.bodies.len(), Vec::new);
        // The last nodes of each list. A list that launches nothing takes those of its predecessors.
        let mut ends: Vec<Vec<sys::CUgraphNode>> = vec![Vec::new(); lists];
        for list in schedule.order.iter().copied().chain(tasks..lists) {
            let earlier = match schedule.assignments.get(list) {
                Some(assignment) => Vec::from_iter(assignment.follows()),
                None if list == tasks => schedule.last_tasks(),
                None => vec![list - 1],
            };
            let mut after = Vec::from_iter(earlier.into_iter().flat_map(|earlier| ends[earlier].clone()));
            after.sort_unstable();
            after.dedup();
            let own = &now.launches[list];
            let most = &at_bounds.launches[list];
            let spare = idle();
            let len = outgrown.map_or(0, |outgrown| outgrown.chains[list].len()).max(own.len()).max(most.len());
            let is_ours = !work.tasks.get(list).is_some_and(Task::is_custom);
            let mut launches = own.iter().chain(most.iter().skip(own.len())).chain(std::iter::repeat(&spare)).take(len);
            while let Some(launch) = launches.next() {
                if nodes.chains[list].len() + 1 == len {
                    after.extend(phases.ends_after(list).into_iter().flat_map(|earlier| &ends[earlier]));
                }
                let node = self.add_launch(launch, &after, is_ours)?;
                after = vec![node.handle];
                nodes.chains[list].push(node);
                if let Some(number) = launch.guards {
                    after = vec![self.add_guarded(number, after[0], &mut launches, &mut nodes.chains[list])?];
                }
                if let Some(index) = launch.opens {
                    let body = &now.bodies[index];
                    let outgrown = outgrown.map(|outgrown| &outgrown.bodies[index][0]);
                    let (node, inner) = add_conditional(
                        self.graph,
                        CU_GRAPH_COND_TYPE_WHILE,
                        after[0],
                        &mut self.conditionals[body.number],
                    )?;
                    let mut inner = Builder::new(self.gpu, inner, self.conditionals, true);
                    let largest = &at_bounds.bodies[index];
                    let lowerings = [&body.lowered, &largest.lowered];
                    let passes = (0..unroll_factor(largest).min(unroll_factor(body)))
                        .map(|_| inner.add_routine(&body.routine, lowerings, outgrown));
                    (after, nodes.bodies[index]) = (vec![node], passes.collect::<Result<_>>()?);
                }
            }
            ends[list] = after;
        }
        self.ends = ends.pop().unwrap_or_default();
        Ok(nodes)
    }

    /// Adds an IF node after `guard`, with these launches inside it, and returns that node.
    fn add_guarded<'l>(
        &mut self,
        conditional: usize,
        guard: sys::CUgraphNode,
        launches: impl Iterator<Item = &'l Launch>,
        chain: &mut Vec<Node>,
    ) -> Result<sys::CUgraphNode> {
        let (node, inner) =
            add_conditional(self.graph, CU_GRAPH_COND_TYPE_IF, guard, &mut self.conditionals[conditional])?;
        let mut inner = Builder::new(self.gpu, inner, self.conditionals, false);
        for launch in launches {
            let added = inner.add_launch(launch, &[], false)?;
            inner.ends = vec![added.handle];
            chain.push(added);
        }
        Ok(node)
    }

    fn add_launch(&mut self, launch: &Launch, after: &[sys::CUgraphNode], is_ours: bool) -> Result<Node> {
        let node = add_kernel(self.gpu, self.graph, launch)?;
        let after = if after.is_empty() { &self.ends } else { after };
        // Outside a body, most launches come and go with a run's sizes, and a disabled node costs less than an idle one.
        let is_steady = matches!(launch.kernel, Kernel::Generated(_)) || STEADY.contains(&launch.kernel);
        let idles = self.is_body || (is_steady && is_ours);
        let follows_one_that_idles = matches!(after, [only] if self.idling.contains(only));
        let is_early = idles && is_ours && follows_one_that_idles && self.gpu.target.starts_kernels_early;
        after.iter().try_for_each(|&earlier| add_edge(self.graph, [earlier, node.handle], is_early))?;
        self.idling.extend(idles.then_some(node.handle));
        Ok(Node { idles, ..node })
    }
}

impl RoutineNodes {
    fn fits(&self, lowered: &Lowered) -> bool {
        self.chains.iter().zip(&lowered.launches).all(|(chain, launches)| launches.len() <= chain.len())
            && self.bodies.iter().zip(&lowered.bodies).all(|(passes, body)| passes[0].fits(&body.lowered))
    }

    /// Patches the nodes that differ from the last run's.
    ///
    /// # Safety
    /// The nodes must belong to the source of `executable`.
    unsafe fn patch(
        &mut self,
        (gpu, executable): (&Gpu, sys::CUgraphExec),
        lowered: &Lowered,
        addresses: &Addresses<'_>,
        arguments: &mut Vec<u8>,
    ) -> Result<()> {
        for (chain, launches) in self.chains.iter_mut().zip(&lowered.launches) {
            let mut spare_nodes = chain.len() - launches.len();
            let is_plain = |launch: &Launch| launch.opens.is_none() && launch.guards.is_none();
            let may_skip = spare_nodes > 0 && launches.iter().all(is_plain);
            let mut launches = launches.iter().peekable();
            for position in 0..chain.len() {
                // Changing a node's kernel is slow too, so a launch waits for a later node that has its kernel.
                let candidates = &chain[position..=position + spare_nodes.min(chain.len() - 1 - position)];
                let has_later_node = |launch: &Launch| {
                    let own = candidates.iter().position(|node| node.idles || node.kernel == launch.kernel);
                    own.is_some_and(|own| own > 0 && !candidates[own].idles)
                };
                let launch = launches.next_if(|launch| !(may_skip && has_later_node(launch)));
                spare_nodes -= usize::from(launch.is_none());
                let node = &mut chain[position];
                let spare = (node.idles && launch.is_none()).then(idle);
                let launch = launch.or(spare.as_ref());
                if node.enabled != launch.is_some() {
                    node.enabled = !node.enabled;
                    // SAFETY: the caller vouches for the node.
                    unsafe { call!(cuGraphNodeSetEnabled(executable, node.handle, node.enabled.into())) }?;
                }
                let Some(launch) = launch else { continue };
                addresses.fill_in(&launch.arguments, arguments);
                if (&node.kernel, node.grid, &node.arguments) == (&launch.kernel, launch.grid, &*arguments) {
                    continue;
                }
                if node.kernel != launch.kernel {
                    (node.kernel, node.function) = (launch.kernel.clone(), gpu.function(&launch.kernel)?);
                    node.grid = launch.grid;
                } else if node.arguments == *arguments || !node.can_keep_grid(launch.grid, gpu.target) {
                    node.grid = launch.grid;
                }
                std::mem::swap(&mut node.arguments, arguments);
                // SAFETY: as above. The driver copies the parameters, and they affect only later launches.
                node.with_parameters(|parameters| unsafe {
                    call!(cuGraphExecKernelNodeSetParams_v2(executable, node.handle, parameters))
                })?;
            }
        }
        for (passes, body) in self.bodies.iter_mut().zip(&lowered.bodies) {
            for (unrolled_pass, nodes) in (0..).zip(passes) {
                let addresses =
                    Addresses { graph: addresses.graph.map(|graph| InGraph { unrolled_pass, ..graph }), ..*addresses };
                // SAFETY: a body's nodes belong to the same source.
                unsafe { nodes.patch((gpu, executable), &body.lowered, &addresses, arguments) }?;
            }
        }
        Ok(())
    }
}

impl LaunchGraph {
    /// Builds a graph that can hold the job, and every run that the `outgrown` graph could.
    pub fn new(gpu: &Gpu, job: &Job, outgrown: Option<&Self>) -> Result<Self> {
        let (conditionals, nodes) = (vec![0; job.lowered.reports.conditionals], RoutineNodes::default());
        let mut graph = Self {
            source: null_mut(),
            executable: null_mut(),
            nodes,
            conditionals,
            arguments: Vec::new(),
            _program: job.program.clone(),
        };
        // SAFETY: the driver writes only to the handle.
        unsafe { call!(cuGraphCreate(&mut graph.source, 0)) }?;
        let lowerings = [&*job.lowered, &job.program.at_bounds];
        let outgrown = outgrown.map(|outgrown| &outgrown.nodes);
        let mut builder = Builder::new(gpu, graph.source, &mut graph.conditionals, false);
        graph.nodes = builder.add_routine(&job.program, lowerings, outgrown)?;
        // SAFETY: the source is live, and the driver writes only to the handle.
        unsafe { call!(cuGraphInstantiateWithFlags(&mut graph.executable, graph.source, 0)) }?;
        Ok(graph)
    }

    /// Whether every list of launches fits in its chain. A few shapes of run need more than the bounds do.
    pub fn fits(&self, job: &Job) -> bool {
        self.nodes.fits(&job.lowered)
    }

    /// # Safety
    /// The job must fit, and `addresses` stay valid until the device has finished it.
    pub unsafe fn launch(&mut self, gpu: &Gpu, addresses: Addresses<'_>, stream: &Stream) -> Result<()> {
        let graph =
            InGraph { conditionals: &self.conditionals, blockers: gpu.traffic.blockers_address(), unrolled_pass: 0 };
        let addresses = Addresses { graph: Some(graph), ..addresses };
        // SAFETY: the nodes are this graph's. Once patched, each that is enabled has this job's addresses.
        unsafe {
            self.nodes.patch((gpu, self.executable), &addresses.job.lowered, &addresses, &mut self.arguments)?;
            call!(cuGraphLaunch(self.executable, stream.0))
        }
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
