//! Summing keyed values over all ranks.

use sparsedag::{Array, Executor, Host, Number, Reduce, SortKey};

use crate::error::Result;
use crate::link::Routes;
use crate::partition;
use crate::rank::Rank;
use crate::world::{Collective, World};

type Pairs<K, T> = (Array<K>, Array<T>);
type HostPairs<K, T> = (Host<Array<K>>, Host<Array<T>>);

impl World {
    /// Gives every rank each key that any rank has, in ascending order, and the sum of its values. Keys may be in any
    /// order and may repeat. The results are in host memory.
    ///
    /// Each sum is taken once, as [`Reduce::Sum`] takes it, over rank 0's values followed by rank 1's and so on. Every
    /// rank therefore gets the same bits.
    pub fn all_reduce<K: SortKey, T: Number>(
        &self,
        keys: &Array<K>,
        values: &Array<T>,
    ) -> Collective<(Array<K>, Array<T>)> {
        let pairs = (keys.clone(), values.clone());
        self.collective(format!("all_reduce({}, {})", K::DTYPE, T::DTYPE), move |rank| rank.all_reduce(&pairs))
    }
}

impl Rank<'_> {
    fn all_reduce<K: SortKey, T: Number>(&self, pairs: &Pairs<K, T>) -> Result<Pairs<K, T>> {
        let sorted = self.locally(sort(&self.executor, pairs, None))?;
        let owned = self.send_pairs(&self.routes_to_owners(sorted.0.as_slice()), sorted)?;
        let sums = self.locally(sort(&self.executor, &owned, Some(Reduce::Sum)))?;
        self.send_pairs(&self.link.routes(vec![0..sums.0.len(); self.link.size()]), sums)
    }

    fn routes_to_owners<K: SortKey>(&self, sorted_keys: &[K]) -> Routes {
        let (lengths, ranks) = (self.link.lengths(sorted_keys.len()), self.link.size());
        let stride = partition::sample_stride(lengths.iter().sum(), ranks);
        let indices = partition::sample_indices(self.my_span(lengths), stride);
        let samples = self.link.share(&Vec::from_iter(indices.into_iter().map(|index| sorted_keys[index as usize])));
        let splitters = partition::splitters(samples.concat(), ranks, bytemuck::Zeroable::zeroed());
        let cuts = splitters.iter().map(|splitter| sorted_keys.partition_point(|key| key < splitter));
        self.link.routes(partition::ranges(cuts, sorted_keys.len()))
    }

    fn send_pairs<K: SortKey, T: Number>(&self, routes: &Routes, pairs: HostPairs<K, T>) -> Result<Pairs<K, T>> {
        let keys = self.link.exchange(routes, pairs.0.as_slice())?;
        let values = self.link.exchange(routes, pairs.1.as_slice())?;
        self.locally(async { Ok((Array::new(keys)?, Array::new(values)?)) })
    }
}

/// Sorts the pairs stably, and reduces each key's values if asked to.
async fn sort<K: SortKey, T: Number>(
    executor: &Executor,
    pairs: &Pairs<K, T>,
    reduce: Option<Reduce>,
) -> sparsedag::Result<HostPairs<K, T>> {
    let sorted = executor.call_with((&pairs.0, &pairs.1), reduce, |graph, (keys, values), reduce| {
        let (keys, values) = graph.sort_pairs(keys, values)?;
        reduce.map_or(Ok((keys, values)), |reduce| graph.reduce_runs(keys, values, reduce))
    });
    let (keys, values) = sorted.await?;
    Ok((keys.to_host().await?, values.to_host().await?))
}
