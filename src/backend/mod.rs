//! Running a program: on a GPU as a graph or on streams, or on the CPU. No backend knows any op.

mod completion_slot;
pub(crate) mod cpu;
pub(crate) mod cuda;
mod threads;

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{self, Arc};
use std::time::Duration;

use smallvec::SmallVec;

pub(crate) use completion_slot::{CompletionSlot, Polled};
pub(crate) use threads::{Pool, Threads};

use crate::data::{Lease, Owner, Value};
use crate::error::Result;
use crate::graph::Generates;
use crate::launch::Target;
use crate::plan::{Footprint, Lowered, Program, Terminal};

/// One run as a backend sees it: the program, its lowering for this run, and the inputs.
pub(crate) struct Job {
    pub program: Arc<Program>,
    pub lowered: Arc<Lowered>,
    pub inputs: SmallVec<[Value; 4]>,
    pub delivery: Delivery,
    pub urgent: bool,
    pub timed: bool,
    /// Whether the run was queued. If so, another run's thread starts it, and the CPU must not compute it there.
    pub has_waited: bool,
    /// `None` unless the program has loops.
    pub interrupts: Option<Interrupts>,
    /// The most entries that each reservation had to hold. [`Instance::finish`] fills this in.
    pub reserved_needs: Vec<u64>,
}

/// What an executor tells all its loops.
#[derive(Default)]
pub(crate) struct Signals {
    pub is_shut_down: AtomicBool,
    /// Whether loops should pause to let other runs through.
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
        output.on_host || (self.delivers_to_host() && output.updates.is_none())
    }

    pub fn delivers_to_host(&self) -> bool {
        matches!(self.delivery, Delivery::Host(_))
    }
}

/// Where a run's outputs go, apart from those that always go to the host.
pub(crate) enum Delivery {
    Device,
    /// To the host. Each pair is an output's index and a spare value, whose vectors that output reuses.
    Host(Vec<(usize, Value)>),
}

/// The bytes that a run needs besides its instance's workspace.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub device: usize,
    pub pinned: usize,
}

/// A run's [`Needs`], charged to the budgets.
pub(crate) struct Leases {
    pub device: Lease,
    pub pinned: Lease,
}

/// The kind of thread that makes a call. An async worker must not block, whereas the executor's own threads may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    AsyncWorker,
    OwnThread,
}

/// How one launch of a run ended, unless it failed.
pub(crate) enum Outcome {
    Finished(Finished),
    /// A reservation was too small.
    NoRoom,
    /// A loop has paused. The run has released its staging memory, and needs this many pinned bytes back to resume.
    Paused {
        pinned: usize,
    },
}

pub(crate) struct Finished {
    pub outputs: SmallVec<[Value; 2]>,
    /// Present if the job was timed.
    pub times: Option<Times>,
    pub on_host: bool,
    /// The commits that are still to be made, each with the input whose variable it is for.
    pub commits: Vec<(usize, Commit)>,
}

/// A write that the CPU has left to whoever holds a variable's value. Given the only handle to that, it works in place.
pub(crate) type Commit = Box<dyn FnOnce(Value) -> Value + Send + Sync>;

/// When a routine's tasks ran. It is empty for a body that never did.
#[derive(Clone, Debug, Default)]
pub(crate) struct Times {
    /// Each task's first start, counted from the run's start, and its total duration.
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
pub(crate) struct Retained {
    /// Blocks that are free.
    pub cached: Needs,
    /// What the driver takes for the streams that instances share.
    pub stream_bytes: usize,
    pub generated_kernels: usize,
}

/// A GPU, or the CPU's threads.
pub(crate) trait Device: Any + Send + Sync {
    fn name(&self) -> &str;

    /// The card whose memory it shares with other executors, unless it is the CPU.
    fn card(&self) -> Option<i32>;

    fn target(&self) -> Target;

    /// Gives an op its generated kernel if that takes no waiting. Returns false if the op needs `load_kernel` to run.
    fn find_kernel(&self, _op: &dyn Generates) -> bool {
        true
    }

    /// Compiles and loads an op's generated kernel. It blocks.
    fn load_kernel(&self, _op: &dyn Generates) -> Result<()> {
        Ok(())
    }

    fn needs(&self, job: &Job) -> Needs;

    /// The bytes that allocating this many really takes.
    fn allocation_size(&self, bytes: usize) -> usize;

    /// The device memory that the driver takes for an instance that runs this job, outside any budget.
    fn instance_bytes(&self, job: &Job) -> usize;

    /// How many long loops it runs at once. Others wait, paused, for their turn.
    fn long_loops(&self) -> usize;

    /// An instance that allocates nothing until it first starts.
    fn instance(self: Arc<Self>) -> Box<dyn Instance>;

    fn retained(&self) -> Retained;

    /// Has idle instances freed, without blocking.
    fn discard(&self, instances: Vec<Box<dyn Instance>>);

    /// Frees the cached blocks, and what has been discarded. It blocks.
    fn trim(&self);
}

/// The resources that one run of a program uses at a time. The executor calls `start`, polls `is_done`, and then calls
/// `finish`. If the run paused, `start` or `abandon` follows. After a driver error the instance must be dropped, which
/// blocks until the device is done with it. The job holds the inputs, so it must outlive `finish` or that drop.
pub(crate) trait Instance: Send {
    /// Starts or resumes the job in a workspace of this size. Returns false, having launched nothing, if starting might
    /// block an async worker. It can be called again after that, or after running out of memory.
    fn start(&mut self, job: &Job, workspace: Footprint, leases: &mut Leases, caller: Caller) -> Result<bool>;

    /// Whether the launch has ended. This only reads host memory, so it takes nanoseconds.
    fn is_done(&self) -> bool;

    /// Asks the driver whether the device has faulted. Nothing else reveals a fault.
    fn check(&self, job: &Job) -> Result<()>;

    /// Whether `finish` is too slow for an async worker.
    fn finish_blocks(&self, job: &Job) -> bool;

    /// Whether `start` would only hand its work to the compute threads and wait. One of those can then call it, which
    /// saves two thread switches.
    fn only_computes(&self, _job: &Job) -> bool {
        false
    }

    /// Tells the run's loops whether to pause. The reactor calls this about once a millisecond.
    fn update_permit(&self, job: &Job);

    /// Collects the outcome of a launch that is done. Outputs that stay on the device keep `owner` alive.
    fn finish(&mut self, job: &mut Job, owner: Arc<dyn Owner>) -> Result<Outcome>;

    /// Whether the run under way may have written to its variables. If it then fails in the driver, they are lost.
    fn may_have_committed(&self) -> bool {
        false
    }

    /// Forgets a paused run, and is ready for another.
    fn abandon(&mut self);
}
