//! A sharded vector.

use std::ops::Range;

use sparsedag::{Array, Real};

use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::link::spans;
use crate::rank::Rank;
use crate::world::{Collective, World};

/// One rank's view of a vector, of which each rank holds one range, in rank order. It is immutable, and clones share the
/// memory.
#[derive(Clone, Debug)]
pub struct ShardedVector<T> {
    number: u64,
    part: Array<T>,
    range: Range<u32>,
    layout: Layout,
}

impl<T: Real> ShardedVector<T> {
    /// The number of elements on all ranks.
    pub fn len(&self) -> u32 {
        self.layout.len()
    }

    /// Whether no rank has an element.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// This rank's elements, on its device.
    pub fn part(&self) -> &Array<T> {
        &self.part
    }

    /// The indices of those elements.
    pub fn range(&self) -> Range<u32> {
        self.range.clone()
    }

    pub(crate) fn label(&self) -> String {
        format!("vector {}", self.number)
    }

    pub(crate) fn new(rank: &Rank<'_>, part: Array<T>, layout: &Layout) -> Self {
        Self { number: rank.next_number(), part, range: layout.range_of(rank.link.rank()), layout: layout.clone() }
    }

    /// This rank's part under another layout. `name` is what an error calls the vector.
    pub(crate) fn part_in(&self, rank: &Rank<'_>, layout: &Layout, name: &str) -> Result<Array<T>> {
        if self.len() != layout.len() {
            return Err(Error::bad_input(format_args!(
                "{name} has {} elements, but needs {}",
                self.len(),
                layout.len()
            )));
        }
        if self.layout == *layout {
            return Ok(self.part.clone());
        }
        let part = rank.locally(self.part.to_host())?;
        let part = rank.link.exchange(&rank.link.routes(layout.shares_of_range(&self.range)), part.as_slice())?;
        rank.locally(async { rank.executor.upload(&Array::new(part)?).await })
    }
}

impl World {
    /// The vector that is rank 0's `part` followed by rank 1's, and so on. The parts may have any lengths, but those of a
    /// matrix's [`rows`](crate::ShardedCsr::rows) or [`cols`](crate::ShardedCsr::cols) need not move to meet it.
    pub fn vector<T: Real>(&self, part: &Array<T>) -> Collective<ShardedVector<T>> {
        let part = part.clone();
        self.collective(format!("vector({})", T::DTYPE), move |rank| {
            let ends = spans(rank.link.lengths(part.len())).into_iter().map(|span| u32::try_from(span.end));
            let ends: Vec<_> = ends
                .collect::<Result<_, _>>()
                .map_err(|_| Error::bad_input(format_args!("a vector can have at most {} elements", u32::MAX)))?;
            let (&len, starts) = ends.split_last().expect("there is a rank");
            Ok(ShardedVector::new(rank, rank.locally(rank.executor.upload(&part))?, &Layout::new(starts, len)))
        })
    }
}

impl Rank<'_> {
    /// The greatest magnitude in any rank's part, or NaN if there is one.
    pub fn max_norm<T: Real>(&self, part: &Array<T>) -> Result<f64> {
        let norm = self.executor.call(part, |graph, part| graph.eval(part.max_norm()));
        let norm: f64 = self.locally(async { norm.await?.to_host().await })?.get().into();
        Ok(self.link.share(&[norm.abs()]).concat().into_iter().max_by(f64::total_cmp).expect("there is a rank"))
    }
}
