//! Running a program: on a GPU as a graph or on streams, or on the CPU. No backend knows any op.

pub(crate) mod cpu;
pub(crate) mod cuda;
mod handover;
mod threads;

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{self, Arc};
use std::time::Duration;

use smallvec::SmallVec;

pub(crate) use handover::{Handover, Polled};
pub(crate) use threads::{Task, Threads};

use crate::data::{Lease, Owner, Value};
use crate::error::Result;
use crate::launch::Target;
use crate::plan::{Footprint, Lowered, Program, Terminal};

/// One run.
pub(crate) struct Job {
    pub program: Arc<Program>,
    pub lowered: Arc<Lowered>,
    pub inputs: SmallVec<[Value; 4]>,
    pub delivery: Delivery,
    pub urgent: bool,
    pub timed: bool,
    /// Whether it was queued, so that the thread that starts it is busy with another run.
    pub has_waited: bool,
    /// Absent unless it has loops.
    pub interrupts: Option<Interrupts>,
    /// The most entries that each reservation was asked to hold, once an instance has finished it.
    pub reserved_needs: Vec<u64>,
}

/// What an executor tells all its loops.
#[derive(Default)]
pub(crate) struct Signals {
    pub is_shut_down: AtomicBool,
    /// Whether they should take turns with other runs.
    pub is_contended: AtomicBool,
}

/// Why a run's loops should pause.
#[derive(Clone)]
pub(crate) struct Interrupts {
    pub is_dropped: Arc<AtomicBool>,
    pub signals: Arc<Signals>,
}

impl Interrupts {
    /// Whether the run is no longer wanted, and so will not be resumed.
    pub fn is_cancelled(&self) -> bool {
        self.is_dropped.load(Relaxed) || self.signals.is_shut_down.load(Relaxed)
    }

    pub fn wants_pause(&self) -> bool {
        self.is_cancelled() || self.signals.is_contended.load(Relaxed)
    }
}

impl Job {
    pub fn is_cancelled(&self) -> bool {
        self.interrupts.as_ref().is_some_and(Interrupts::is_cancelled)
    }

    pub fn wants_pause(&self) -> bool {
        self.interrupts.as_ref().is_some_and(Interrupts::wants_pause)
    }

    pub fn goes_to_host(&self, output: &Terminal) -> bool {
        output.on_host || self.delivers_to_host()
    }

    pub fn delivers_to_host(&self) -> bool {
        matches!(self.delivery, Delivery::Host(_))
    }
}

/// Where a run's outputs go, apart from those that always go to the host.
pub(crate) enum Delivery {
    Device,
    /// To the host, reusing the vectors of any value that is given for an output.
    Host(Vec<(usize, Value)>),
}

/// The bytes that a run needs besides its instance's workspace.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub device: usize,
    pub pinned: usize,
}

/// A run's [`Needs`], reserved.
pub(crate) struct Leases {
    pub device: Lease,
    pub pinned: Lease,
}

/// Whether the calling thread can be kept waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    AsyncWorker,
    OwnThread,
}

/// How a start of a run ended, unless it failed.
pub(crate) enum Outcome {
    Finished(Finished),
    /// A reservation was too small.
    NoRoom,
    /// A loop has paused. Resuming it takes this many more pinned bytes, in place of those that it has given back.
    Paused {
        pinned: usize,
    },
}

pub(crate) struct Finished {
    pub outputs: SmallVec<[Value; 2]>,
    /// Present if the job was timed.
    pub times: Option<Times>,
    pub on_host: bool,
}

/// When a routine's tasks ran. It is empty for a body that never did.
#[derive(Clone, Debug, Default)]
pub(crate) struct Times {
    /// When each first started, counted from the run's start, and how long it took in all.
    pub tasks: Vec<(Duration, Duration)>,
    pub bodies: Vec<Times>,
}

impl Times {
    /// Adds a later pass of the same routine.
    pub fn add(&mut self, pass: Self) {
        if self.tasks.is_empty() {
            *self = pass;
        } else {
            self.tasks.iter_mut().zip(pass.tasks).for_each(|((_, total), (_, duration))| *total += duration);
            self.bodies.iter_mut().zip(pass.bodies).for_each(|(body, pass)| body.add(pass));
        }
    }
}

/// What backends count for the executor's statistics.
#[derive(Debug, Default)]
pub(crate) struct Activity {
    pub graph_launches: AtomicU64,
    pub kernel_launches: AtomicU64,
    pub instantiations: AtomicU64,
}

/// What a device keeps for later runs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reserves {
    /// Blocks that are free.
    pub cached: Needs,
    /// What the driver takes for the streams that instances share.
    pub stream_bytes: usize,
}

/// A GPU, or the CPU's threads.
pub(crate) trait Device: Any + Send + Sync {
    fn name(&self) -> &str;

    /// The card whose memory it shares with other executors, unless it is the CPU.
    fn card(&self) -> Option<i32>;

    fn target(&self) -> Target;

    fn needs(&self, job: &Job) -> Needs;

    /// The bytes that allocating this many really takes.
    fn allocation_size(&self, bytes: usize) -> usize;

    /// The device memory that the driver takes for an instance that runs this job, outside any budget.
    fn instance_bytes(&self, job: &Job) -> usize;

    /// How many long loops it runs at once. Others wait, paused, for their turn.
    fn long_loops(&self) -> usize;

    /// An instance that allocates nothing until it first starts.
    fn instance(self: Arc<Self>) -> Box<dyn Instance>;

    fn reserves(&self) -> Reserves;

    /// Has idle instances freed, without blocking.
    fn discard(&self, instances: Vec<Box<dyn Instance>>);

    /// Frees the cached blocks, and what has been discarded. It blocks.
    fn trim(&self);
}

/// What one run of one program at a time needs to itself. A run calls `start`, then `is_done` until it is, then
/// `finish`. If it has paused, it then calls `start` again or `abandon`. After a driver error the instance must be dropped, which blocks until the device has let go of it. The job
/// must last until either, since it holds the inputs.
pub(crate) trait Instance: Send {
    /// Starts or resumes the job in a workspace of this size. Returns false, having launched nothing, if that might keep an async
    /// worker waiting. It can be called again after that, or after running out of memory.
    fn start(&mut self, job: &Job, workspace: Footprint, leases: &mut Leases, caller: Caller) -> Result<bool>;

    /// A look at host memory, which takes nanoseconds.
    fn is_done(&self) -> bool;

    /// Asks the driver, which is the only way that a fault comes to light.
    fn check(&self, job: &Job) -> Result<()>;

    /// Whether `finish` is too slow for an async worker.
    fn finish_blocks(&self, job: &Job) -> bool;

    /// Is called about once a millisecond for a run that `start` left under way, to tell its loops whether to pause.
    fn tend(&self, job: &Job);

    /// How a run that is done has ended. Outputs that are left on the device hold `owner`.
    fn finish(&mut self, job: &mut Job, owner: Arc<dyn Owner>) -> Result<Outcome>;

    /// Forgets a paused run, and is ready for another.
    fn abandon(&mut self);
}
