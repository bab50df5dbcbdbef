//! Stable radix sort, on only the bits that the keys use.

use rayon::prelude::*;
use smallvec::smallvec;

use crate::abi;
use crate::data::{Array, DType, Element, Order, SortKey, Spec};
use crate::error::{Cause, Fault, Result};
use crate::graph::{CpuNode, Graph, Op, Operation, Source, Specs, Values};
use crate::kernels::{BlockSortArgs, Keys, Move, SortHistogramArgs, SortPassArgs, Tiles, Unsorted, by_width};
use crate::launch::{DeviceValue, Grid, Length, Lowering, Pointer};
use crate::ops::support::{GRAIN, HostKeys, Keyed, Reduce, check_each, common_capacity, pick};

impl Graph {
    /// Sorts keys into ascending order, and moves each value with its key. Equal keys keep their order.
    pub fn sort_pairs<K: SortKey, T: Element>(
        &mut self,
        keys: impl Source<Data = Array<K>>,
        values: impl Source<Data = Array<T>>,
    ) -> Result<Keyed<K, T>> {
        self.apply_pair(Op::sort_pairs(), &[keys.port(), values.port()])
    }

    /// As [`sort_pairs`](Self::sort_pairs), and faster, for `u32` or `u64` keys below 2<sup>`bits`</sup>.
    /// A larger key fails the run.
    pub fn sort_pairs_on_bits<K: SortKey, T: Element>(
        &mut self,
        keys: impl Source<Data = Array<K>>,
        values: impl Source<Data = Array<T>>,
        bits: u32,
    ) -> Result<Keyed<K, T>> {
        self.apply_pair(Op::sort_pairs_on_bits(bits), &[keys.port(), values.port()])
    }
}

impl Op {
    /// See [`Graph::sort_pairs`].
    pub fn sort_pairs() -> Self {
        Self::new(SortPairs { bits: None })
    }

    /// See [`Graph::sort_pairs_on_bits`].
    pub fn sort_pairs_on_bits(bits: u32) -> Self {
        Self::new(SortPairs { bits: Some(bits) })
    }
}

#[derive(Debug)]
pub(crate) struct SortPairs {
    pub bits: Option<u32>,
}

impl SortPairs {
    /// The sort of an array of keys, with values of `value_bytes` each.
    pub(crate) fn of(&self, keys: &DeviceValue, values: Pointer, value_bytes: usize) -> Sort {
        let (row_bits, col_bits) = keys.spec.shape.index_bits();
        let all_bits =
            if keys.spec.dtype == DType::Key { row_bits + col_bits } else { 8 * keys.spec.dtype.size() as u32 };
        let (bits, len, capacity) = (self.bits.unwrap_or(all_bits), keys.len, keys.spec.capacity);
        let limits = (1, u64::MAX.unbounded_shr(u64::BITS - bits));
        Sort { keys: Keys::of(keys), values, value_bytes, len, capacity, bits: 0..bits, limits }
    }

    /// The [`sorted_order`] of keys that must fit in the bits.
    pub(crate) fn order_on_cpu(&self, keys: HostKeys<'_>) -> Result<Vec<u32>, Cause> {
        if let Some(bits) = self.bits {
            check_each(keys.len(), |i| (keys.get(i).unbounded_shr(bits) != 0).then_some(Fault::OutOfRange))?;
        }
        Ok(sorted_order(keys))
    }
}

impl Operation for SortPairs {
    fn name(&self) -> &str {
        "sort_pairs"
    }

    fn arity(&self) -> usize {
        2
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (keys, values, capacity) = (inputs[0], inputs[1], common_capacity(inputs));
        keys.expect_keys()?;
        values.expect_array()?;
        if let Some(bits) = self.bits {
            if !matches!(keys.dtype, DType::U32 | DType::U64) {
                return Err(keys.mismatch("an Array of u32 or u64"));
            }
            if bits as usize > 8 * keys.dtype.size() {
                return Err(Cause::Invalid(format!("a {} has fewer than {bits} bits", keys.dtype)));
            }
        }
        Ok(smallvec![
            keys.with_capacity(capacity).with_order(keys.order.max(Order::Sorted)),
            values.with_capacity(capacity).with_order(Order::Unknown),
        ])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (keys, values, len) = (&node.inputs[0], &node.inputs[1], node.common_length(node.inputs));
        let (sorted_keys, sorted_values) = (node.allocate(len), node.allocate(len));
        let sort =
            Sort { capacity: sorted_keys.spec.capacity, ..self.of(keys, values.values(), values.spec.dtype.size()) };
        let spare = if sort.moves_once(node) { sort.as_spare(&sorted_values) } else { sort.scratch(node) };
        sort.lower(node, (Keys::of(&sorted_keys), sorted_values.values()), spare);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..2)?;
        let order = self.order_on_cpu(HostKeys::of(&node.inputs[0]))?;
        node.results([pick(node.column(0), &order), pick(node.column(1), &order)])
    }
}

/// The indices of the keys, from the least key to the greatest, and rising among equal keys.
pub(crate) fn sorted_order(keys: HostKeys<'_>) -> Vec<u32> {
    let entry = |i: usize| u128::from(keys.get(i)) << u32::BITS | i as u128;
    let mut entries: Vec<_> = (0..keys.len()).into_par_iter().with_min_len(GRAIN).map(entry).collect();
    entries.par_sort_unstable();
    entries.into_iter().map(|entry| entry as u32).collect()
}

/// Keys and values that a pass of a sort writes.
pub(crate) type Pairs = (Keys, Pointer);

/// A sort on the device, as one step of an op.
pub(crate) struct Sort {
    pub keys: Keys,
    pub values: Pointer,
    pub value_bytes: usize,
    pub len: Length,
    pub capacity: usize,
    /// The bits to sort by. Higher ones are zero in valid keys.
    pub bits: std::ops::Range<u32>,
    /// The number of rows and the last column; for plain keys, 1 and the greatest key. Other entries fail the run.
    pub limits: (u32, u64),
}

/// The shared memory that the sort's kernels declare themselves, for this many threads.
const fn ranking_bytes(threads: u32) -> usize {
    ((threads / 32 + 2) * abi::SORT_RADIX) as usize * size_of::<u32>()
}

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
        }
    }

    /// Between passes, keys take the narrowest word that holds their bits.
    pub fn key_bytes(&self) -> usize {
        if self.bits.end <= u32::BITS { 4 } else { 8 }
    }

    fn passes(&self) -> u32 {
        (self.bits.len() as u32).div_ceil(abi::SORT_DIGIT_BITS).max(1)
    }

    /// The keys as they are before any pass.
    fn input(&self) -> Unsorted {
        let ((high_count, greatest_low), passes) = (self.limits, self.passes());
        // Equal digits, rather than full ones and a remainder: fewer buckets make longer, cheaper writes.
        let digit_bits = (self.bits.len() as u32).div_ceil(passes);
        let (keys, len, first_bit) = (self.keys, self.len, self.bits.start);
        Unsorted { keys, len, greatest_low, high_count, first_bit, digit_bits, passes, items: 0 }
    }

    /// The shared memory to sort everything in one block, if that is possible.
    fn one_block_bytes(&self, node: &Lowering<'_>) -> Option<usize> {
        let most_items =
            if self.key_bytes() == 4 { abi::BLOCK_SORT_MAX_ITEMS_32 } else { abi::BLOCK_SORT_MAX_ITEMS_64 };
        let places = self.capacity.next_multiple_of(abi::BLOCK_SORT_THREADS as usize);
        let bytes = places * (self.key_bytes() + size_of::<u16>());
        let fits = bytes + ranking_bytes(abi::BLOCK_SORT_THREADS) <= node.target.shared_bytes;
        (fits && places <= (most_items * abi::BLOCK_SORT_THREADS) as usize).then_some(bytes)
    }

    /// Whether the entries go straight to their destination, so that no spare space is touched.
    fn moves_once(&self, node: &Lowering<'_>) -> bool {
        self.passes() == 1 || self.one_block_bytes(node).is_some()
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
        let Some(bytes) = self.one_block_bytes(node) else { return false };
        let (kernel, out_len, dtype, reduce) = match reduced {
            None => (by_width!(sort_block, self.key_bytes()), None, 0, 0),
            Some((matrix, reduce)) => (
                by_width!(coalesce_block, self.key_bytes()),
                matrix.len.word(),
                matrix.spec.dtype as u32,
                reduce as u32,
            ),
        };
        let values = Move::new(self.values, sorted.1, self.value_bytes);
        let args = BlockSortArgs { input: self.input(), out_keys: sorted.0, values, out_len, dtype, reduce };
        node.launch(kernel, Grid::new(1, abi::BLOCK_SORT_THREADS).with_shared(bytes), args);
        true
    }

    /// Sorts into `sorted`. Passes alternate between its memory and `spare`.
    pub fn lower(&self, node: &mut Lowering<'_>, sorted: Pairs, spare: Pairs) {
        if self.lower_in_block(node, sorted, None) {
            return;
        }

        let counts = node.counters((self.passes() * abi::SORT_RADIX) as usize);
        let blocks = self.capacity.div_ceil((abi::HISTOGRAM_THREADS * abi::HISTOGRAM_ITEMS) as usize);
        let blocks = blocks.min(node.target.multiprocessors * abi::HISTOGRAM_BLOCKS_PER_SM as usize);
        let grid = Grid::new(blocks, abi::HISTOGRAM_THREADS);
        node.launch(
            by_width!(sort_histogram, self.key_bytes()),
            grid,
            SortHistogramArgs { input: self.input(), counts },
        );

        let (kernel, staged_bytes) = match self.value_bytes {
            4 => (by_width!(sort_pass4, self.key_bytes()), 4),
            8 => (by_width!(sort_pass8, self.key_bytes()), 8),
            _ => (by_width!(sort_pass, self.key_bytes()), size_of::<u16>()),
        };
        let item_bytes = abi::SORT_THREADS as usize * (self.key_bytes() + staged_bytes);
        let room =
            (node.target.shared_bytes - 2048) / abi::SORT_BLOCKS_PER_SM as usize - ranking_bytes(abi::SORT_THREADS);
        let most_items = if self.key_bytes() == 4 { abi::SORT_MAX_ITEMS_32 } else { abi::SORT_MAX_ITEMS_64 };
        let most_items = most_items.min((room / item_bytes) as u32);
        // Every tile publishes a state for each digit, so very small tiles cost more than they gain.
        let items = node.items_for(self.capacity, abi::SORT_THREADS, abi::SORT_BLOCKS_PER_SM, most_items).max(4);
        let blocks = self.capacity.div_ceil((items * abi::SORT_THREADS) as usize);
        let grid = Grid::new(blocks, abi::SORT_THREADS).with_shared(items as usize * item_bytes);
        let states = node.states(blocks * abi::SORT_RADIX as usize);

        let packed = Keys::unsigned(sorted.0.data.expect("sorted keys have a place"), self.key_bytes());
        let mut from = (self.keys, self.values);
        for pass in 0..self.passes() {
            let to = match self.passes() - 1 - pass {
                0 => sorted,
                later if later % 2 == 0 => (packed, sorted.1),
                _ => spare,
            };
            let args = SortPassArgs {
                input: Unsorted { keys: from.0, items, ..self.input() },
                out_keys: to.0,
                values: Move::new(from.1, to.1, self.value_bytes),
                tiles: Tiles { ticket: node.counters(1), states },
                counts,
                pass,
            };
            node.launch(kernel, grid, args);
            from = to;
        }
    }
}
