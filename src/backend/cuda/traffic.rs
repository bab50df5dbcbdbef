//! Tracks the work for which a card's loops must pause, across all executors.
//!
//! A running loop holds up other work in two ways. Some driver calls wait for all running work, and keep every other
//! thread from launching meanwhile: freeing memory, loading a module, destroying a graph, and at times making a stream or
//! a graph. And each loop occupies one of the card's eight hardware queues, so a launch that the driver puts in the same
//! queue waits for the loop to end.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use cudarc::driver::sys;
use parking_lot::Mutex;

use super::driver::call;
use crate::error::Result;

/// Half of the hardware queues stay free for short runs.
pub(super) const LONG_LOOPS: usize = 4;
/// How long paused loops wait for blocking calls, before they take another time slice regardless.
const LONGEST_HOLD: Duration = Duration::from_millis(6);

pub(super) struct Traffic {
    /// The number of threads in blocking driver calls. Kernels read this mapped word directly, because such a call may
    /// also block the thread that would otherwise tell them to pause.
    blockers: &'static AtomicU32,
    /// Runs and waits that are taking long, and so may be queued behind a loop.
    slow: &'static AtomicU32,
    hold_ends: Mutex<Instant>,
    /// Whether the application launches work of its own in this context. Nothing tells when that is queued behind a loop.
    pub is_shared: AtomicBool,
}

/// Adds one to a counter until it is dropped.
#[must_use]
pub(super) struct Counted(&'static AtomicU32);

impl Counted {
    fn new(counter: &'static AtomicU32) -> Self {
        counter.fetch_add(1, Relaxed);
        Self(counter)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Traffic {
    /// For the current context. Its memory lasts as long as the process.
    pub fn new() -> Result<Self> {
        let mut memory = null_mut();
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the driver writes only to `memory`, which is then aligned, large enough and never freed.
        let [blockers, slow] = unsafe {
            call!(cuMemHostAlloc(&mut memory, size_of::<[AtomicU32; 2]>(), flags))?;
            memory.cast::<[u32; 2]>().write([0; 2]);
            &*memory.cast::<[AtomicU32; 2]>()
        };
        Ok(Self { blockers, slow, hold_ends: Mutex::new(Instant::now()), is_shared: AtomicBool::new(false) })
    }

    /// Makes every loop pause while the guard lives. Hold it around calls that may wait for all running work.
    pub fn pause_loops(&self) -> Counted {
        Counted::new(self.blockers)
    }

    pub fn has_blockers(&self) -> bool {
        self.blockers.load(Relaxed) > 0
    }

    /// The device address of the `blockers` count.
    pub fn blockers_address(&self) -> u64 {
        self.blockers.as_ptr().addr() as u64
    }

    /// Keeps a paused loop from resuming while blocking calls go on. Loops that wait together resume together, since
    /// each call would otherwise find one of them running.
    pub fn wait_for_blockers(&self) {
        let mut hold_ends = self.hold_ends.lock();
        if *hold_ends <= Instant::now() {
            *hold_ends = Instant::now() + LONGEST_HOLD;
        }
        let deadline = *hold_ends;
        drop(hold_ends);
        while self.has_blockers() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// Makes a trivial driver call, which blocks only while another thread is in a blocking call. Nothing else reveals
    /// such a call by the application. The context must be current.
    pub fn pass_driver_lock(&self) -> Result<()> {
        // SAFETY: the driver writes only to the temporary.
        unsafe { call!(cuCtxGetLimit(&mut 0, sys::CUlimit::CU_LIMIT_STACK_SIZE)) }
    }

    /// Counts a run or a wait that is taking long.
    pub fn mark_slow(&self) -> Counted {
        Counted::new(self.slow)
    }

    /// Whether any work besides the caller's is slow. The caller must itself be marked slow.
    pub fn has_other_slow_work(&self) -> bool {
        self.slow.load(Relaxed) > 1
    }
}
