//! A sharded matrix in the form that products read.
//!
//! An entry lies with the owner of its row, who needs the elements of x at its columns. An entry of a long row lies with
//! the owner of its column instead, who sends the row's owner one sum. Each rank therefore has three matrices, and
//!
//! ```text
//! its part of A·x = own · x + incoming · exchanged(outgoing · x)
//! ```

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use sparsedag::{Coo, Csr, Host, Real};

use crate::error::Result;
use crate::layout::Layout;
use crate::link::Routes;
use crate::matrix::ShardedCoo;
use crate::partition;
use crate::rank::Rank;
use crate::step::{PlanCache, Steps};
use crate::vector::ShardedVector;
use crate::world::{Collective, World};

/// A row is long if one shard has more of its entries than this.
const LONGEST_SHORT_ROW: usize = 1024;
/// A solver's pass spends about as long on each element of its vectors as on this many entries.
const ENTRIES_AN_ELEMENT: u64 = 4;

type Entry<T> = (u32, u32, T);

/// One rank's view of a matrix that is laid out for products and solves. It knows which elements to exchange with which
/// ranks, and keeps the plans that have run on it. It is immutable, and clones share the memory.
#[derive(Clone)]
pub struct ShardedCsr<T>(pub(crate) Arc<Parts<T>>);

pub(crate) struct Parts<T> {
    number: u64,
    rank: usize,
    pub rows: Layout,
    pub cols: Layout,
    /// The entries in this rank's rows and columns.
    pub own: Csr<T>,
    /// A row for each element that it sends: first those of x that others need, and then the sums for their long rows.
    pub outgoing: Csr<T>,
    /// A column for each element that it receives, in the same order.
    pub incoming: Csr<T>,
    /// Of the elements of x, and of the sums.
    pub routes: [Routes; 2],
    lengths: Vec<u64>,
    pub plans: PlanCache,
}

impl<T: Real> ShardedCsr<T> {
    /// Rows and columns.
    pub fn shape(&self) -> (u32, u32) {
        (self.0.rows.len(), self.0.cols.len())
    }

    /// The elements of A·x that this rank gets.
    pub fn rows(&self) -> Range<u32> {
        self.0.rows.range_of(self.0.rank)
    }

    /// The elements of x that this rank holds in a product. In a square matrix they are its [`rows`](Self::rows).
    pub fn cols(&self) -> Range<u32> {
        self.0.cols.range_of(self.0.rank)
    }

    /// The number of entries on each rank.
    pub fn shard_lengths(&self) -> &[u64] {
        &self.0.lengths
    }

    pub(crate) fn label(&self) -> String {
        format!("matrix {}", self.0.number)
    }

    pub(crate) fn new(rank: &Rank<'_>, matrix: &ShardedCoo<T>) -> Result<Self> {
        let (me, shard) = (rank.link.rank(), rank.locally(matrix.shard().to_host())?);
        let homes = homes_of(&shard);
        let starts = rank.balanced_starts(&homes, matrix);
        let (rows, cols) = (Layout::new(&starts, matrix.shape().0), Layout::new(&starts, matrix.shape().1));
        let entries = rank.send_home(shard, homes, &starts)?;

        let (own_rows, own_cols) = (rows.range_of(me), cols.range_of(me));
        let of_other_rows = Vec::from_iter(entries.iter().copied().filter(|(row, ..)| !own_rows.contains(row)));
        let of_other_cols = Vec::from_iter(entries.iter().copied().filter(|(_, col, _)| !own_cols.contains(col)));
        let summed = distinct(of_other_rows.iter().map(|&(row, ..)| row));
        let needed = distinct(of_other_cols.iter().map(|&(_, col, _)| col));
        let (offers, requests) = (rank.link.routes(rows.shares_of(&summed)), rank.link.routes(cols.shares_of(&needed)));
        let (offered, requested) = (rank.link.exchange(&offers, &summed)?, rank.link.exchange(&requests, &needed)?);

        let one = T::from(1.0);
        let place = |list: &[u32], index| list.partition_point(|&other| other < index) as u32;
        let own = entries.iter().filter(|(row, col, _)| own_rows.contains(row) && own_cols.contains(col));
        let own = own.map(|&(row, col, value)| (row - own_rows.start, col - own_cols.start, value));

        let copies = (0..).zip(&requested).map(|(message, col)| (message, col - own_cols.start, one));
        let sums = of_other_rows
            .iter()
            .map(|&(row, col, value)| (requested.len() as u32 + place(&summed, row), col - own_cols.start, value));

        let terms = of_other_cols.iter().map(|&(row, col, value)| (row - own_rows.start, place(&needed, col), value));
        let arriving_sums =
            (needed.len() as u32..).zip(&offered).map(|(message, row)| (row - own_rows.start, message, one));
        let mut incoming = Vec::from_iter(terms.chain(arriving_sums));
        incoming.sort_by_key(|&(row, ..)| row);

        let (height, width) = (own_rows.len(), own_cols.len());
        let parts = Parts {
            own: rank.upload_csr((height, width), own)?,
            outgoing: rank.upload_csr((requested.len() + summed.len(), width), copies.chain(sums))?,
            incoming: rank.upload_csr((height, needed.len() + offered.len()), incoming)?,
            number: rank.next_number(),
            rank: me,
            rows,
            cols,
            routes: [requests.reversed(), offers],
            lengths: rank.link.lengths(entries.len()),
            plans: PlanCache::default(),
        };
        Ok(Self(Arc::new(parts)))
    }
}

impl<T: Real> fmt::Debug for ShardedCsr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardedCsr").field("shape", &self.shape()).field("rows", &self.rows()).finish_non_exhaustive()
    }
}

impl World {
    /// Lays a matrix out for [`spmv`](Self::spmv) and the solvers. Each rank gets about the same work, counting both its
    /// entries and its elements of the vectors.
    pub fn to_csr<T: Real>(&self, matrix: &ShardedCoo<T>) -> Collective<ShardedCsr<T>> {
        let matrix = matrix.clone();
        self.collective(format!("to_csr({})", matrix.label()), move |rank| ShardedCsr::new(rank, &matrix))
    }

    /// A·x. Each rank multiplies by its own elements of x while those of the others travel.
    pub fn spmv<T: Real>(&self, a: &ShardedCsr<T>, x: &ShardedVector<T>) -> Collective<ShardedVector<T>> {
        let (a, x) = (a.clone(), x.clone());
        self.collective(format!("spmv({}, {})", a.label(), x.label()), move |rank| {
            let x = x.part_in(rank, &a.0.cols, "x")?;
            let ([y], []) =
                Steps::new(rank, &a, None).run([&x], [], |step, [x], []| Ok(([step.multiply(x)?.1], [])))?;
            Ok(ShardedVector::new(rank, y, &a.0.rows))
        })
    }
}

/// For each entry, the index whose owner is to hold it.
fn homes_of<T: Real>(shard: &Host<Coo<T>>) -> Vec<u32> {
    let (mut homes, mut cols) = (Vec::with_capacity(shard.len()), shard.cols());
    for row in shard.rows().chunk_by(|a, b| a == b) {
        let own_cols = cols.split_off(..row.len()).expect("each entry has a column");
        homes.extend(if row.len() > LONGEST_SHORT_ROW { own_cols } else { row });
    }
    homes
}

fn distinct(indices: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut indices = Vec::from_iter(indices);
    indices.sort_unstable();
    indices.dedup();
    indices
}

impl Rank<'_> {
    /// The first index of each rank but rank 0.
    fn balanced_starts<T: Real>(&self, homes: &[u32], matrix: &ShardedCoo<T>) -> Vec<u32> {
        let work_on_vectors = ENTRIES_AN_ELEMENT * u64::from(matrix.shape().0.max(matrix.shape().1));
        let stride = partition::sample_stride(matrix.len() + work_on_vectors, self.link.size());
        let entries = partition::sample_indices(self.my_span(matrix.shard_lengths().to_vec()), stride);
        let mut samples = self.link.share(&Vec::from_iter(entries.iter().map(|&entry| homes[entry as usize]))).concat();
        samples.extend((0..work_on_vectors).step_by(stride as usize).map(|work| (work / ENTRIES_AN_ELEMENT) as u32));
        partition::splitters(samples, self.link.size(), 0)
    }

    /// The entries whose homes this rank owns. They arrive in order, since the shards were in order.
    fn send_home<T: Real>(&self, shard: Host<Coo<T>>, homes: Vec<u32>, starts: &[u32]) -> Result<Vec<Entry<T>>> {
        fn picked<T: Pod>(elements: Vec<T>, order: &[u32]) -> Vec<T> {
            order.iter().map(|&entry| elements[entry as usize]).collect()
        }
        let owner = |&entry: &u32| starts.partition_point(|&start| start <= homes[entry as usize]);
        let mut order = Vec::from_iter(0..homes.len() as u32);
        order.sort_by_key(owner);
        let cuts = (1..self.link.size()).map(|rank| order.partition_point(|entry| owner(entry) < rank));
        let routes = self.link.routes(partition::ranges(cuts, order.len()));

        let (rows, cols, values) = shard.into_vecs();
        let rows = self.link.exchange(&routes, &picked(rows, &order))?;
        let cols = self.link.exchange(&routes, &picked(cols, &order))?;
        let values = self.link.exchange(&routes, &picked(values, &order))?;
        Ok(rows.into_iter().zip(cols).zip(values).map(|((row, col), value)| (row, col, value)).collect())
    }

    /// The host builds it, since the host then knows whether its rows are short, and such products are quicker.
    fn upload_csr<T: Real>(
        &self,
        shape: (usize, usize),
        entries: impl IntoIterator<Item = Entry<T>>,
    ) -> Result<Csr<T>> {
        let side = |len| u32::try_from(len).map_err(|_| sparsedag::Cause::TooLarge(len as u64));
        self.locally(async {
            self.executor.upload(&Csr::from_entries((side(shape.0)?, side(shape.1)?), entries)?).await
        })
    }
}
