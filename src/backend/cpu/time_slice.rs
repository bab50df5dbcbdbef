//! How long a run has worked since it started or resumed. Time spent waiting for a core does not count, or on a busy
//! machine even a short loop would be paused again and again.

use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

use crate::abi;

const LENGTH: Duration = Duration::from_nanos(abi::TIME_SLICE_NANOSECONDS as u64);

pub(super) struct TimeSlice {
    pub started: Instant,
    /// The processor time that this thread had used by then.
    thread_time: Duration,
    pub in_pool: Duration,
}

impl TimeSlice {
    pub fn start() -> Self {
        Self { started: Instant::now(), thread_time: ThreadTime::now().as_duration(), in_pool: Duration::ZERO }
    }

    /// Call it on the thread that started the slice. The wall clock comes first, as it needs no system call.
    pub fn is_over(&self) -> bool {
        self.started.elapsed() >= LENGTH && ThreadTime::now().as_duration() - self.thread_time + self.in_pool >= LENGTH
    }
}
