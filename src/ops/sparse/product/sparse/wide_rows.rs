//! The launches for rows in which A has very many entries. `kernels/sparse/product/wide_rows.cuh` says why they differ.

use crate::abi;
use crate::data::{DType, LineLengths, MAX_ENTRIES, Value};
use crate::kernels::{
    self, ChunksArgs, Compaction, CountedLines, Factors, ListWideRunsArgs, MaskRows, MeasureWideRowsArgs,
    SumWideRunsArgs, WideRows, WideTermsArgs, WriteWideTermsArgs,
};
use crate::ops::array::Sort;
use crate::ops::sparse::product::semiring::{Ring, by_ring};
use crate::ops::support::prelude::*;

const WIDE: usize = abi::WIDE_ROW_ENTRIES as usize;
const TERM_BYTES: usize = size_of::<u64>();
/// A smaller A cannot have a row that is slow enough to make every product look for one.
const FEWEST_ENTRIES: usize = 1 << 15;
/// With more terms than this to each entry of A or of a mask, reading A again for each chunk matters little.
const MOST_TERMS_AN_ENTRY: usize = 32;
/// A reservation that wide rows have claimed is at least this large, which tells it from one that they have not.
const LEAST_ROOM: usize = 4 * WIDE;

/// Learns how much room the terms of wide rows need, so that a product without any pays for none. It takes A, B and any
/// mask that the product is inside, and gives an array without elements whose capacity is that room.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct WideRoom;

impl WideRoom {
    pub fn most_for(operands: &[Spec]) -> usize {
        let (a, b) = (operands[0], operands[1]);
        let wanted = operands.get(2).map_or(a.capacity, |mask| mask.capacity.min(a.capacity));
        let may_be_wide = a.capacity >= FEWEST_ENTRIES && wanted.min(a.shape[1] as usize) >= WIDE;
        // No one row has more terms than B has entries.
        let most = a.capacity.max(b.capacity).min(MOST_TERMS_AN_ENTRY * wanted).min(MAX_ENTRIES - 1);
        if may_be_wide { most } else { 0 }
    }
}

impl Operation for WideRoom {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reserved(WIDE)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(DType::U32, Self::most_for(inputs))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (a, most) = (&node.inputs[0], Self::most_for(&Vec::from_iter(node.inputs.iter().map(|input| input.spec))));
        let never_written = node.counted_length();
        node.without_elements(never_written);
        if most == 0 || a.line_lengths != LineLengths::Any {
            return;
        }
        let args = MeasureWideRowsArgs {
            factors: Factors::of(node, Default::default()),
            entries: a.len,
            wanted: node.inputs.get(2).map(MaskRows::of).unwrap_or_default(),
            total: node.counters(2),
            arrivals: node.counters(1),
            least: LEAST_ROOM as u32,
            most: most as u32,
            room: node.room(),
        };
        node.launch(kernels::MEASURE_WIDE_ROWS, Grid::new(a.spec.capacity.div_ceil(WIDE), abi::INDEX_THREADS), args);
    }

    /// The CPU takes a wide row as it does any other.
    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![Value::without_elements(node.output_specs[0].with_capacity(0))])
    }
}

/// Sorts the terms of the wide rows and lists their runs, if they have been given `room`. The result may have positions
/// that are `excluded`, or only those `wanted`.
pub(super) fn sort_terms(
    node: &mut Lowering<'_>,
    (factors, ring): (Factors, Ring),
    room: usize,
    [excluded, wanted]: [MaskRows; 2],
) -> Option<WideTermsArgs> {
    let (a, b) = (&node.inputs[0], &node.inputs[1]);
    let entries = a.spec.capacity;
    if room < LEAST_ROOM || a.line_lengths != LineLengths::Any {
        return None;
    }
    let (numbers, col_bits) = (entries / WIDE + 2, b.spec.shape.index_bits().1);
    let bits = numbers.next_power_of_two().ilog2() + col_bits;
    let key_bytes = if bits <= u32::BITS { 4 } else { 8 };
    let (keys, terms) = (node.scratch(room * key_bytes), node.scratch(room * TERM_BYTES));
    let (first_terms, term_count) = (node.scratch((entries + 1) * size_of::<u32>()), node.counted_length());
    let sort = Sort::of_words(keys, (terms, TERM_BYTES), term_count, room, bits);
    let other = sort.scratch(node);
    let [sorted, spare] = sort.roles(node, [(sort.keys, terms), other]);
    let wide = WideRows {
        rows: Some(node.scratch(numbers * abi::WIDE_ROW_BYTES as usize)),
        first_terms: Some(first_terms),
        runs: spare.0.data,
        run_count: node.counted_length(),
        room: room as u32,
    };
    let (tiles, grid) = node.lines_grid(entries);
    let unsorted = WideTermsArgs {
        factors,
        entries: a.len,
        wanted,
        wide,
        has_any: node.counters(1),
        tiles,
        term_count: term_count.counted_word(),
        keys,
        terms,
        key_bytes: key_bytes as u32,
        col_bits,
    };
    node.launch(kernels::FIND_WIDE_ROWS, node.index_grid(32 * numbers), unsorted);
    node.launch(kernels::COUNT_WIDE_TERMS, grid, unsorted);
    let stretches = CountedLines { lines: a.len, entries: term_count, offsets: first_terms };
    let grid = node.entries_grid(room, abi::LINES_BLOCKS_PER_SM);
    node.launch(by_ring!(write_wide_terms, ring, [F32, F64]), grid, WriteWideTermsArgs { unsorted, stretches });

    sort.lower(node, sorted, spare);
    let sorted = WideTermsArgs { keys: sorted.0.data.expect("scratch has a place"), terms: sorted.1, ..unsorted };
    let (compaction, grid) = Compaction::counting(node, term_count, room, wide.run_count);
    node.launch(kernels::LIST_WIDE_RUNS, grid, ListWideRunsArgs { sorted, excluded, compaction });
    Some(sorted)
}

/// Writes the wide rows' part of the result. It must follow the chunks, which blank those rows inside a mask.
pub(super) fn sum_runs(node: &mut Lowering<'_>, ring: Ring, sorted: WideTermsArgs, result: &ChunksArgs) {
    let &ChunksArgs { offsets, cols, values, has_terms, .. } = result;
    let grid = node.index_grid(sorted.wide.room as usize);
    node.launch(
        by_ring!(sum_wide_runs, ring, [F32, F64]),
        grid,
        SumWideRunsArgs { sorted, offsets, cols, values, has_terms },
    );
}
