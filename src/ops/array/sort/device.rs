//! A sort's launches: one block, passes over every digit, or passes over the top digits and then a sort of each bucket.

use std::ops::Range;

use crate::abi;
use crate::kernels::{
    BlockSort, BlockSortArgs, Keys, LargeBuckets, MatrixShape, Move, SortBucketsArgs, SortHistogramArgs, SortLargeArgs,
    SortMove, SortPassArgs, Tiles, Unsorted, by_width,
};
use crate::launch::{DeviceValue, Grid, Length, Lowering, Pointer};
use crate::ops::support::Reduce;

pub(super) const RADIX: usize = abi::SORT_RADIX as usize;
const WINDOW: usize = abi::BUCKETS_WINDOW as usize;

/// Keys and values that a pass of a sort writes.
pub(crate) type Pairs = (Keys, Pointer);

/// A sort on the device, as one step of an op.
#[derive(Clone)]
pub(crate) struct Sort {
    pub keys: Keys,
    pub values: Pointer,
    pub value_bytes: usize,
    pub len: Length,
    pub capacity: usize,
    /// The bits to sort by. Higher ones are zero in valid keys.
    pub bits: Range<u32>,
    /// The number of rows and the last column; for plain keys, 1 and the greatest key. Other entries fail the run.
    pub limits: (u32, u64),
    /// For errors, if the keys are coordinates.
    pub shape: MatrixShape,
    /// Whether keys have a tag above those bits, as in a [joint sort](Self::lower_joint).
    pub is_tagged: bool,
    /// How many of the top bits tell few keys apart, as a float's exponent does.
    pub idle_bits: u32,
}

/// The shared memory that a pass declares itself.
const RANKING_BYTES: usize = (abi::SORT_THREADS as usize / 32 + 2) * RADIX * size_of::<u32>();

impl Sort {
    /// A sort of a matrix's entries by row and then column, which checks their range.
    pub fn of_entries(matrix: &DeviceValue) -> Self {
        let ((rows, cols), (row_bits, col_bits)) = (matrix.spec.shape.matrix(), matrix.spec.shape.index_bits());
        Self {
            keys: Keys::of(matrix),
            values: matrix.values(),
            value_bytes: matrix.spec.dtype.size(),
            len: matrix.len,
            capacity: matrix.spec.capacity,
            bits: 0..row_bits + col_bits,
            limits: cols.checked_sub(1).map_or((0, 0), |last_col| (rows, last_col.into())),
            shape: MatrixShape { rows, cols, is_flipped: false },
            is_tagged: false,
            idle_bits: 0,
        }
    }

    /// A sort of unsigned keys of this many bits, in words of four bytes or else eight, with values of a given width.
    pub fn of_words(
        keys: Pointer,
        (values, value_bytes): (Pointer, usize),
        len: Length,
        capacity: usize,
        bits: u32,
    ) -> Self {
        let keys = Keys::unsigned(keys, if bits <= u32::BITS { 4 } else { 8 });
        Self {
            keys,
            values,
            value_bytes,
            len,
            capacity,
            bits: 0..bits,
            limits: (1, u64::MAX.unbounded_shr(u64::BITS - bits)),
            shape: MatrixShape::default(),
            is_tagged: false,
            idle_bits: 0,
        }
    }

    /// Between passes, keys take the narrowest word that holds their bits.
    pub fn key_bytes(&self) -> usize {
        if self.bits.end + u32::from(self.is_tagged) <= u32::BITS { 4 } else { 8 }
    }

    pub(super) fn passes(&self) -> u32 {
        (self.bits.len() as u32).div_ceil(abi::SORT_DIGIT_BITS).max(1)
    }

    /// The keys as they are before any pass.
    fn input(&self) -> Unsorted {
        let ((high_count, greatest_low), passes) = (self.limits, self.passes());
        // Equal digits, rather than full ones and a remainder: fewer buckets make longer, cheaper writes.
        let digit_bits = (self.bits.len() as u32).div_ceil(passes);
        let (keys, len, first_bit) = (self.keys, self.len, self.bits.start);
        Unsorted {
            keys,
            len,
            greatest_low,
            high_count,
            first_bit,
            digit_bits,
            passes,
            items: 0,
            shape: self.shape,
            first_entry: 0,
        }
    }

    /// What one block needs to sort everything, with keys of this width.
    pub fn in_one_block(&self, key_bytes: usize) -> (BlockSort, Grid) {
        let bins = self.capacity.next_power_of_two().max((abi::BINS_A_THREAD * abi::BLOCK_SORT_THREADS) as usize);
        let bytes =
            self.capacity.next_multiple_of(abi::BLOCK_SORT_THREADS as usize) * key_bytes + bins * size_of::<u32>();
        let sort = BlockSort { first_bit: self.bits.start, bits: self.bits.len() as u32, place_bits: bins.ilog2() };
        (sort, Grid::new(1, abi::BLOCK_SORT_THREADS).with_shared(bytes))
    }

    fn fits_one_block(&self, node: &Lowering<'_>) -> bool {
        self.capacity <= (abi::BLOCK_SORT_MAX_ITEMS * abi::BLOCK_SORT_THREADS) as usize
            && self.in_one_block(self.key_bytes()).1.shared_bytes as usize + 1024 <= node.target.shared_bytes
    }

    /// Whether the entries go straight to their destination, so that no spare space is touched.
    pub(super) fn moves_once(&self, node: &Lowering<'_>) -> bool {
        self.passes() == 1 || self.fits_one_block(node)
    }

    /// New space for the entries.
    pub fn scratch(&self, node: &mut Lowering<'_>) -> Pairs {
        let keys = node.scratch(self.capacity * self.key_bytes());
        (Keys::unsigned(keys, self.key_bytes()), node.scratch(self.capacity * self.value_bytes))
    }

    /// The memory of a result that is written after the sort. A matrix's rows and columns together hold 64-bit keys.
    pub fn as_spare(&self, result: &DeviceValue) -> Pairs {
        (Keys::unsigned(result.parts[0], self.key_bytes()), result.values())
    }

    /// Sorts into `sorted` with one launch, if the entries fit in one block. With `reduced`, a matrix of that type and
    /// counted length, it also reduces each run of equal keys.
    pub fn lower_in_block(
        &self,
        node: &mut Lowering<'_>,
        sorted: Pairs,
        reduced: Option<(&DeviceValue, Reduce)>,
    ) -> bool {
        if !self.fits_one_block(node) {
            return false;
        }
        let (kernel, out_len, dtype, reduce) = match reduced {
            None => (by_width!(sort_block, self.key_bytes()), None, 0, 0),
            Some((matrix, reduce)) => (
                by_width!(coalesce_block, self.key_bytes()),
                matrix.len.word(),
                matrix.spec.dtype as u32,
                reduce.code(matrix.spec.dtype),
            ),
        };
        let values = Move::new(self.values, sorted.1, self.value_bytes);
        let (input, (sort, grid)) = (self.input(), self.in_one_block(self.key_bytes()));
        node.launch(kernel, grid, BlockSortArgs { input, out_keys: sorted.0, values, sort, out_len, dtype, reduce });
        true
    }

    /// Sorts into `sorted`. Passes alternate between its memory and `spare`.
    pub fn lower(&self, node: &mut Lowering<'_>, sorted: Pairs, spare: Pairs) {
        if self.lower_in_block(node, sorted, None) {
            return;
        }
        let (stride, top_passes) = self.stride_and_top_passes(node);
        // Sorting the buckets costs about as much as a pass.
        if self.passes() < top_passes + 2 || !self.has_room_for_counts(node, self.passes() - top_passes) {
            self.lower_passes(node, sorted, spare);
            return;
        }

        let bucket_bit = self.bits.end - top_passes * abi::SORT_DIGIT_BITS;
        let low_bits = self.bits.start..bucket_bit;
        // The large buckets' passes must end in `sorted` too.
        let (bucketed, other, free) = if (self.passes() - top_passes).is_multiple_of(2) {
            (sorted, spare, spare)
        } else {
            (spare, sorted, self.packed(sorted))
        };
        let states = Self { bits: bucket_bit..self.bits.end, ..self.clone() }.lower_passes(node, bucketed, free);
        let (large, large_grid) = self.large_buckets(node, low_bits, [bucketed, other], states, stride);
        let args = SortBucketsArgs {
            keys: bucketed.0,
            out_keys: sorted.0,
            values: Move::new(bucketed.1, sorted.1, self.value_bytes),
            len: self.len,
            large: large.large,
            first_bit: self.bits.start,
            bucket_bit,
            stride: stride as u32,
        };
        node.launch(by_width!(sort_buckets, self.key_bytes()), self.window_grid(stride), args);
        self.sort_large_buckets(node, large, large_grid);
    }

    /// Given two places for the entries, of which the first has them now, returns the one that `lower` can sort them into
    /// and then the one that it can have as a spare.
    pub fn roles(&self, node: &Lowering<'_>, [own, other]: [Pairs; 2]) -> [Pairs; 2] {
        if self.passes() % 2 == 1 || self.fits_one_block(node) { [other, own] } else { [own, other] }
    }

    /// The distance between blocks' windows, and the passes that make a typical bucket small enough for one.
    pub(super) fn stride_and_top_passes(&self, node: &Lowering<'_>) -> (usize, u32) {
        // What a window has beyond its stride must hold a typical bucket, though half of all the buckets may be empty.
        let stride = (self.capacity / node.target.multiprocessors).clamp(WINDOW / 4, WINDOW / 4 * 3);
        let buckets = (2 * self.capacity).div_ceil(WINDOW - stride).next_power_of_two();
        (stride, (buckets.ilog2() + self.idle_bits).div_ceil(abi::SORT_DIGIT_BITS))
    }

    /// The grid of a kernel that sorts a window of buckets in each block.
    pub fn window_grid(&self, stride: usize) -> Grid {
        let shared = WINDOW * (self.key_bytes() + self.value_bytes.max(size_of::<u32>()));
        Grid::new(self.capacity.div_ceil(stride), abi::BUCKETS_THREADS).with_shared(shared).or_larger()
    }

    pub(super) fn sort_large_buckets(&self, node: &mut Lowering<'_>, args: SortLargeArgs, grid: Grid) {
        let kernel = match self.value_bytes {
            4 => by_width!(sort_large4, self.key_bytes()),
            _ => by_width!(sort_large, self.key_bytes()),
        };
        node.launch(kernel, grid, args);
    }

    /// The same memory, with its keys in the form that they have between passes.
    fn packed(&self, (keys, values): Pairs) -> Pairs {
        (Keys::unsigned(keys.data.expect("sorted keys have a place"), self.key_bytes()), values)
    }

    /// The most entries that a thread can take in a pass, and the shared memory that one more for each thread takes.
    fn most_items(&self, node: &Lowering<'_>) -> (u32, usize) {
        let staged_bytes = if matches!(self.value_bytes, 4 | 8) { self.value_bytes } else { size_of::<u16>() };
        let item_bytes = abi::SORT_THREADS as usize * (self.key_bytes() + staged_bytes);
        let room = (node.target.shared_bytes - 2048) / abi::SORT_BLOCKS_PER_SM as usize - RANKING_BYTES;
        let most = if self.key_bytes() == 4 { abi::SORT_MAX_ITEMS_32 } else { abi::SORT_MAX_ITEMS_64 };
        (most.min((room / item_bytes) as u32), item_bytes)
    }

    /// Whether a tile's states, with counts for this many passes over large buckets, stay within a tenth of its entries
    /// as triplets. They do not where a card's shared memory keeps tiles short.
    fn has_room_for_counts(&self, node: &Lowering<'_>, passes: u32) -> bool {
        let bookkeeping = RADIX * (abi::TILE_STATE_BYTES as usize + passes as usize * size_of::<u32>());
        let entries = (self.most_items(node).0 * abi::SORT_THREADS) as usize;
        10 * bookkeeping <= entries * (2 * size_of::<u32>() + self.value_bytes.max(size_of::<u32>()))
    }

    /// The entries a thread, and the grid, for `factor` times as many as would spread a pass over the device.
    pub(super) fn tiling(&self, node: &Lowering<'_>, factor: usize) -> (u32, Grid) {
        let (most, item_bytes) = self.most_items(node);
        // Every tile publishes a state for each digit, so very small tiles cost more than they gain.
        let items = node.items_for(factor * self.capacity, abi::SORT_THREADS, abi::SORT_BLOCKS_PER_SM, most).max(4);
        let blocks = self.capacity.div_ceil((items * abi::SORT_THREADS) as usize);
        (items, Grid::new(blocks, abi::SORT_THREADS).with_shared(items as usize * item_bytes).or_larger())
    }

    pub(super) fn moving(&self, from: Pairs, to: Pairs, items: u32) -> SortMove {
        let input = Unsorted { keys: from.0, items, ..self.input() };
        SortMove { input, out_keys: to.0, values: Move::new(from.1, to.1, self.value_bytes) }
    }

    /// Launches a histogram and a pass for each digit, and returns their look-back states.
    fn lower_passes(&self, node: &mut Lowering<'_>, sorted: Pairs, spare: Pairs) -> Pointer {
        let counts = node.counters(self.passes() as usize * RADIX);
        let args = SortHistogramArgs { input: self.input(), counts };
        node.launch(by_width!(sort_histogram, self.key_bytes()), self.histogram_grid(node), args);

        let states = node.states(self.tiling(node, 1).1.blocks as usize * RADIX);
        let mut from = (self.keys, self.values);
        for pass in 0..self.passes() {
            let to = match self.passes() - 1 - pass {
                0 => sorted,
                later if later % 2 == 0 => self.packed(sorted),
                _ => spare,
            };
            self.lower_pass(node, pass, [from, to], counts, states);
            from = to;
        }
        states
    }

    pub(super) fn histogram_grid(&self, node: &Lowering<'_>) -> Grid {
        let blocks = self.capacity.div_ceil((abi::HISTOGRAM_THREADS * abi::HISTOGRAM_ITEMS) as usize);
        node.resident_grid(blocks, abi::HISTOGRAM_BLOCKS_PER_SM, abi::HISTOGRAM_THREADS).or_larger()
    }

    pub(super) fn lower_pass(
        &self,
        node: &mut Lowering<'_>,
        pass: u32,
        [from, to]: [Pairs; 2],
        counts: Pointer,
        states: Pointer,
    ) {
        let kernel = match self.value_bytes {
            4 => by_width!(sort_pass4, self.key_bytes()),
            8 => by_width!(sort_pass8, self.key_bytes()),
            _ => by_width!(sort_pass, self.key_bytes()),
        };
        let (items, grid) = self.tiling(node, 1);
        let (entries, tiles) = (self.moving(from, to, items), Tiles { ticket: node.counters(1), states });
        node.launch(kernel, grid, SortPassArgs { entries, tiles, counts, pass });
    }

    /// What sorts the large buckets on these bits, from the first of `sides` to and fro. A stride has at most one.
    pub(super) fn large_buckets(
        &self,
        node: &mut Lowering<'_>,
        bits: Range<u32>,
        sides: [Pairs; 2],
        states: Pointer,
        stride: usize,
    ) -> (SortLargeArgs, Grid) {
        // Longer tiles need fewer counts.
        let (items, grid) = self.tiling(node, 2);
        let (most_buckets, low) = (self.capacity / stride, Self { bits, limits: (u32::MAX, u64::MAX), ..self.clone() });
        let passes = low.passes();
        let large = LargeBuckets {
            list: node.scratch(most_buckets * abi::LARGE_BUCKET_BYTES as usize),
            totals: node.counters(2),
            counts: node.scratch(grid.blocks as usize * passes as usize * RADIX * size_of::<u32>()),
            tile_size: items * abi::SORT_THREADS,
            passes,
        };
        let moves = [low.moving(sides[0], sides[1], items), low.moving(sides[1], sides[0], items)];
        let resident = node.resident_grid(most_buckets, abi::SORT_BLOCKS_PER_SM, grid.threads);
        let tiles = Tiles { ticket: node.counters(1), states };
        (SortLargeArgs { moves, large, tiles }, resident.with_shared(grid.shared_bytes as usize).or_larger())
    }
}
