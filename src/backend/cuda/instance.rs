//! A GPU instance: the workspace, mailbox and CUDA graph that one run of a program uses at a time.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use smallvec::SmallVec;

use super::Cuda;
use super::binding::Binding;
use super::driver::{Stream, is_out_of_memory};
use super::host_path::HostPath;
use super::launch_graph::LaunchGraph;
use super::launch_streams::{LaunchStreams, launch_on};
use super::streams::Parking;
use super::traffic::Counted;
use super::transfer::StagingSize;
use super::workspace::{Addresses, Mailbox, Workspace};
use crate::abi;
use crate::backend::{Caller, Delivery, Device, Finished, Instance, Job, Leases, Outcome};
use crate::data::{Owner, Spec};
use crate::error::{Error, Memory, Result};
use crate::kernels::{self, FetchArgs};
use crate::launch::{DeviceValue, Grid, Launch};
use crate::plan::{Footprint, Halt, Published};

/// An async worker makes no more launches or patches than this for one run: about 100 µs of work.
const MOST_INLINE_LAUNCHES: usize = 128;
const POISON: u8 = 0xa5;

/// Whether a result uses so little of a large block that freeing the block is worth a copy of tens of microseconds.
fn is_worth_copying_out(value: &DeviceValue, outcome: impl FnOnce() -> Spec) -> bool {
    let held = value.spec.packed_bytes();
    held >= 4 << 20 && outcome().packed_bytes() < held / 8
}

/// Whether the job launches a kernel, and so will write to the mailbox when it ends.
fn publishes(job: &Job, path: HostPath) -> bool {
    job.lowered.launch_count > 0 || matches!(path, HostPath::Fetched(_))
}

pub(super) struct CudaInstance {
    cuda: Arc<Cuda>,
    /// The stream of the run under way.
    stream: Option<Stream>,
    /// The normal-priority and the high-priority stream, between runs.
    parked: [Parking; 2],
    urgent: bool,
    graph: Option<LaunchGraph>,
    direct: Option<LaunchStreams>,
    workspace: Option<Workspace>,
    mailbox: Option<Mailbox>,
    binding: Option<Binding>,
    finish_blocks: bool,
    may_have_committed: Cell<bool>,
    /// Set once the run under way is taking long.
    slow: OnceCell<Counted>,
    /// Present while its run is paused.
    pause: Option<Pause>,
}

struct Pause {
    /// The staging memory that the run released on pausing, and needs again to download its outputs.
    staging: Option<StagingSize>,
}

impl CudaInstance {
    pub fn new(cuda: Arc<Cuda>) -> Self {
        let (graph, direct, workspace, mailbox, binding) = (None, None, None, None, None);
        Self {
            cuda,
            stream: None,
            parked: Default::default(),
            urgent: false,
            graph,
            direct,
            workspace,
            mailbox,
            binding,
            finish_blocks: false,
            may_have_committed: Cell::new(false),
            slow: OnceCell::new(),
            pause: None,
        }
    }

    fn stream(&self) -> &Stream {
        self.stream.as_ref().expect("a run is under way")
    }

    fn mark_slow(&self) {
        self.slow.get_or_init(|| self.cuda.gpu.traffic.mark_slow());
    }

    /// Releases the run's memory and its stream.
    fn end_run(&mut self) {
        self.binding = None;
        self.may_have_committed.set(false);
        self.end_launch();
    }

    /// Releases the stream, which a paused run does not need.
    fn end_launch(&mut self) {
        self.slow.take();
        if let Some(stream) = self.stream.take() {
            *self.parked[usize::from(self.urgent)].lock() = Some(stream);
        }
    }

    fn has_launcher(&self, job: &Job) -> bool {
        if self.cuda.as_graph(job) {
            self.graph.as_ref().is_some_and(|graph| graph.fits(job))
        } else {
            self.direct.as_ref().is_some_and(|direct| direct.is_timed() == job.timed)
        }
    }

    fn has_workspace(&self, footprint: Footprint) -> bool {
        self.workspace.as_ref().is_some_and(|workspace| workspace.footprint == footprint)
    }

    fn has_mailbox(&self, job: &Job) -> bool {
        self.mailbox.as_ref().is_some_and(|mailbox| mailbox.block.bytes >= Mailbox::bytes_for(job))
    }

    /// Creates the mailbox, workspace and graph or streams, unless those of earlier runs will do. Blocks.
    fn prepare(&mut self, job: &Job, path: HostPath, footprint: Footprint) -> Result<()> {
        if publishes(job, path) && !self.has_mailbox(job) {
            let block = self.cuda.pinned.take(Mailbox::bytes_for(job), Caller::OwnThread)?;
            self.mailbox = block.map(|block| Mailbox { block, expected: 0 });
        }
        if job.lowered.launch_count == 0 {
            return Ok(());
        }
        if !self.has_workspace(footprint) {
            self.workspace = None;
            let block = self.cuda.device.take(footprint.bytes(), Caller::OwnThread)?;
            self.workspace = block.map(|block| Workspace { block, footprint, launches: None });
        }
        if self.has_launcher(job) {
            return Ok(());
        }
        let _paused = self.cuda.gpu.traffic.pause_loops();
        if self.cuda.as_graph(job) {
            self.graph = Some(LaunchGraph::new(&self.cuda.gpu, job, self.graph.as_ref())?);
            self.cuda.activity.instantiations.fetch_add(1, Relaxed);
        } else {
            self.direct = Some(LaunchStreams::new(&job.program.schedule, &job.lowered, job.timed)?);
        }
        Ok(())
    }

    /// Reports the driver's lack of memory for a graph or stream as `OutOfMemory`, so that the run can be retried.
    fn while_preparing(&self, job: &Job, error: Error) -> Error {
        match is_out_of_memory(&error).then(|| self.cuda.gpu.free_bytes()) {
            Some(Ok(available)) => {
                Error::OutOfMemory { memory: Memory::Device, needed: self.cuda.instance_bytes(job), available }
            }
            _ => error,
        }
    }

    fn is_prepared(&self, job: &Job, footprint: Footprint) -> bool {
        let can_launch = job.lowered.launch_count == 0 || (self.has_workspace(footprint) && self.has_launcher(job));
        self.urgent == job.urgent && can_launch && self.has_mailbox(job)
    }

    /// Blocks until the device has finished everything that this instance gave it.
    fn settle(&self) -> Result<()> {
        self.stream.iter().try_for_each(Stream::synchronize)?;
        self.parked.iter().try_for_each(|parking| parking.lock().iter().try_for_each(Stream::synchronize))
    }

    /// Takes a stream, unless that would keep an async worker waiting.
    fn take_stream(&mut self, job: &Job, caller: Caller) -> Result<bool> {
        let urgency = usize::from(job.urgent);
        let stream = self.cuda.streams[urgency].take(&self.parked[urgency], &self.cuda.gpu.traffic, caller);
        self.stream = stream.map_err(|error| self.while_preparing(job, error))?;
        Ok(self.stream.is_some())
    }

    /// Makes the workspace ready for a new run.
    fn reset_workspace(&mut self, job: &Job) -> Result<()> {
        let (Some(stream), Some(workspace), Some(binding)) = (&self.stream, &mut self.workspace, &self.binding) else {
            unreachable!("the instance was prepared");
        };
        let (launch_count, footprint) = (job.lowered.launch_count, workspace.footprint);
        let launches =
            workspace.launches.map(|used| used + launch_count).filter(|used| used >> abi::TILE_TAG_BITS == 0);
        // SAFETY: the workspace and the results are this run's alone, and its kernels follow on this stream.
        unsafe {
            if launches.is_none() {
                stream.fill(workspace.block.address, 0, footprint.arena_offset())?;
            }
            if self.cuda.settings.poison {
                stream.fill(workspace.block.address + footprint.arena_offset() as u64, POISON, footprint.arena)?;
                binding.results().try_for_each(|block| stream.fill(block.address, POISON, block.bytes))?;
            }
        }
        workspace.launches = launches.or(Some(launch_count));
        Ok(())
    }

    fn launch(&mut self, job: &Job) -> Result<()> {
        let as_graph = self.cuda.as_graph(job);
        let (Some(stream), Some(workspace), Some(mailbox), Some(binding)) =
            (&self.stream, &self.workspace, &mut self.mailbox, &self.binding)
        else {
            unreachable!("the instance was prepared");
        };
        mailbox.expect(1 + job.lowered.published_words());
        mailbox.permit_loops(true);
        let addresses = Addresses { job, binding, workspace, mailbox, graph: None };
        let (gpu, activity) = (&self.cuda.gpu, &self.cuda.activity);
        match (&mut self.graph, &mut self.direct) {
            (Some(graph), _) if as_graph => {
                activity.graph_launches.fetch_add(1, Relaxed);
                // SAFETY: the graph fits the job, which lasts with the binding until `finish`, or until a drop has settled.
                unsafe { graph.launch(gpu, addresses, stream) }?;
                self.may_have_committed.set(true);
                Ok(())
            }
            (_, Some(direct)) => {
                // SAFETY: as above.
                unsafe { direct.launch(gpu, addresses, stream, activity, &self.may_have_committed) }
            }
            _ => unreachable!("the instance was prepared"),
        }
    }

    /// Launches a paused run again. Its kernels know from the workspace where to carry on.
    fn resume(&mut self, job: &Job, staging: Option<StagingSize>, leases: &mut Leases, caller: Caller) -> Result<bool> {
        match caller {
            Caller::AsyncWorker if staging.is_some() => return Ok(false),
            Caller::AsyncWorker => {}
            Caller::OwnThread => self.cuda.gpu.traffic.wait_for_blockers(),
        }
        if !self.take_stream(job, caller)? {
            return Ok(false);
        }
        if let Some((size, binding)) = staging.zip(self.binding.as_mut()) {
            binding.restore_staging(&self.cuda, size, &mut leases.pinned).inspect_err(|_| self.end_launch())?;
        }
        self.pause = None;
        self.launch(job).map(|()| true)
    }

    fn words(&self) -> &[AtomicU64] {
        self.mailbox.as_ref().map_or(&[], Mailbox::words)
    }

    /// What a run that is done has published.
    fn published<'a>(&'a self, job: &'a Job) -> Published<'a, impl Fn(usize) -> u32> {
        Published { lowered: &job.lowered, word: |word: usize| self.words()[1 + word].load(Relaxed) as u32 }
    }

    /// Whether the launch has ended in a pause.
    fn is_paused(&self, job: &Job) -> bool {
        self.published(job).is_paused(&job.program.work)
    }

    fn outcome(&self, job: &Job, value: &DeviceValue) -> Spec {
        value.outcome(|len| self.published(job).len(len))
    }

    fn copies_out(&self, job: &Job) -> bool {
        job.program.work.outputs.iter().filter(|output| !job.goes_to_host(output)).any(|output| {
            let value = &job.lowered.values[output.value];
            is_worth_copying_out(value, || if self.is_done() { self.outcome(job, value) } else { value.spec })
        })
    }
}

impl Instance for CudaInstance {
    fn start(&mut self, job: &Job, footprint: Footprint, leases: &mut Leases, caller: Caller) -> Result<bool> {
        let _current = self.cuda.gpu.enter()?;
        let launch_count = job.lowered.launch_count;
        let (path, _) = HostPath::of(job, self.cuda.settings.budget.pinned);
        if caller == Caller::AsyncWorker {
            let is_slow = launch_count > MOST_INLINE_LAUNCHES || (job.lowered.has_bodies() && !self.cuda.as_graph(job));
            // A launch would wait for the blocking call.
            let is_blocked = self.cuda.gpu.traffic.has_blockers();
            if !publishes(job, path) || is_slow || is_blocked || !self.is_prepared(job, footprint) {
                return Ok(false);
            }
        } else {
            self.mark_slow();
            if !self.is_prepared(job, footprint) {
                // The previous run's last block may still be clearing the control block.
                self.settle()?;
                self.prepare(job, path, footprint).map_err(|error| self.while_preparing(job, error))?;
                self.urgent = job.urgent;
            }
        }
        if let Some(Pause { staging }) = self.pause {
            return self.resume(job, staging, leases, caller);
        }
        if self.take_stream(job, caller)? {
            self.binding = Binding::allocate(&self.cuda, job, path, leases, caller).inspect_err(|_| self.end_run())?;
        }
        let (Some(binding), Some(stream)) = (&mut self.binding, &self.stream) else {
            self.end_run();
            return Ok(false);
        };
        self.finish_blocks = job.timed || binding.delivery_blocks(job);
        binding.upload(job, stream)?;
        match (binding.fetches(job), &mut self.mailbox) {
            _ if launch_count > 0 => self.reset_workspace(job).and_then(|()| self.launch(job))?,
            (Some(parts), Some(mailbox)) => {
                mailbox.expect(1);
                let args = FetchArgs { parts, mailbox: mailbox.block.address };
                let fetch = Launch::new(kernels::FETCH, Grid::new(1, abi::FETCH_THREADS), args);
                // SAFETY: the job, the binding and the mailbox are kept until `finish`, or until a drop has settled.
                unsafe { launch_on(stream, &self.cuda.gpu, &fetch, &fetch.arguments.bytes) }?;
            }
            (_, mailbox) => {
                mailbox.iter_mut().for_each(|mailbox| mailbox.expect(0));
                stream.synchronize()?;
            }
        }
        Ok(true)
    }

    fn is_done(&self) -> bool {
        self.words().iter().all(|word| word.load(Acquire) != 0)
    }

    fn check(&self, job: &Job) -> Result<()> {
        let _current = self.cuda.gpu.enter()?;
        if job.program.work.has_loops {
            // If another thread's driver call blocks this one, the permit expires, the loops pause, and that call can
            // end.
            self.cuda.gpu.traffic.pass_driver_lock()?;
        }
        if self.stream().is_idle()? && !self.is_done() {
            return Err(Error::Internal("a run ended without publishing its result".into()));
        }
        Ok(())
    }

    fn finish_blocks(&self, job: &Job) -> bool {
        (self.finish_blocks || self.copies_out(job)) && !self.is_paused(job)
    }

    fn update_permit(&self, job: &Job) {
        self.mark_slow();
        let (Some(mailbox), traffic) = (&self.mailbox, &self.cuda.gpu.traffic) else { return };
        if job.wants_pause() || traffic.has_other_slow_work() {
            mailbox.permit_loops(false);
        } else if !traffic.is_shared.load(Relaxed) {
            mailbox.permit_loops(true);
        }
    }

    fn finish(&mut self, job: &mut Job, owner: Arc<dyn Owner>) -> Result<Outcome> {
        if self.is_paused(job) {
            let staging = self.binding.as_mut().and_then(|binding| binding.release_staging(job));
            self.pause = Some(Pause { staging });
            // Commits follow every loop, so they have skipped.
            self.may_have_committed.set(false);
            self.end_launch();
            return Ok(Outcome::Paused { pinned: staging.map_or(0, StagingSize::bytes) });
        }
        let excess = || self.mailbox.as_ref()?.excess();
        let halt = self
            .words()
            .first()
            .and_then(|word| self.published(job).halt(&job.program.work, word.load(Relaxed), excess));
        let needs = self.published(job).needs();
        job.reserved_needs = needs;
        if let Some(halt) = halt {
            self.end_run();
            return if let Halt::Failed(error) = halt { Err(error) } else { Ok(Outcome::NoRoom) };
        }
        let mut times = None;
        let current = self.finish_blocks(job).then(|| self.cuda.gpu.enter()).transpose()?;
        if current.is_some() {
            self.mark_slow();
            self.settle()?;
            times = self.direct.as_ref().filter(|_| job.timed).map(LaunchStreams::times).transpose()?;
        }

        let mut delivery = std::mem::replace(&mut job.delivery, Delivery::Device);
        let mut outputs = SmallVec::new();
        for (index, output) in job.program.work.outputs.iter().enumerate() {
            let value = &job.lowered.values[output.value];
            let spec = self.outcome(job, value);
            assert!(spec.capacity <= value.spec.capacity, "a kernel counted more entries than its result can hold");
            let (Some(binding), Some(stream)) = (&mut self.binding, &self.stream) else {
                unreachable!("the run was started");
            };
            let delivery = if output.updates.is_some() { &mut Delivery::Device } else { &mut delivery };
            outputs.push(match delivery {
                Delivery::Device if output.on_host => binding.download(job, value, spec, None, stream)?,
                Delivery::Device if is_worth_copying_out(value, || spec) => {
                    binding.copied_out(&self.cuda, binding.resident(job, value, spec, owner.clone()), stream)?
                }
                Delivery::Device => binding.resident(job, value, spec, owner.clone()),
                Delivery::Host(spares) => {
                    let spare = spares.iter().position(|spare| spare.0 == index).map(|at| spares.swap_remove(at).1);
                    binding.download(job, value, spec, spare, stream)?
                }
            });
        }
        self.end_run();
        let times = job.timed.then(|| times.unwrap_or_default());
        let on_host = matches!(delivery, Delivery::Host(_));
        Ok(Outcome::Finished(Finished { outputs, times, on_host, commits: Vec::new() }))
    }

    fn may_have_committed(&self) -> bool {
        self.may_have_committed.get()
    }

    fn abandon(&mut self) {
        self.pause = None;
        self.binding = None;
        self.workspace.iter_mut().for_each(|workspace| workspace.launches = None);
    }
}

impl Drop for CudaInstance {
    fn drop(&mut self) {
        let _paused = self.cuda.gpu.traffic.pause_loops();
        // This fails only after a fault, and then no kernel is left running.
        let _current = self.cuda.gpu.enter();
        let _ = self.settle();
        (self.direct, self.graph, self.binding, self.stream) = (None, None, None, None);
        self.parked.iter().for_each(|parking| *parking.lock() = None);
    }
}
