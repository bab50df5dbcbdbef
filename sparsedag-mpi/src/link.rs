//! The MPI calls. All of them block, and every rank must make the same ones in the same order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use mpi::datatype::PartitionMut;
use mpi::environment::{self, Threading, Universe};
use mpi::request::{self, WaitGuard};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use sparsedag::MAX_ENTRIES;

use crate::error::{Error, ErrorKind, Result};

/// The longest message: far below MPI's 32-bit counts, and long enough that its latency does not show.
const PIECE_BYTES: usize = 1 << 20;

pub(crate) struct Link {
    /// A copy of `MPI_COMM_WORLD`, so that our messages never meet the application's.
    ranks: SimpleCommunicator,
    pub bytes_sent: Arc<AtomicU64>,
    /// Finalises MPI if we started it, so it is dropped last.
    _universe: Option<Universe>,
}

/// Which of its elements this rank sends to each rank, and how many it receives from each.
pub(crate) struct Routes {
    outgoing: Vec<Range<usize>>,
    incoming: Vec<usize>,
}

impl Routes {
    /// The routes of a reply to each element.
    pub fn reversed(&self) -> Self {
        Self { outgoing: places(&self.incoming), incoming: self.outgoing.iter().map(Range::len).collect() }
    }

    pub fn sent(&self) -> usize {
        self.outgoing.iter().map(Range::len).sum()
    }

    pub fn received(&self) -> usize {
        self.incoming.iter().sum()
    }
}

impl Link {
    pub fn open() -> Result<Self> {
        let unavailable = |why| Err(Error::new(ErrorKind::Unavailable, why));
        if environment::is_finalized() {
            return unavailable("MPI has been finalised, and a process can start it only once");
        }
        let universe = mpi::initialize_with_threading(Threading::Funneled).map(|(universe, _)| universe);
        let granted = environment::threading_support();
        if universe.is_none() && granted != Threading::Multiple {
            return unavailable("MPI was started without MPI_THREAD_MULTIPLE, so another thread cannot use it");
        }
        if granted < Threading::Funneled {
            return unavailable("MPI granted only MPI_THREAD_SINGLE, and a rank has several threads");
        }
        Ok(Self { ranks: SimpleCommunicator::world().duplicate(), bytes_sent: Arc::default(), _universe: universe })
    }

    pub fn rank(&self) -> usize {
        self.ranks.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.ranks.size() as usize
    }

    pub fn rank_on_host(&self) -> usize {
        self.ranks.split_shared(0).rank() as usize
    }

    /// Ends every rank's process.
    pub fn abort(&self) -> ! {
        self.ranks.abort(101)
    }

    /// Each rank's length.
    pub fn lengths(&self, mine: usize) -> Vec<u64> {
        let mut lengths = vec![0; self.size()];
        self.ranks.all_gather_into(&(mine as u64), &mut lengths[..]);
        lengths
    }

    /// Each rank's short list.
    pub fn share<T: Pod>(&self, mine: &[T]) -> Vec<Vec<T>> {
        let count = |bytes: u64| mpi::Count::try_from(bytes).expect("lists to share are short");
        let spans = spans(self.lengths(size_of_val(mine)));
        let (starts, counts): (Vec<_>, Vec<_>) =
            spans.iter().map(|span| (count(span.start), count(span.end - span.start))).unzip();
        let mut bytes = vec![0u8; spans.last().map_or(0, |span| span.end as usize)];
        // An empty slice of bytes may have the address 1, which Open MPI takes for `MPI_IN_PLACE`.
        if !bytes.is_empty() {
            let mine = if mine.is_empty() { &[0][..0] } else { cast_slice::<T, u8>(mine) };
            self.ranks.all_gather_varcount_into(mine, &mut PartitionMut::new(&mut bytes[..], counts, starts));
        }
        spans.iter().map(|span| bytemuck::pod_collect_to_vec(&bytes[span.start as usize..span.end as usize])).collect()
    }

    /// This rank's outcome, unless any rank failed. Whatever can fail on one rank alone passes through here, so that
    /// all ranks go on or stop together.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let reports = self.share(&outcome.as_ref().err().map_or(Vec::new(), Error::to_bytes));
        let first = reports.iter().enumerate().find_map(|(rank, report)| Some(Error::from_bytes(report)?.on(rank)));
        first.map_or(outcome, Err)
    }

    /// As [`agree`](Self::agree), and adds up all ranks' terms in rank order. It takes one message unless a rank has failed.
    pub fn sum<T, const N: usize>(&self, outcome: Result<(T, [f64; N])>) -> Result<(T, [f64; N])> {
        let terms = outcome.as_ref().map_or([0.0; N], |(_, terms)| *terms);
        let mine = [&[f64::from(outcome.is_err())][..], &terms].concat();
        let mut all = vec![0.0; mine.len() * self.size()];
        self.ranks.all_gather_into(&mine[..], &mut all[..]);
        let sum = |column: usize| all.iter().skip(column).step_by(mine.len()).sum::<f64>();
        let (value, _) = if sum(0) > 0.0 { self.agree(outcome) } else { outcome }?;
        Ok((value, std::array::from_fn(|term| sum(1 + term))))
    }

    pub fn routes(&self, outgoing: Vec<Range<usize>>) -> Routes {
        let counts = Vec::from_iter(outgoing.iter().map(ExactSizeIterator::len));
        let mut incoming = vec![0; self.size()];
        self.ranks.all_to_all_into(&counts[..], &mut incoming[..]);
        Routes { outgoing, incoming }
    }

    /// Sends each rank its elements, and returns those that arrive, in rank order.
    pub fn exchange<T: Pod>(&self, routes: &Routes, elements: &[T]) -> Result<Vec<T>> {
        let mut arrived = self.agree(room_for(routes.received()))?;
        let places = places(&routes.incoming);
        for shift in 0..self.size() {
            let (to, from) = ((self.rank() + shift) % self.size(), (self.rank() + self.size() - shift) % self.size());
            let (sent, place) = (&elements[routes.outgoing[to].clone()], places[from].clone());
            if shift == 0 {
                arrived[place].copy_from_slice(sent);
            } else {
                self.swap(to, cast_slice(sent), from, cast_slice_mut(&mut arrived[place]));
            }
        }
        Ok(arrived)
    }

    /// An exchange by each of these routes, whose elements lie end to end, as do those that arrive. All its messages
    /// travel at once, and only ranks that have some for each other wait for each other.
    pub fn exchange_with_neighbours<T: Pod>(&self, routes: &[Routes], mut elements: &[T]) -> Vec<T> {
        let mut arrived = bytemuck::zeroed_vec(routes.iter().map(Routes::received).sum());
        self.bytes_sent.fetch_add(size_of_val(elements) as u64, Relaxed);
        let mut unfilled = &mut arrived[..];
        request::scope(|scope| {
            let mut requests = Vec::new();
            for routes in routes {
                for (rank, (sent, &received)) in routes.outgoing.iter().zip(&routes.incoming).enumerate() {
                    let neighbour = self.ranks.process_at_rank(rank as mpi::Rank);
                    let place = unfilled.split_off_mut(..received).expect("the routes were counted");
                    let pieces = cast_slice_mut::<T, u8>(place).chunks_mut(PIECE_BYTES);
                    requests
                        .extend(pieces.map(|piece| WaitGuard::from(neighbour.immediate_receive_into(scope, piece))));
                    let pieces = cast_slice::<T, u8>(&elements[sent.clone()]).chunks(PIECE_BYTES);
                    requests.extend(pieces.map(|piece| WaitGuard::from(neighbour.immediate_send(scope, piece))));
                }
                elements = &elements[routes.sent()..];
            }
        });
        arrived
    }

    fn swap(&self, to: usize, outgoing: &[u8], from: usize, incoming: &mut [u8]) {
        let [to, from] = [to, from].map(|rank| self.ranks.process_at_rank(rank as mpi::Rank));
        let rounds = outgoing.len().max(incoming.len()).div_ceil(PIECE_BYTES);
        self.bytes_sent.fetch_add(outgoing.len() as u64, Relaxed);
        let (mut outgoing, mut incoming) = (outgoing.chunks(PIECE_BYTES), incoming.chunks_mut(PIECE_BYTES));
        for _ in 0..rounds {
            request::scope(|scope| {
                let _sending = outgoing.next().map(|piece| WaitGuard::from(to.immediate_send(scope, piece)));
                if let Some(piece) = incoming.next() {
                    from.receive_into(piece);
                }
            });
        }
    }
}

/// Where each of these lengths lies when they are laid end to end.
pub(crate) fn spans(lengths: impl IntoIterator<Item = u64>) -> Vec<Range<u64>> {
    let mut end = 0;
    let span = |len| {
        end += len;
        end - len..end
    };
    lengths.into_iter().map(span).collect()
}

fn places(lengths: &[usize]) -> Vec<Range<usize>> {
    let spans = spans(lengths.iter().map(|&len| len as u64));
    spans.into_iter().map(|span| span.start as usize..span.end as usize).collect()
}

fn room_for<T: Pod>(len: usize) -> Result<Vec<T>> {
    let refusal = |why| Error::new(ErrorKind::OutOfMemory, format_args!("it would receive {len} entries, {why}"));
    if len > MAX_ENTRIES {
        return Err(refusal("more than an array can hold"));
    }
    bytemuck::try_zeroed_vec(len).map_err(|()| refusal("for which there is no host memory"))
}
