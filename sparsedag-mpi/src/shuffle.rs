//! Choosing a partition, and moving entries to their owners.

use std::ops::Range;

use sparsedag::{Array, Coo, Entries, Executor, Host, Number, Reduce, Triplets};

use crate::error::Result;
use crate::link::spans;
use crate::partition::{self, Partition};
use crate::rank::Rank;

/// Rows, columns and values in host memory.
type Vecs<T> = (Vec<u32>, Vec<u32>, Vec<T>);

impl Rank<'_> {
    /// A partition that gives each rank about as many entries of these matrices, taken together.
    pub fn sampled_partition<T: Number>(&self, matrices: &[Triplets<T>]) -> Result<Partition> {
        let lengths = Vec::from_iter(matrices.iter().map(|matrix| self.link.lengths(matrix.len())));
        let stride = partition::sample_stride(lengths.iter().flatten().sum(), self.link.size());
        let mut samples = Vec::new();
        for (matrix, lengths) in matrices.iter().zip(lengths) {
            let indices = partition::sample_indices(self.my_span(lengths), stride);
            samples.extend(self.shared_positions(matrix, indices)?);
        }
        Ok(Partition { splitters: partition::splitters(samples, self.link.size(), 0).into() })
    }

    /// The partition that shares a sharded matrix's entries out exactly. It must have some.
    pub fn even_partition<T: Number>(&self, shard: &Coo<T>, lengths: &[u64]) -> Result<Partition> {
        let cuts = partition::even_cuts(lengths.iter().sum(), self.link.size());
        let indices = partition::within(&self.my_span(lengths.to_vec()), cuts);
        Ok(Partition { splitters: self.shared_positions(&shard.clone().into(), indices)?.into() })
    }

    /// Where this rank's entries lie among those of all ranks.
    pub fn my_span(&self, lengths: Vec<u64>) -> Range<u64> {
        spans(lengths).swap_remove(self.link.rank())
    }

    /// The positions of the entries that each rank picks, in rank order.
    fn shared_positions<T: Number>(&self, matrix: &Triplets<T>, indices: Vec<u32>) -> Result<Vec<u64>> {
        Ok(self.link.share(&self.locally(positions_at(&self.executor, matrix, indices))?).concat())
    }

    /// This rank's shard of the matrix that all ranks' entries make.
    pub fn coalesce<T: Number>(&self, entries: Triplets<T>, reduce: Reduce, partition: &Partition) -> Result<Coo<T>> {
        // Duplicates travel as they are: a sum of partial sums would round differently from one process's.
        let shape = entries.shape();
        let (grouped, cuts) = self.locally(group(&self.executor, entries, partition))?;
        let (rows, cols, values) =
            self.send(&grouped, partition::ranges(cuts.into_iter().map(|cut| cut as usize), grouped.len()))?;
        drop(grouped);
        self.locally(async { self.executor.coalesce(&Triplets::new(shape, rows, cols, values)?, reduce).await })
    }

    /// This rank's shard under another partition. Sorted shards arrive in rank order, so nothing needs sorting.
    pub fn reshard<T: Number>(&self, shard: &Coo<T>, partition: &Partition) -> Result<Coo<T>> {
        let shape = shard.shape();
        let shard = self.locally(shard.to_host())?;
        let cuts = partition.splitters.iter().map(|&splitter| {
            let [first, end] =
                [0, 1].map(|later| shard.rows().partition_point(|&row| u64::from(row) < (splitter >> 32) + later));
            first + shard.cols()[first..end].partition_point(|&col| col < splitter as u32)
        });
        let (rows, cols, values) = self.send(&shard, partition::ranges(cuts, shard.len()))?;
        drop(shard);
        self.locally(async { self.executor.upload(&Coo::new(shape, rows, cols, values)?).await })
    }

    /// Sends each rank its range of the entries, and returns those that arrive, in rank order.
    pub fn send<M>(&self, matrix: &Host<M>, outgoing: Vec<Range<usize>>) -> Result<Vecs<M::Element>>
    where
        M: Entries<Element: Number>,
    {
        let (link, routes) = (self.link, &self.link.routes(outgoing));
        let (rows, cols) = (link.exchange(routes, matrix.rows())?, link.exchange(routes, matrix.cols())?);
        Ok((rows, cols, link.exchange(routes, matrix.values())?))
    }
}

async fn positions_at<T: Number>(
    executor: &Executor,
    matrix: &Triplets<T>,
    indices: Vec<u32>,
) -> sparsedag::Result<Vec<u64>> {
    let (rows, cols, _) = matrix.arrays();
    let picked = executor.call((&rows, &cols, &Array::new(indices)?), |graph, (rows, cols, picks)| {
        Ok((graph.gather(rows, picks)?, graph.gather(cols, picks)?))
    });
    let (rows, cols) = picked.await?;
    let (rows, cols) = (rows.to_host().await?.into_vec(), cols.to_host().await?.into_vec());
    Ok(rows.into_iter().zip(cols).map(|(row, col)| partition::position(row, col)).collect())
}

/// The entries grouped by owner, and where each rank's but rank 0's start.
async fn group<T: Number>(
    executor: &Executor,
    entries: Triplets<T>,
    partition: &Partition,
) -> sparsedag::Result<(Host<Triplets<T>>, Vec<u32>)> {
    let splitters = Array::new(partition.splitters.to_vec())?;
    let (grouped, cuts) = executor
        .call((&entries, &splitters), |graph, (entries, splitters)| graph.partition(entries, splitters))
        .await?;
    Ok((grouped.to_host().await?, cuts.to_host().await?.into_vec()))
}
