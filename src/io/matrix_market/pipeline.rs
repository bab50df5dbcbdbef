//! Jobs that are made in order, done on several threads, and finished in order.
//!
//! The threads are not rayon's: its global pool is the application's, and a stream can be read only by the thread that
//! has it. So the caller makes the jobs, and helps with the other stages only while it is far enough ahead. Whichever
//! thread is free finishes the job whose turn has come, so making and finishing overlap.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZero;
use std::thread;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::io::error::{Error, Result};

/// The caller does this many jobs alone, since they take less time than starting threads.
const JOBS_ALONE: usize = 2;
/// Enough queued jobs per helper to keep it busy while the caller does a job itself.
const JOBS_A_HELPER: usize = 6;

/// Runs until `make` has no more jobs. `make` may be given a finished job to reuse. Returns the earliest job's error.
pub(super) fn run<J: Send + 'static>(
    most_threads: Option<usize>,
    mut make: impl FnMut(Option<J>) -> Result<Option<J>>,
    work: impl Fn(&mut J) + Sync,
    mut finish: impl FnMut(&mut J) -> Result<()> + Send,
) -> Result<()> {
    const OWN: &str = "every job came from `make`";
    run_boxed(
        most_threads,
        &mut |spare| Ok(make(spare.map(|job| *job.downcast().expect(OWN)))?.map(|job| Box::new(job) as Job)),
        &|job| work(job.downcast_mut().expect(OWN)),
        &mut |job| finish(job.downcast_mut().expect(OWN)),
    )
}

/// With its type erased, so that the threads and queues are compiled once and not for each element type.
type Job = Box<dyn Any + Send>;

fn run_boxed(
    mut most_threads: Option<usize>,
    make: &mut dyn FnMut(Option<Job>) -> Result<Option<Job>>,
    work: &(dyn Fn(&mut Job) + Sync),
    finish: Finish<'_>,
) -> Result<()> {
    let pipeline = Pipeline::new(work, finish);
    let end = thread::scope(|scope| {
        let _closing = Closing(&pipeline);
        let mut helpers = 0;
        let mut made = 0;
        let end = loop {
            let mut jobs = pipeline.help_until(made - usize::min(made, JOBS_A_HELPER * helpers));
            if jobs.closed {
                break Ok(());
            }
            let (spare, all_are_busy) = (jobs.spare.pop(), jobs.idle_helpers == 0);
            drop(jobs);
            match make(spare) {
                Ok(Some(job)) => pipeline.offer(made, job),
                end => break end.map(drop),
            }
            made += 1;
            if made > JOBS_ALONE && all_are_busy && helpers + 1 < *most_threads.get_or_insert_with(core_count) {
                let helper = thread::Builder::new().name("sparsedag-read".into());
                helpers += usize::from(helper.spawn_scoped(scope, || pipeline.serve()).is_ok());
            }
        };
        drop(pipeline.help_until(made));
        end
    });
    pipeline.jobs.into_inner().failure.map_or(end, Err)
}

fn core_count() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

type Finish<'a> = &'a mut (dyn FnMut(&mut Job) -> Result<()> + Send);

struct Pipeline<'a> {
    work: &'a (dyn Fn(&mut Job) + Sync),
    finish: Mutex<Finish<'a>>,
    jobs: Mutex<Jobs>,
    /// Helpers wait for this,
    offered: Condvar,
    /// and the caller for this.
    finished: Condvar,
}

struct Jobs {
    waiting: VecDeque<(usize, Job)>,
    done: BTreeMap<usize, Job>,
    /// The number of the job to finish next. It advances only afterwards, so no two are finished at once.
    turn: usize,
    spare: Vec<Job>,
    idle_helpers: usize,
    closed: bool,
    failure: Option<Error>,
}

impl<'a> Pipeline<'a> {
    fn new(work: &'a (dyn Fn(&mut Job) + Sync), finish: Finish<'a>) -> Self {
        let (waiting, done, spare) = Default::default();
        let jobs = Mutex::new(Jobs { waiting, done, turn: 0, spare, idle_helpers: 0, closed: false, failure: None });
        Self { work, finish: Mutex::new(finish), jobs, offered: Condvar::new(), finished: Condvar::new() }
    }

    fn offer(&self, number: usize, job: Job) {
        self.jobs.lock().waiting.push_back((number, job));
        self.offered.notify_one();
    }

    fn serve(&self) {
        let _closing = Closing(self);
        let mut jobs = self.jobs.lock();
        while !jobs.closed {
            if !self.advance(&mut jobs) {
                jobs.idle_helpers += 1;
                self.offered.wait(&mut jobs);
                jobs.idle_helpers -= 1;
            }
        }
    }

    /// Returns when `count` jobs are finished, or one has failed.
    fn help_until(&self, count: usize) -> MutexGuard<'_, Jobs> {
        let mut jobs = self.jobs.lock();
        while !jobs.closed && jobs.turn < count {
            if !self.advance(&mut jobs) {
                self.finished.wait(&mut jobs);
            }
        }
        jobs
    }

    /// Takes one job a stage further, if any can be.
    fn advance(&self, jobs: &mut MutexGuard<'_, Jobs>) -> bool {
        let turn = jobs.turn;
        if let Some(mut job) = jobs.done.remove(&turn) {
            match MutexGuard::unlocked(jobs, || self.finish.lock()(&mut job)) {
                Ok(()) => jobs.turn += 1,
                Err(error) => (jobs.failure, jobs.closed) = (Some(error), true),
            }
            jobs.spare.push(job);
            self.finished.notify_one();
        } else if let Some((number, mut job)) = jobs.waiting.pop_front() {
            MutexGuard::unlocked(jobs, || (self.work)(&mut job));
            jobs.done.insert(number, job);
        } else {
            return false;
        }
        true
    }
}

/// Stops every thread when one exits, even by a panic.
struct Closing<'p, 'a>(&'p Pipeline<'a>);

impl Drop for Closing<'_, '_> {
    fn drop(&mut self) {
        self.0.jobs.lock().closed = true;
        self.0.offered.notify_all();
        self.0.finished.notify_all();
    }
}
