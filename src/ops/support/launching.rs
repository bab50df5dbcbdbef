//! Making the arguments and grids that many kernels share. Their structs are declared in `kernels/core/`.

use crate::abi;
use crate::data::{DType, Kind};
use crate::kernels::{self, FillArgs, Keys, Move, Room, Tiles};
use crate::launch::{DeviceValue, Grid, Lowering, Pointer, ScalarArgument};

impl Keys {
    /// An array's elements, or a matrix's coordinates.
    pub fn of(value: &DeviceValue) -> Self {
        if value.spec.kind != Kind::Array {
            return Self::coordinates(value.parts[0], value.parts[1], value.spec.shape.index_bits().1);
        }
        Self { sign: sign_bit(value.spec.dtype), ..Self::unsigned(value.values(), value.spec.dtype.size()) }
    }

    pub fn unsigned(data: Pointer, width: usize) -> Self {
        Self { data: Some(data), width: width as u32, ..Self::default() }
    }

    pub fn coordinates(rows: Pointer, cols: Pointer, col_bits: u32) -> Self {
        Self { cols: Some(cols), col_bits, ..Self::unsigned(rows, size_of::<u32>()) }
    }

    /// The bytes that one key takes.
    pub fn bytes(&self) -> usize {
        self.width as usize * (1 + usize::from(self.cols.is_some()))
    }
}

/// The bit to flip for keys of this type to order as unsigned integers.
pub(crate) fn sign_bit(dtype: DType) -> u64 {
    if matches!(dtype, DType::I32 | DType::I64) { 1 << (8 * dtype.size() - 1) } else { 0 }
}

impl Move {
    pub fn new(from: Pointer, to: Pointer, width: usize) -> Self {
        Self { from: Some(from), to: Some(to), width }
    }

    /// For a kernel that has the elements from elsewhere.
    pub fn to(to: Pointer, width: usize) -> Self {
        Self { from: None, to: Some(to), width }
    }

    pub fn values(from: &DeviceValue, to: &DeviceValue) -> Self {
        Self::new(from.values(), to.values(), from.spec.dtype.size())
    }
}

impl Lowering<'_> {
    /// A ticket and `states` look-back states, for one launch.
    pub(crate) fn tiles(&mut self, states: usize) -> Tiles {
        Tiles { ticket: self.counters(1), states: self.states(states) }
    }

    /// What the first result must fit in.
    pub(crate) fn room(&self) -> Room {
        Room { need: self.need, capacity: self.output_specs[0].capacity as u32 }
    }

    /// Launches a fill of a whole buffer, which also writes its padding up to 16 bytes.
    pub(crate) fn fill(&mut self, args: FillArgs) {
        let packs = (args.count * args.elements.width).div_ceil(abi::PACK_BYTES as usize);
        self.launch(kernels::FILL, self.index_grid(packs), args);
    }

    /// Sets each of a whole buffer's `count` elements to `value`.
    pub(crate) fn fill_all(&mut self, elements: Move, count: usize, value: ScalarArgument) {
        self.fill(FillArgs { elements, count, value, stride: 1, end: count });
    }

    /// The same for `u32`s.
    pub(crate) fn fill_words(&mut self, words: Pointer, count: usize, value: u32) {
        self.fill_all(Move::to(words, size_of::<u32>()), count, ScalarArgument::Bits(value.into()));
    }

    /// A grid of `blocks`, or of as many as the device holds at once if those are fewer.
    pub(crate) fn resident_grid(&self, blocks: usize, blocks_per_sm: u32, threads: u32) -> Grid {
        Grid::new(blocks.min(self.target.multiprocessors * blocks_per_sm as usize), threads)
    }

    /// The grid for a kernel built on `map_elements`.
    pub(crate) fn map_grid(&self, elements: usize) -> Grid {
        let blocks = elements.div_ceil((abi::MAP_THREADS * abi::MAP_ITEMS) as usize);
        self.resident_grid(blocks, abi::MAP_BLOCKS_PER_SM, abi::MAP_THREADS).or_larger()
    }

    /// The grid for an `INDEX_KERNEL`, whose threads take one of `count` indices at a time.
    pub(crate) fn index_grid(&self, count: usize) -> Grid {
        self.resident_grid(count.div_ceil(abi::INDEX_THREADS as usize), abi::INDEX_BLOCKS_PER_SM, abi::INDEX_THREADS)
    }

    /// Entries a thread: the fewest that fit `entries` in `blocks_per_sm` blocks on each multiprocessor, up to `most`.
    /// A mid-sized input then uses the whole device, and in one wave.
    pub(crate) fn items_for(&self, entries: usize, threads: u32, blocks_per_sm: u32, most: u32) -> u32 {
        let resident_threads = self.target.multiprocessors * (threads * blocks_per_sm) as usize;
        entries.div_ceil(resident_threads).clamp(1, most as usize) as u32
    }
}
