//! Sorting two lists of triplets together, as far as buckets that one block can finish.

use super::device::{Pairs, RADIX, Sort};
use crate::abi;
use crate::kernels::{
    Bucketed, FindStraddlersArgs, JointHistogramArgs, JointPassArgs, Keys, Tiles, Unsorted, by_width,
};
use crate::launch::{DeviceValue, Grid, Length, Lowering, Pointer};

/// Entries in order of their buckets. Within a bucket, the first list's come first.
pub(crate) struct Buckets {
    pub entries: Bucketed,
    /// Where the buckets that are too large for a block lie, fully sorted.
    pub large: Pairs,
}

impl Sort {
    /// A sort of two matrices' entries as one list, whose length it counts. The second's keys are tagged.
    pub fn of_both(lists: [&DeviceValue; 2], len: Length) -> Self {
        let capacity = lists[0].spec.capacity + lists[1].spec.capacity;
        Self { len, capacity, is_tagged: true, ..Self::of_entries(lists[0]) }
    }

    /// Makes the passes over the top digits, and then sorts the large buckets. Values must have 4 or 8 bytes.
    /// Passes alternate between `spare` and new memory.
    pub fn lower_joint(&self, node: &mut Lowering<'_>, lists: [&DeviceValue; 2], spare: Pairs) -> Buckets {
        let (stride, top_passes) = self.stride_and_top_passes(node);
        let bucket_bit = self.bits.end.saturating_sub(top_passes * abi::SORT_DIGIT_BITS);
        let top = Self { bits: bucket_bit..self.bits.end, ..self.clone() };
        let mut sides = [self.scratch(node), spare];
        let (counts, states) = top.lower_first_pass(node, lists, sides[0]);
        for pass in 1..top.passes() {
            top.lower_pass(node, pass, sides, counts, states);
            sides.reverse();
        }

        let boundaries = self.capacity.div_ceil(stride) + 1;
        let entries = Bucketed {
            keys: sides[0].0.data.expect("scratch has a place"),
            values: sides[0].1,
            len: self.len,
            bucket_bit,
            stride: stride as u32,
            straddlers: node.scratch(boundaries * abi::STRADDLER_BYTES as usize),
        };
        let (sorting, grid) = self.large_buckets(node, 0..bucket_bit, sides, states, stride);
        let args = FindStraddlersArgs { entries, large: sorting.large };
        let warps = Grid::new((32 * boundaries).div_ceil(abi::INDEX_THREADS as usize), abi::INDEX_THREADS);
        node.launch(by_width!(find_straddlers, self.key_bytes()), warps, args);
        if bucket_bit == 0 {
            return Buckets { entries, large: sides[0] };
        }
        self.sort_large_buckets(node, sorting, grid);
        Buckets { entries, large: sides[sorting.large.passes as usize % 2] }
    }

    /// Launches the histogram and the pass that joins the lists. Returns the digits' counts and the look-back states.
    fn lower_first_pass(&self, node: &mut Lowering<'_>, lists: [&DeviceValue; 2], to: Pairs) -> (Pointer, Pointer) {
        let (items, grid) = self.tiling(node, 1);
        let lists = [(lists[0], 0), (lists[1], abi::SECOND_OPERAND_ENTRY)].map(|(list, first_entry)| {
            let mut moving = self.moving((Keys::of(list), list.values()), to, items);
            moving.input = Unsorted { len: list.len, first_entry, ..moving.input };
            moving
        });
        let counts = node.counters(self.passes() as usize * RADIX);
        let args =
            JointHistogramArgs { first: lists[0].input, second: lists[1].input, counts, len: self.len.counted_word() };
        node.launch(by_width!(joint_histogram, self.key_bytes()), self.histogram_grid(node), args);

        // Each list ends in a short tile.
        let grid = Grid { blocks: grid.blocks + 1, ..grid };
        let tiles = Tiles { ticket: node.counters(1), states: node.states(grid.blocks as usize * RADIX) };
        let kernel = match self.value_bytes {
            4 => by_width!(joint_pass4, self.key_bytes()),
            _ => by_width!(joint_pass8, self.key_bytes()),
        };
        node.launch(kernel, grid, JointPassArgs { lists, tiles, counts });
        (counts, tiles.states)
    }
}
