//! Decides which buffers share space in an instance's arena.

use super::Schedule;

/// Who touches a buffer, and how large it is at the plan's bounds.
#[derive(Clone, Debug)]
pub(super) struct Lifetime {
    pub maker: usize,
    /// Including its maker.
    pub users: Vec<usize>,
    /// Whether an output holds it, so that it must outlive the run.
    pub escapes: bool,
    pub bytes: usize,
}

/// Buffers take turns in regions. The sharing is fixed, and each run sizes the regions for its own buffers, so the
/// arena follows the inputs' lengths and not their bounds.
#[derive(Debug)]
pub(super) struct Layout {
    /// Each buffer's region, unless it escapes.
    regions: Vec<Option<usize>>,
    region_count: usize,
}

impl Layout {
    /// A buffer takes over a region only if every use of the one there happens before it is made. Coming earlier in
    /// some topological order is not enough, since another stream may still be reading.
    pub fn new(buffers: &[Lifetime], schedule: &Schedule) -> Self {
        let mut issued_at = vec![0; schedule.order.len()];
        schedule.order.iter().enumerate().for_each(|(at, &task)| issued_at[task] = at);
        let mut placing: Vec<_> = (0..buffers.len()).filter(|&buffer| !buffers[buffer].escapes).collect();
        placing.sort_by_key(|&buffer| (issued_at[buffers[buffer].maker], std::cmp::Reverse(buffers[buffer].bytes)));

        let mut regions = vec![None; buffers.len()];
        // Each region's latest buffer, and its size so far.
        let mut tenants: Vec<(usize, usize)> = Vec::new();
        for buffer in placing {
            let Lifetime { maker, bytes, .. } = buffers[buffer];
            let is_free =
                |tenant: usize| buffers[tenant].users.iter().all(|&user| schedule.happens_before(user, maker));
            // A small buffer in a large region would keep it from the next large one.
            let suits = |size: usize| size / 4 <= bytes;
            let free = (0..tenants.len()).filter(|&region| suits(tenants[region].1) && is_free(tenants[region].0));
            let region = free.min_by_key(|&region| tenants[region].1.abs_diff(bytes)).unwrap_or_else(|| {
                tenants.push((buffer, 0));
                tenants.len() - 1
            });
            tenants[region] = (buffer, tenants[region].1.max(bytes));
            regions[buffer] = Some(region);
        }
        Self { regions, region_count: tenants.len() }
    }

    /// Each buffer's offset in the arena, unless it escapes, and the arena's size.
    pub fn place(&self, buffer_bytes: &[usize]) -> (Vec<Option<usize>>, usize) {
        let mut starts = vec![0; self.region_count + 1];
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
