//! A compiled graph.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{Stream, StreamExt};

use super::active_run::TRANSFERS;
use super::admission::{INSTANCE_POOL_BYTES, InstanceLimit};
use super::compiled::Compiled;
use super::engine::Engine;
use super::outputs::Outputs;
use super::run::Run;
use super::trace::Trace;
use crate::error::{Cause, Error, Result};
use crate::graph::Graph;
use crate::plan::Program;

/// How [`Executor::compile_with`](crate::Executor::compile_with) compiles a graph. None of it changes a result.
#[derive(Clone, Debug)]
#[must_use]
pub struct PlanOptions {
    streams: usize,
    optimise: bool,
    instances: Option<usize>,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl PlanOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self { streams: 8, optimise: true, instances: None }
    }

    /// The most streams to spread independent nodes over. The default is 8, and no plan uses more than 128.
    pub fn streams(self, streams: usize) -> Self {
        Self { streams, ..self }
    }

    /// Whether to drop nodes that no output needs, share equal ones and fuse neighbours. The default is true.
    pub fn optimise(self, optimise: bool) -> Self {
        Self { optimise, ..self }
    }

    /// The most runs of this plan under way at once, each with a workspace of its own. The default is as many as fit in
    /// 1 GiB at the plan's bounds, but at least 4, which lets transfers overlap with compute. A run whose loop has
    /// been paused counts against a number that you set, and not against the default.
    pub fn instances(self, instances: usize) -> Self {
        Self { instances: Some(instances), ..self }
    }
}

/// What a run of a [`Plan`] takes when its inputs are at their bounds, and its reservations at their first
/// guesses. Smaller inputs take less. Input matrices are taken to have [short rows](crate::Graph::spmv); any other adds up to
/// two kernels to a product, and room for its result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanSummary {
    /// Ops, after optimisation.
    pub nodes: usize,
    /// Streams that they are spread over.
    pub streams: usize,
    /// Kernels that they launch on a GPU, all within one graph launch.
    pub kernels: usize,
    /// Its loops in order, each before those inside it.
    pub loops: Vec<LoopSummary>,
    /// Device memory, beyond the inputs.
    pub bytes: usize,
    /// The part of `bytes` that is not outputs.
    pub workspace_bytes: usize,
}

/// One loop of a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopSummary {
    /// What errors and profiles call its node.
    pub label: String,
    /// Kernels in one pass on a GPU. Those of an inner loop, and of both sides of a branch, count once.
    pub kernels: usize,
}

/// A kernel that was generated for a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GeneratedPtx {
    /// What errors and profiles call the first of the nodes that it computes.
    pub label: String,
    /// A whole PTX module, with the kernel last.
    pub ptx: String,
}

/// A compiled graph, which runs on any inputs within its bounds. Clones are cheap, and many tasks can run it at once.
#[derive(Clone)]
pub struct Plan(pub(super) Arc<Compiled>);

impl Plan {
    /// A run, to bind inputs to and then await.
    pub fn run(&self) -> Run {
        Run::new(self.0.clone())
    }

    /// Runs the plan for each item, which `bind` binds, and yields the outputs in the same order.
    ///
    /// Up to eight runs are under way at once, so their uploads, kernels and downloads overlap.
    ///
    /// # Cancel safety
    /// Dropping the stream drops those runs. Dropping a call of `next` loses nothing.
    pub fn map<S: Stream, B: FnMut(Run, S::Item) -> Run>(
        &self,
        items: S,
        mut bind: B,
    ) -> impl Stream<Item = Result<Outputs>> + use<S, B> {
        let plan = self.clone();
        items.map(move |item| bind(plan.run(), item).submit()).buffered(self.0.instances.most().min(8))
    }

    /// Its size: nodes, streams, kernels and bytes.
    pub fn summary(&self) -> PlanSummary {
        PlanSummary::of(&self.0.program)
    }

    /// The schedule in Graphviz's DOT language: a cluster for each stream, and a dashed edge for each event.
    pub fn to_dot(&self) -> String {
        self.0.program.to_dot()
    }

    /// The kernels that its expressions compile to, in the order of its nodes. On the CPU, they are those for an H100.
    pub fn ptx(&self) -> Vec<GeneratedPtx> {
        self.0.program.ptx().into_iter().map(|(label, ptx)| GeneratedPtx { label, ptx }).collect()
    }

    /// Its generated kernels may still be [loading](Compiled::loading) when this returns.
    pub(super) fn compile(engine: &Arc<Engine>, graph: &Graph, options: PlanOptions) -> Result<Self> {
        static PLANS: AtomicU64 = AtomicU64::new(TRANSFERS + 1);
        if options.streams == 0 || options.instances == Some(0) {
            return Err(Error::Setting("a plan needs at least one stream and one instance"));
        }
        let id = PLANS.fetch_add(1, Relaxed);
        let device = &engine.device;
        let nodes = graph.dag().node_count();
        let span = Trace::new(|| tracing::debug_span!("compile", plan = id, device = device.name(), nodes));
        let program = span.in_scope(|| Program::compile(graph, device.target(), options.streams, options.optimise))?;
        if program.work.outputs.is_empty() {
            return Err(Cause::NoOutputs.into());
        }
        let by_default = InstanceLimit::ShortRuns((INSTANCE_POOL_BYTES / program.at_bounds.bytes().max(1)).max(4));
        let instances = options.instances.map_or(by_default, InstanceLimit::Strict);
        engine.counters.compiled.fetch_add(1, Relaxed);
        Ok(Self(Compiled::new(engine, id, instances, Arc::new(program))))
    }

    /// The plan that uploads and downloads. It has one input and one output, of any type.
    pub(super) fn transfer(engine: &Arc<Engine>) -> Self {
        Self(Compiled::new(engine, TRANSFERS, InstanceLimit::Strict(usize::MAX), engine.identity.clone()))
    }
}

impl PlanSummary {
    fn of(program: &Program) -> Self {
        let (lowered, workspace_bytes) = (&program.at_bounds, program.at_bounds.footprint.bytes());
        Self {
            nodes: program.work.tasks.len(),
            streams: program.schedule.streams,
            kernels: lowered.launch_count,
            loops: program
                .kernels_a_pass(lowered)
                .into_iter()
                .map(|(label, kernels)| LoopSummary { label, kernels })
                .collect(),
            bytes: lowered.bytes(),
            workspace_bytes,
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("id", &self.0.id()).field("summary", &self.summary()).finish()
    }
}
