//! Decides which buffers share space in an instance's arena.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use smallvec::smallvec;

use super::{Few, Schedule};

/// The tasks that use a buffer, and its size at the plan's bounds.
#[derive(Clone, Debug)]
pub(super) struct Lifetime {
    pub maker: usize,
    /// Including its maker.
    pub users: Vec<usize>,
    pub fate: Fate,
    pub bytes: usize,
}

/// What reads a buffer, which decides where it is stored. If several variants apply, the last one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    /// Only tasks read it, so it can live in the arena.
    Arena,
    /// Only host outputs read it, so it can live in host memory.
    Host,
    /// It needs its own device allocation: it is a device output, or an output that tasks or later passes also read.
    Device,
}

/// Divides the arena into regions, each of which holds one buffer after another. The assignment is fixed, but each run
/// sizes the regions for its own buffers, so the arena follows the inputs' lengths and not their bounds.
#[derive(Debug)]
pub(super) struct Layout {
    fates: Vec<Fate>,
    /// Each buffer's region, unless an output holds it.
    regions: Vec<Option<usize>>,
    region_count: usize,
}

/// A region with its size so far, and the latest buffer in it. Tenancies order by size, and then by region.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tenancy {
    size: usize,
    region: usize,
    buffer: usize,
}

/// The regions that are free as seen from one stream. A task on another stream may have taken one since.
#[derive(Clone, Default)]
struct Vacancies {
    ended: BTreeSet<Tenancy>,
    /// Tenancies that will end, each with the schedule position from which this stream may reuse the region.
    coming: BinaryHeap<Reverse<(usize, Tenancy)>>,
}

impl Vacancies {
    fn advance_to(&mut self, position: usize, latest: &[Tenancy]) {
        while let Some(&Reverse((_, tenancy))) = self.coming.peek().filter(|Reverse((ends, _))| *ends <= position) {
            self.coming.pop();
            if latest[tenancy.region] == tenancy {
                self.ended.insert(tenancy);
            }
        }
    }

    /// The vacant region whose size is closest to `bytes`, or the first of several.
    fn take_closest(&mut self, bytes: usize, latest: &[Tenancy]) -> Option<usize> {
        let least_of = |size| Tenancy { size, region: 0, buffer: 0 };
        loop {
            let first_from = |size| self.ended.range(least_of(size)..).next();
            let smaller = self.ended.range(..least_of(bytes)).next_back().and_then(|last| first_from(last.size));
            // Skip a much larger region, which the next large buffer could use.
            let larger = first_from(bytes).filter(|larger| larger.size / 4 <= bytes);
            let closest =
                *smaller.into_iter().chain(larger).min_by_key(|free| (free.size.abs_diff(bytes), free.region))?;
            self.ended.remove(&closest);
            if latest[closest.region] == closest {
                return Some(closest.region);
            }
        }
    }
}

impl Layout {
    /// A buffer takes over a region only if every use of the previous buffer happens before the new one is made. Coming
    /// earlier in some topological order is not enough, since another stream may still be reading.
    pub fn new(buffers: &[Lifetime], schedule: &Schedule) -> Self {
        let maker = |buffer: usize| &schedule.assignments[buffers[buffer].maker];
        let mut placing: Vec<_> = (0..buffers.len()).filter(|&buffer| buffers[buffer].fate == Fate::Arena).collect();
        placing.sort_by_key(|&buffer| (maker(buffer).position, Reverse(buffers[buffer].bytes)));

        let followers = schedule.followers();
        let mut regions = vec![None; buffers.len()];
        let mut tenancies = Vec::new();
        let mut vacancies = vec![Vacancies::default(); schedule.streams];
        for buffer in placing {
            let Lifetime { users, bytes, .. } = &buffers[buffer];
            let own = &mut vacancies[maker(buffer).stream];
            own.advance_to(maker(buffer).position as usize, &tenancies);
            let region = own.take_closest(*bytes, &tenancies).unwrap_or_else(|| {
                tenancies.push(Tenancy { region: tenancies.len(), size: 0, buffer });
                tenancies.len() - 1
            });
            tenancies[region] = Tenancy { region, size: tenancies[region].size.max(*bytes), buffer };
            regions[buffer] = Some(region);
            for (stream, vacancies) in vacancies.iter_mut().enumerate() {
                let ends = followers.first_after(users, stream);
                vacancies.coming.extend(ends.map(|position| Reverse((position, tenancies[region]))));
            }
        }
        Self { fates: buffers.iter().map(|buffer| buffer.fate).collect(), regions, region_count: tenancies.len() }
    }

    pub fn is_for_host(&self, buffer: usize) -> bool {
        self.fates[buffer] == Fate::Host
    }

    /// Each buffer's offset in the arena, unless an output holds it, and the arena's size.
    pub fn place(&self, buffer_bytes: &[usize]) -> (Few<Option<usize>>, usize) {
        let mut starts: Few<_> = smallvec![0; self.region_count + 1];
        for (region, &bytes) in self.regions.iter().zip(buffer_bytes) {
            if let Some(region) = region {
                starts[region + 1] = bytes.max(starts[region + 1]);
            }
        }
        for region in 0..self.region_count {
            starts[region + 1] += starts[region];
        }
        (self.regions.iter().map(|region| Some(starts[(*region)?])).collect(), starts[self.region_count])
    }
}
