//! Going between a compressed matrix's offsets and the line of each of its entries.

use bytemuck::cast_slice_mut;

use crate::abi;
use crate::data::{Column, DType, Kind, Spec, Value};
use crate::kernels::{self, LineLengthsArgs, RankArgs};
use crate::launch::{DeviceValue, Grid, Length, Lowering, Pointer};
use crate::ops::support::{GRAIN, column_in_chunks};

impl Spec {
    /// The same entries in the same order as a [`Kind::Coo`], whose rows are this matrix's lines.
    pub(crate) fn expanded(self) -> Self {
        Self { kind: Kind::Coo, shape: self.lines().into(), ..self }
    }
}

impl Lowering<'_> {
    /// Writes the line of each of a compressed matrix's entries.
    pub(crate) fn write_lines(&mut self, matrix: &DeviceValue, lines: Pointer) {
        // An entry's line is the number of lines that end at or before it.
        let ends = matrix.parts[0].plus(size_of::<u32>());
        let line_count = Length::Known(matrix.spec.lines().0 as usize);
        let args = RankArgs { sorted: ends, sorted_len: line_count, ranks: lines, ranks_len: matrix.len, first: 1 };
        self.rank(matrix.spec.capacity, args);
    }

    /// Writes a compressed matrix's offsets, given the line of each of its entries.
    pub(crate) fn write_offsets(&mut self, lines: Pointer, matrix: &DeviceValue) {
        let count = matrix.spec.lines().0 as usize + 1;
        let (ranks, ranks_len) = (matrix.parts[0], Length::Known(count));
        let args = RankArgs { sorted: lines, sorted_len: matrix.len, ranks, ranks_len, first: 0 };
        self.rank(count, args);
    }

    /// Makes the node's only result: the length of each line that these offsets describe.
    pub(crate) fn line_lengths(&mut self, offsets: Pointer) {
        let lines = self.output_specs[0].capacity;
        let lengths = self.allocate(Length::Known(lines)).values();
        self.launch(
            kernels::LINE_LENGTHS,
            self.map_grid(lines),
            LineLengthsArgs { offsets, lengths, lines: lines as u32 },
        );
    }

    /// If the device can run a thread for each integer at once, that is quicker than giving each thread several.
    fn rank(&mut self, integers: usize, args: RankArgs) {
        let threads = abi::RANK_THREADS as usize;
        let is_few = integers <= self.target.multiprocessors * abi::RANK_BLOCKS_PER_SM as usize * threads;
        let (kernel, items) =
            if is_few { (kernels::RANK_FEW_INTEGERS, 1) } else { (kernels::RANK_INTEGERS, abi::RANK_ITEMS as usize) };
        self.launch(kernel, Grid::new(integers.div_ceil(threads * items), abi::RANK_THREADS).or_larger(), args);
    }

    /// A matrix in any format as [`Spec::expanded`] describes it, in scratch space if it must be expanded.
    pub(crate) fn expand(&mut self, matrix: &DeviceValue) -> DeviceValue {
        let mut expanded = DeviceValue { spec: matrix.spec.expanded(), ..matrix.clone() };
        if matrix.spec.is_compressed() {
            expanded.parts[0] = self.scratch(matrix.spec.capacity * size_of::<u32>());
            self.write_lines(matrix, expanded.parts[0]);
        }
        expanded
    }
}

/// A host matrix in any format as [`Spec::expanded`] describes it.
pub(crate) fn expand_on_cpu(matrix: &Value) -> Value {
    let mut columns = matrix.columns().to_vec();
    if matrix.spec().is_compressed() {
        columns[0] = ranks(&columns[0].as_slice()[1..], 1, matrix.len());
    }
    Value::from_columns(matrix.spec().expanded(), columns)
}

/// The host matrix like `spec` that has these lines, indices and values.
pub(crate) fn compress_on_cpu(spec: Spec, expanded: &[Column]) -> Value {
    let mut columns = expanded.to_vec();
    if spec.is_compressed() {
        columns[0] = ranks(columns[0].as_slice(), 0, spec.lines().0 as usize + 1);
    }
    Value::from_columns(spec, columns)
}

/// How many of `sorted` are below each of `count` integers, from `first` on.
fn ranks(sorted: &[u32], first: usize, count: usize) -> Column {
    /// One side this many times as long as the other is not worth a visit to each of its items.
    const LOPSIDED: usize = 32;
    column_in_chunks(DType::U32, count, GRAIN, &|start, bytes| {
        let (ranks, least) = (cast_slice_mut::<_, u32>(bytes), first + start);
        let rank_in = |sorted: &[u32], integer: usize| sorted.partition_point(|&element| (element as usize) < integer);
        let before = rank_in(sorted, least);
        let among = &sorted[before..rank_in(sorted, least + ranks.len() - 1)];
        if among.len() > LOPSIDED * ranks.len() {
            return ranks
                .iter_mut()
                .zip(least..)
                .for_each(|(rank, integer)| *rank = (before + rank_in(among, integer)) as u32);
        }
        let places = among.iter().map(|&element| element as usize + 1 - least).zip(before as u32..);
        if ranks.len() > LOPSIDED * among.len() {
            let mut filled = 0;
            places.for_each(|(place, rank)| ranks[std::mem::replace(&mut filled, place)..place].fill(rank));
            return ranks[filled..].fill((before + among.len()) as u32);
        }
        // Marking where the rank changes, and carrying that on, takes no branch that depends on the data.
        places.for_each(|(place, rank)| ranks[place] = rank + 1);
        ranks.iter_mut().fold(before as u32, |carried, rank| {
            *rank = carried.max(*rank);
            *rank
        });
    })
}
