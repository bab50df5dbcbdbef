//! Launching the kernels that are built on `kernels/sparse/lines.cuh`.

use crate::abi;
use crate::error::Cause;
use crate::kernels::{LineCounts, Tiles};
use crate::launch::{Grid, Length, Lowering, Pointer};

impl LineCounts {
    /// For the offsets of this many lines of at most `most`, whose entries `total` counts and the node's room must hold.
    pub(super) fn new(
        node: &mut Lowering<'_>,
        (lines, most): (Length, usize),
        offsets: Pointer,
        total: Length,
    ) -> (Self, Grid) {
        let (tiles, grid) = node.lines_grid(most);
        (Self { lines, tiles, offsets, total: total.counted_word(), room: node.room() }, grid)
    }
}

impl Lowering<'_> {
    /// The tiles and the grid for a kernel built on `scan_lines`.
    pub(super) fn lines_grid(&mut self, lines: usize) -> (Tiles, Grid) {
        let grid = Grid::new(lines.div_ceil((abi::LINES_THREADS * abi::LINES_A_THREAD) as usize), abi::LINES_THREADS);
        (self.tiles(2 * grid.blocks as usize), grid)
    }

    /// The grid for a kernel built on `for_each_entry`.
    pub(super) fn entries_grid(&self, entries: usize, blocks_per_sm: u32) -> Grid {
        let tiles = entries.div_ceil((abi::LINES_THREADS * abi::ENTRIES_A_THREAD) as usize);
        self.resident_grid(tiles, blocks_per_sm, abi::LINES_THREADS)
    }
}

/// The offsets of lines of these lengths, unless they have more entries than there is room for.
pub(super) fn offsets_within(lengths: &[u32], capacity: usize) -> Result<Vec<u32>, Cause> {
    let entries = lengths.iter().copied().map(u64::from).sum();
    if entries > capacity as u64 {
        return Err(Cause::TooLarge(entries));
    }
    let ends = lengths.iter().scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    Ok([0].into_iter().chain(ends).collect())
}
