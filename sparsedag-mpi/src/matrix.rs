//! A sharded matrix, and the collectives that make one.

use std::sync::Arc;

use sparsedag::{Binary, Cause, Coo, Number, Reduce, Triplets};

use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::rank::Rank;
use crate::world::{Collective, World};

/// The most that a balanced matrix's largest shard holds, as a multiple of the mean.
const MOST_IMBALANCE: f64 = 1.3;

/// One rank's view of a sorted matrix that is spread over all ranks. It is immutable, and clones share the memory.
///
/// A *balanced* matrix has no shard above 1.3 times the mean, or above the mean rounded up if that is more.
#[derive(Clone, Debug)]
pub struct ShardedCoo<T> {
    number: u64,
    shard: Coo<T>,
    partition: Partition,
    /// Of each rank's shard.
    lengths: Arc<[u64]>,
}

impl<T: Number> ShardedCoo<T> {
    /// Rows and columns.
    pub fn shape(&self) -> (u32, u32) {
        self.shard.shape()
    }

    /// The number of stored entries on all ranks.
    pub fn len(&self) -> u64 {
        self.lengths.iter().sum()
    }

    /// Whether no rank stores an entry.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// This rank's entries, on its device. It has the whole matrix's shape and indices.
    pub fn shard(&self) -> &Coo<T> {
        &self.shard
    }

    /// The number of entries on each rank.
    pub fn shard_lengths(&self) -> &[u64] {
        &self.lengths
    }

    /// Which rank owns which positions.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    pub(crate) fn label(&self) -> String {
        format!("matrix {}", self.number)
    }

    fn new(rank: &Rank<'_>, shard: Coo<T>, partition: Partition) -> Self {
        Self { number: rank.next_number(), lengths: rank.link.lengths(shard.len()).into(), shard, partition }
    }

    pub(crate) fn coalesced(rank: &Rank<'_>, entries: Triplets<T>, reduce: Reduce) -> Result<Self> {
        // Two runs read them: one samples, and one groups.
        let entries = rank.locally(rank.executor.upload(&entries))?;
        let partition = rank.sampled_partition(std::slice::from_ref(&entries))?;
        // Samples balance what the ranks receive. Where duplicates crowd, what remains of that can still be uneven.
        Self::new(rank, rank.coalesce(entries, reduce, &partition)?, partition).balanced(rank)
    }

    fn moved(self, rank: &Rank<'_>, partition: Partition) -> Result<Self> {
        if self.partition == partition {
            return Ok(self);
        }
        Ok(Self::new(rank, rank.reshard(&self.shard, &partition)?, partition))
    }

    fn balanced(self, rank: &Rank<'_>) -> Result<Self> {
        let mean = self.len() as f64 / self.lengths.len() as f64;
        if self.lengths.iter().all(|&len| len as f64 <= mean.ceil().max(MOST_IMBALANCE * mean)) {
            return Ok(self);
        }
        let partition = rank.even_partition(&self.shard, &self.lengths)?;
        self.moved(rank, partition)
    }

    fn merged(self, rank: &Rank<'_>, other: Self, op: Binary) -> Result<Self> {
        if self.shape() != other.shape() {
            let cause = Cause::ShapeMismatch(self.shape().into(), other.shape().into());
            return Err(Error::bad_input(cause));
        }
        if self.partition == other.partition {
            let shard = rank.locally(rank.executor.elementwise(&self.shard, &other.shard, op))?;
            return Ok(Self::new(rank, shard, self.partition));
        }
        // Either operand's partition might put all of the other on one rank.
        let common = rank.sampled_partition(&[self.shard.clone().into(), other.shard.clone().into()])?;
        let (a, b) = (self.moved(rank, common.clone())?, other.moved(rank, common)?);
        a.merged(rank, b, op)?.balanced(rank)
    }
}

macro_rules! elementwise {
    ($($name:ident = $op:ident),*) => {$(
        #[doc = concat!("[`elementwise`](Self::elementwise) with [`Binary::", stringify!($op), "`].")]
        pub fn $name<T: Number>(&self, a: &ShardedCoo<T>, b: &ShardedCoo<T>) -> Collective<ShardedCoo<T>> {
            self.elementwise(a, b, Binary::$op)
        }
    )*};
}

impl World {
    /// The balanced matrix that all ranks' entries make. Any rank may give any entries, or none.
    ///
    /// It has the bits that [`Executor::coalesce`](sparsedag::Executor::coalesce) gives for rank 0's entries followed
    /// by rank 1's, and so on.
    pub fn coalesce<T: Number>(&self, entries: &Triplets<T>, reduce: Reduce) -> Collective<ShardedCoo<T>> {
        let (call, entries) = (format!("coalesce({}, {reduce:?})", describe(entries)), entries.clone());
        self.collective(call, move |rank| ShardedCoo::coalesced(rank, entries, reduce))
    }

    /// As [`coalesce`](Self::coalesce), onto another matrix's partition so that the two can merge where they are.
    pub fn coalesce_onto<T: Number>(
        &self,
        entries: &Triplets<T>,
        reduce: Reduce,
        partition: &Partition,
    ) -> Collective<ShardedCoo<T>> {
        let call = format!("coalesce_onto({}, {reduce:?}, {})", describe(entries), partition.label());
        let (entries, partition) = (entries.clone(), partition.clone());
        self.collective(call, move |rank| {
            Ok(ShardedCoo::new(rank, rank.coalesce(entries, reduce, &partition)?, partition))
        })
    }

    elementwise!(add = Add, sub = Sub, mul = Mul, div = Div);

    /// Applies `op` to two matrices of one shape, as [`Graph::elementwise`](sparsedag::Graph::elementwise) does.
    ///
    /// If they share a partition, no entry is exchanged and the result has that partition too. Otherwise both move to
    /// a new one, and the result is balanced.
    pub fn elementwise<T: Number>(
        &self,
        a: &ShardedCoo<T>,
        b: &ShardedCoo<T>,
        op: Binary,
    ) -> Collective<ShardedCoo<T>> {
        let (call, a, b) = (format!("elementwise({}, {}, {op:?})", a.label(), b.label()), a.clone(), b.clone());
        self.collective(call, move |rank| a.merged(rank, b, op))
    }

    /// The transpose, balanced.
    pub fn transpose<T: Number>(&self, matrix: &ShardedCoo<T>) -> Collective<ShardedCoo<T>> {
        let entries = Triplets::from(matrix.shard.clone()).transposed();
        let call = format!("transpose({})", matrix.label());
        self.collective(call, move |rank| ShardedCoo::coalesced(rank, entries, Reduce::First))
    }

    /// The same matrix under another partition.
    pub fn repartition<T: Number>(&self, matrix: &ShardedCoo<T>, partition: &Partition) -> Collective<ShardedCoo<T>> {
        let call = format!("repartition({}, {})", matrix.label(), partition.label());
        let (matrix, partition) = (matrix.clone(), partition.clone());
        self.collective(call, move |rank| matrix.moved(rank, partition))
    }

    /// The same matrix, balanced. If it already is, nothing moves.
    pub fn balance<T: Number>(&self, matrix: &ShardedCoo<T>) -> Collective<ShardedCoo<T>> {
        let (call, matrix) = (format!("balance({})", matrix.label()), matrix.clone());
        self.collective(call, move |rank| matrix.balanced(rank))
    }
}

/// What all ranks' entries must have in common.
fn describe<T: Number>(entries: &Triplets<T>) -> String {
    format!("{}×{} of {}", entries.shape().0, entries.shape().1, T::DTYPE)
}
