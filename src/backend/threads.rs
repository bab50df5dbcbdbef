//! The executor's own threads. They start when first needed, so the executor works under any runtime.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Handle, Runtime};

/// The thread pools. Each kind of work has its own, so that one kind cannot keep another waiting.
#[derive(Clone, Copy)]
pub(crate) enum Pool {
    /// Blocking steps of runs in flight. A run takes one step at a time, so one thread per run is enough.
    Step,
    /// Compiling or lowering, which more threads than cores would not speed up.
    Planning,
    /// Having the driver compile generated kernels. That takes far longer than lowering a run, which must not wait for it.
    Loading,
    /// Work that mostly waits, or lasts as long as the executor does.
    Waiting,
}

type Work = Box<dyn FnOnce() + Send>;

/// Every thread comes from a private tokio runtime's blocking pool, which grows on demand and can join them all.
pub(crate) struct Threads {
    compute_threads: usize,
    max_in_flight: usize,
    compute: Mutex<Option<Arc<ThreadPool>>>,
    /// The urgent work that no compute thread has taken yet, and the rest. Rayon's own queue has no priorities.
    queues: Arc<Mutex<[VecDeque<Work>; 2]>>,
    /// One runtime for each [`Pool`].
    blocking: Mutex<[Option<Runtime>; 4]>,
}

/// Runs the work on a new thread if a runtime discards it while shutting down. Losing the work would leave a run
/// pending, or free memory that is in use.
struct MustRun<W: FnOnce() + Send + 'static>(Option<W>);

impl<W: FnOnce() + Send + 'static> MustRun<W> {
    fn run(mut self) {
        self.0.take().into_iter().for_each(|work| work());
    }
}

impl<W: FnOnce() + Send + 'static> Drop for MustRun<W> {
    fn drop(&mut self) {
        self.0.take().map(std::thread::spawn);
    }
}

impl Threads {
    pub fn new(compute_threads: usize, max_in_flight: usize) -> Self {
        Self {
            compute_threads,
            max_in_flight,
            compute: Mutex::default(),
            queues: Arc::default(),
            blocking: Mutex::default(),
        }
    }

    pub fn compute_threads(&self) -> usize {
        self.compute_threads
    }

    fn handle(&self, pool: Pool) -> Handle {
        const UNLIMITED: usize = 1 << 16;
        let most = match pool {
            Pool::Step => self.max_in_flight.min(UNLIMITED),
            Pool::Planning | Pool::Loading => self.compute_threads,
            Pool::Waiting => UNLIMITED,
        };
        let start = || {
            let mut builder = Builder::new_current_thread();
            builder.thread_name("sparsedag").max_blocking_threads(most).thread_keep_alive(Duration::from_secs(5));
            builder.build().expect("a runtime without drivers needs nothing from the system")
        };
        self.blocking.lock()[pool as usize].get_or_insert_with(start).handle().clone()
    }

    /// Runs `work` on a thread that may block, even if the threads are being joined or dropped.
    pub fn spawn(&self, pool: Pool, work: impl FnOnce() + Send + 'static) {
        let work = MustRun(Some(work));
        self.handle(pool).spawn_blocking(move || work.run());
    }

    fn compute_pool(&self) -> Arc<ThreadPool> {
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.compute_threads).spawn_handler(|thread| {
                self.spawn(Pool::Waiting, || thread.run());
                Ok(())
            });
            // Rayon would abort the process. Tokio's pools, like this, let a thread outlive its work's panic.
            Arc::new(builder.panic_handler(drop).build().expect("the handler cannot fail"))
        };
        self.compute.lock().get_or_insert_with(start).clone()
    }

    /// Runs `work`, and blocks until it ends, with rayon's parallel calls spread over the compute threads.
    pub fn compute<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.compute_pool().install(work)
    }

    /// As `compute`, without waiting for it. Urgent work goes ahead of what is waiting.
    pub fn spawn_compute(&self, is_urgent: bool, work: impl FnOnce() + Send + 'static) {
        self.queues.lock()[usize::from(!is_urgent)].push_back(Box::new(work));
        let queues = self.queues.clone();
        self.compute_pool().spawn(move || {
            let next = queues.lock().iter_mut().find_map(VecDeque::pop_front);
            next.expect("each job has queued some work")();
        });
    }

    /// Runs `work` on the first item here and on the others on the compute threads, and blocks until all have ended.
    pub fn for_each<T: Send>(&self, items: &mut [T], work: impl Fn(&mut T) + Sync) {
        match items {
            [] => {}
            [only] => work(only),
            [first, others @ ..] => self.compute_pool().in_place_scope(|scope| {
                others.iter_mut().for_each(|item| scope.spawn(|_| work(item)));
                work(first);
            }),
        }
    }

    /// Blocks until every thread has ended. It must not be called from one of them.
    pub fn join(&self) {
        // Take the runtimes first, so that a compute pool that starts meanwhile cannot occupy their threads.
        let runtimes = std::mem::take(&mut *self.blocking.lock());
        drop(self.compute.lock().take());
        drop(runtimes);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.blocking.get_mut().iter_mut().filter_map(Option::take).for_each(Runtime::shutdown_background);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::{Pool, Threads};

    #[test]
    fn urgent_work_goes_ahead_of_what_is_waiting() {
        let (threads, (done, reports), (open, gate)) = (Threads::new(1, 1), mpsc::channel(), mpsc::channel());
        threads.spawn_compute(true, move || gate.recv().unwrap());
        for (name, is_urgent) in [('c', false), ('a', true), ('d', false), ('b', true)] {
            let done = done.clone();
            threads.spawn_compute(is_urgent, move || done.send(name).unwrap());
        }
        open.send(()).unwrap();
        assert_eq!(String::from_iter(reports.iter().take(4)), "abcd");
    }

    #[test]
    fn work_runs_even_as_the_threads_end() {
        let (done, reports) = mpsc::channel();
        for _ in 0..100 {
            let (threads, done) = (Threads::new(1, 1), done.clone());
            std::thread::scope(|scope| {
                scope.spawn(|| threads.join());
                threads.compute(|| ());
            });
            threads.spawn(Pool::Step, move || done.send(()).unwrap());
        }
        drop(done);
        assert_eq!(reports.iter().count(), 100);
    }
}
