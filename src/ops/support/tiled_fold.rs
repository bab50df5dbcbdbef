//! Launching the kernels that are built on `kernels/support/tiled_fold.cuh`.

use crate::abi;
use crate::data::{Arithmetic, DType, with_number};
use crate::kernels::TiledFold;
use crate::launch::{Grid, KernelArgument, KernelOf, Length, Lowering, Pointer};

const CHUNK: usize = abi::FOLD_CHUNK as usize;

/// Consecutive segments of a list, on the device.
#[derive(Clone, Copy)]
pub(crate) struct Segments {
    /// They never fall, and the last is `len`.
    pub ends: Pointer,
    pub count: Length,
    pub most_segments: usize,
    pub len: Length,
    pub capacity: usize,
    /// The most members that one segment can have.
    pub longest: usize,
}

impl Segments {
    /// Launches a kernel for the tiles of terms of this type, and one for the long segments if there can be any.
    pub fn fold<A: KernelArgument + Copy>(
        &self,
        node: &mut Lowering<'_>,
        term: DType,
        [tiles, long_segments]: [KernelOf<A>; 2],
        arguments: impl FnOnce(TiledFold) -> A,
    ) {
        let (threads, places) = (abi::TILED_FOLD_THREADS, self.most_segments + self.capacity);
        let most = match term.size() {
            16 => abi::TILED_FOLD_WIDEST_TILE,
            bytes => abi::TILED_FOLD_BYTES / bytes.max(4) as u32 - abi::FOLD_CHUNK,
        };
        let tile = node.items_for(places, threads, 2, most / threads).max(2) * threads;
        let most_long = if self.longest > CHUNK { self.capacity / (CHUNK + 1) } else { 0 };
        let wide_bytes = with_number!(term, T => size_of::<<T as Arithmetic>::Wide>());
        let arguments = arguments(TiledFold {
            count: self.count,
            len: self.len,
            ends: self.ends,
            partials: node.scratch(self.capacity / abi::TERMS_A_PARTIAL as usize * wide_bytes),
            long_segments: node.scratch(most_long * abi::LONG_FOLD_BYTES as usize),
            long_count: node.counters(1),
            tile,
            most_long: most_long as u32,
        });
        node.launch(tiles, Grid::new(places.div_ceil(tile as usize), threads).or_larger(), arguments);
        if most_long > 0 {
            let grid = node.resident_grid(most_long.div_ceil(threads as usize / 32), 4, threads);
            node.launch(long_segments, grid.or_larger(), arguments);
        }
    }
}
