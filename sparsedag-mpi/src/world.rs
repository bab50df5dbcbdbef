//! The thread that makes a rank's MPI calls, and the handle that queues collectives for it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};

use futures::FutureExt;
use futures::channel::oneshot;
use sparsedag::Executor;

use crate::error::{Error, ErrorKind, Result};
use crate::link::Link;
use crate::rank::Rank;

type Job = Box<dyn FnOnce(&Rank<'_>) + Send>;

/// This process's place among the ranks of an MPI job.
///
/// Its methods that return a [`Collective`] must be called by every rank, in the same order. They run one after
/// another on a thread of their own, so they never block an async worker.
///
/// Dropping it does what [`shutdown`](Self::shutdown) does, and blocks until that is done.
pub struct World {
    // Fields drop in order: the queue closes, and then the thread is joined.
    queue: mpsc::Sender<Job>,
    thread: RankThread,
    place: Place,
}

/// What the thread reports once every rank has started.
struct Place {
    rank: usize,
    size: usize,
    executor: Executor,
    bytes_sent: Arc<AtomicU64>,
}

struct RankThread {
    /// Joined on drop, since a process that exits before MPI is finalised fails the whole job.
    handle: Option<JoinHandle<()>>,
    ended: oneshot::Receiver<()>,
}

impl Drop for RankThread {
    fn drop(&mut self) {
        let _ = self.handle.take().map(JoinHandle::join);
    }
}

impl World {
    /// Joins the job's other ranks. `executor` is given this rank's number among those on its host, to choose a GPU by.
    /// Take it modulo [`Executor::gpu_count`], since a scheduler may show each rank only its own.
    ///
    /// This starts MPI, which a process can do once, and needs it to grant `MPI_THREAD_FUNNELED`. If the application has
    /// already started it, with `MPI_THREAD_MULTIPLE`, then the application also finalises it, after this world has shut
    /// down. Any lower level is [`ErrorKind::Unavailable`].
    ///
    /// # Cancel safety
    /// Once polled, dropping the future is the same as dropping the world.
    pub async fn start(executor: impl FnOnce(usize) -> sparsedag::Result<Executor> + Send + 'static) -> Result<Self> {
        let (report, reported) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let mut thread = RankThread { handle: None, ended };
        // Declared after the thread, so that it closes first if this future is dropped.
        let (queue, jobs) = mpsc::channel();
        let body = move || {
            serve(Box::new(executor), report, jobs);
            drop(end);
        };
        let spawned = thread::Builder::new().name("sparsedag-mpi".into()).spawn(body);
        thread.handle = Some(spawned.map_err(|error| Error::new(ErrorKind::Unavailable, error))?);
        match Collective(reported).await {
            Ok(place) => Ok(Self { queue, thread, place }),
            Err(error) => (&mut thread.ended).map(|_| Err(error)).await,
        }
    }

    /// This rank's number, from zero.
    pub fn rank(&self) -> usize {
        self.place.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.place.size
    }

    /// The executor that holds this rank's shards.
    pub fn executor(&self) -> &Executor {
        &self.place.executor
    }

    /// The bytes of entries, elements and indices that this rank has sent to others so far.
    pub fn bytes_sent(&self) -> u64 {
        self.place.bytes_sent.load(Relaxed)
    }

    /// Finishes the collectives already called, and leaves the job. A rank that calls another gets
    /// [`ErrorKind::RankLeft`].
    ///
    /// # Cancel safety
    /// Dropping the future is the same as dropping the world.
    pub async fn shutdown(self) {
        let Self { queue, mut thread, .. } = self;
        drop(queue);
        let _ = (&mut thread.ended).await;
    }

    /// Queues `work`, to run if every rank describes its call alike.
    pub(crate) fn collective<T: Send + 'static>(
        &self,
        call: String,
        work: impl FnOnce(&Rank<'_>) -> Result<T> + Send + 'static,
    ) -> Collective<T> {
        let (reply, replied) = oneshot::channel();
        let job = move |rank: &Rank<'_>| drop(reply.send(rank.begin(&call).and_then(|()| work(rank))));
        self.queue.send(Box::new(job)).expect("the thread outlives its queue");
        Collective(replied)
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}

fn serve(
    executor: Box<dyn FnOnce(usize) -> sparsedag::Result<Executor>>,
    report: oneshot::Sender<Result<Place>>,
    jobs: mpsc::Receiver<Job>,
) {
    let link = match Link::open() {
        Ok(link) => link,
        Err(error) => return drop(report.send(Err(error))),
    };
    let work = || match link.agree(executor(link.rank_on_host()).map_err(Error::of_run)) {
        Err(error) => drop(report.send(Err(error))),
        Ok(executor) => {
            let (rank, bytes_sent) = (Rank::new(&link, executor.clone()), link.bytes_sent.clone());
            drop(report.send(Ok(Place { rank: link.rank(), size: link.size(), executor, bytes_sent })));
            jobs.into_iter().for_each(|job| job(&rank));
            rank.leave();
        }
    };
    // After a panic this rank is out of step with the others, which would wait for ever.
    if catch_unwind(AssertUnwindSafe(work)).is_err() {
        link.abort();
    }
}

/// The result of a call that every rank makes.
///
/// # Cancel safety
/// The work is queued by the call itself, not by the first poll, and runs to its end since other ranks depend on it.
/// Dropping this future never blocks, and discards only this rank's result.
#[must_use = "the collective runs anyway, but its result and any error are lost"]
#[derive(Debug)]
pub struct Collective<T>(oneshot::Receiver<Result<T>>);

impl<T> Future for Collective<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.poll_unpin(context).map(|reply| reply.expect("the thread answers every call, or aborts the job"))
    }
}
