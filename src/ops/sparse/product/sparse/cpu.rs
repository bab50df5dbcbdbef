//! A sparse product on the CPU, a row at a time.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::data::Column;
use crate::error::Cause;
use crate::graph::{CpuNode, Values};
use crate::ops::sparse::lines::offsets_within;
use crate::ops::sparse::product::HostRows;
use crate::ops::sparse::product::semiring::{Ring, with_fixed_ring};
use crate::ops::support::{InGrains, column_of_bits, sort_unstable};

/// Fewer of a mask's entries than this are seldom worth a thread.
const LEAST_MASK_CHUNK: usize = 16;

struct Factors<'a> {
    a: HostRows<'a>,
    b: HostRows<'a>,
    values: [&'a [u8]; 2],
    ring: Ring,
}

impl<'a> Factors<'a> {
    fn of(node: &'a CpuNode<'a>, ring: Ring) -> Self {
        let [a, b] = [0, 1].map(|port| HostRows::of(&node.inputs[port]));
        Self { a, b, values: [0, 1].map(|port| node.column(port).bytes()), ring }
    }

    /// Visits the entries of A and of B that make each term of a row, in order.
    #[inline(always)]
    fn for_each_pair(&self, row: usize, mut visit: impl FnMut(usize, usize)) {
        for a in self.a.entries(row) {
            for b in self.b.entries(self.a.cols[a] as usize) {
                visit(a, b);
            }
        }
    }

    /// `sum` plus the term of these two entries.
    #[inline(always)]
    fn add<const CASE: usize>(&self, sum: u64, a: usize, b: usize) -> u64 {
        let ring = self.ring.fixed::<CASE>();
        ring.plus(sum, ring.times(ring.load(self.values[0], a), ring.load(self.values[1], b)))
    }

    fn grain(&self) -> usize {
        self.a.grain(self.b.cols.len() / self.b.count().max(1))
    }

    /// Sums a row's terms by slot, and writes the values of the `wanted` slots.
    fn sum_row<const CASE: usize>(
        &self,
        row: usize,
        slots: &Slots<'_>,
        wanted: &[u32],
        sums: &mut [u64],
        out: &mut [u8],
    ) {
        let ring = self.ring.fixed::<CASE>();
        wanted.iter().for_each(|&slot| sums[slot as usize] = ring.zero());
        self.for_each_pair(row, |a, b| {
            let sum = &mut sums[slots.of_entry(b) as usize];
            *sum = self.add::<CASE>(*sum, a, b);
        });
        wanted.iter().enumerate().for_each(|(place, &slot)| ring.store(out, place, sums[slot as usize]));
    }

    /// Sums a row's terms in the `wanted` columns. One that has none stays `None`.
    fn sum_inside<const CASE: usize>(&self, row: usize, wanted: &[u32], sums: &mut [Option<u64>]) {
        let zero = self.ring.fixed::<CASE>().zero();
        for a in self.a.entries(row) {
            let entries = self.b.entries(self.a.cols[a] as usize);
            let (first, cols) = (entries.start, &self.b.cols[entries]);
            let mut add = |slot: usize, b: usize| {
                sums[slot] = Some(self.add::<CASE>(sums[slot].unwrap_or(zero), a, first + b));
            };
            // The shorter list is looked up in the longer.
            if cols.len() <= wanted.len() {
                for (b, col) in cols.iter().enumerate() {
                    wanted.binary_search(col).into_iter().for_each(|slot| add(slot, b));
                }
            } else {
                for (slot, col) in wanted.iter().enumerate() {
                    cols.binary_search(col).into_iter().for_each(|b| add(slot, b));
                }
            }
        }
    }
}

/// The parts of an array with `width` items for each entry, for `rows` rows at a time.
fn by_rows<'a, T>(mut items: &'a mut [T], offsets: &[u32], rows: usize, width: usize) -> Vec<&'a mut [T]> {
    let last = offsets.len() - 1;
    let lengths = (0..last).step_by(rows).map(|row| (offsets[last.min(row + rows)] - offsets[row]) as usize * width);
    lengths.map(|len| items.split_off_mut(..len).expect("the offsets end with the array")).collect()
}

/// Gives each column that a row can reach a slot in its accumulator, which is never longer than B.
struct Slots<'a> {
    b_cols: &'a [u32],
    /// That of each of B's entries, unless the product reads too few of them to pay for this.
    of_entries: Option<Cow<'a, [u32]>>,
    /// The column of each, unless that is its own number.
    cols: Option<Vec<u32>>,
    count: usize,
}

impl<'a> Slots<'a> {
    fn new(Factors { a, b, .. }: &Factors<'a>, col_count: usize) -> Self {
        /// About how many slots can be cleared in the time that one is searched for.
        const SEARCH_COST: usize = 64;
        let reached = || a.cols.iter().map(|&row| &b.cols[b.entries(row as usize)]);
        let (b_cols, terms) = (b.cols, reached().map(<[u32]>::len).sum::<usize>());
        let is_small = terms < col_count.min(b_cols.len()) / SEARCH_COST;
        if !is_small && col_count <= b_cols.len() {
            return Self { b_cols, of_entries: Some(b_cols.into()), cols: None, count: col_count };
        }
        let mut cols = if is_small { reached().flatten().copied().collect() } else { b_cols.to_vec() };
        sort_unstable(&mut cols);
        cols.dedup();
        let slot_of = |col| cols.partition_point(|other| other < col) as u32;
        let of_entries = (!is_small).then(|| b_cols.iter().map(slot_of).collect());
        Self { b_cols, of_entries, count: cols.len(), cols: Some(cols) }
    }

    #[inline(always)]
    fn of_entry(&self, b: usize) -> u32 {
        let searched = || self.find(self.b_cols[b]).expect("a row reaches it") as u32;
        self.of_entries.as_ref().map_or_else(searched, |slots| slots[b])
    }

    fn find(&self, col: u32) -> Option<usize> {
        self.cols.as_ref().map_or(Some(col as usize), |cols| cols.binary_search(&col).ok())
    }

    fn col(&self, slot: u32) -> u32 {
        self.cols.as_ref().map_or(slot, |cols| cols[slot as usize])
    }
}

pub(super) fn whole(node: &CpuNode<'_>, ring: Ring, has_mask: bool) -> Result<Values, Cause> {
    let (factors, spec, excluded) =
        (Factors::of(node, ring), node.output_specs[0], has_mask.then(|| HostRows::of(&node.inputs[2])));
    let (rows, slots) = (factors.a.count(), Slots::new(&factors, spec.shape[1] as usize));
    // Lists the slots that the row fills. `met` holds the last row to meet each.
    let list_slots = |row: usize, met: &mut [u32], listed: &mut Vec<u32>| {
        let barred = excluded.iter().flat_map(|mask| &mask.cols[mask.entries(row)]);
        barred.filter_map(|&col| slots.find(col)).for_each(|slot| met[slot] = row as u32);
        listed.clear();
        factors.for_each_pair(row, |_, b| {
            let slot = slots.of_entry(b);
            if std::mem::replace(&mut met[slot as usize], row as u32) != row as u32 {
                listed.push(slot);
            }
        });
    };
    let unmet = || (vec![u32::MAX; slots.count], Vec::new());

    let counts = (0..rows).into_par_iter().in_grains(factors.grain()).map_init(unmet, |(met, listed), row| {
        if let (&[only], None) = (&factors.a.cols[factors.a.entries(row)], excluded) {
            return factors.b.entries(only as usize).len() as u32;
        }
        list_slots(row, met, listed);
        listed.len() as u32
    });
    let offsets = offsets_within(&counts.collect::<Vec<_>>(), spec.capacity)?;

    let (len, width) = (offsets[rows] as usize, spec.dtype.size());
    let (mut cols, mut values) = (vec![0; len], Column::blank(spec.dtype, len, None));
    let grain = factors.grain().max(1);
    let parts =
        by_rows(&mut cols, &offsets, grain, 1).into_par_iter().zip(by_rows(values.bytes_mut(), &offsets, grain, width));
    let scratch = || (unmet(), vec![0; slots.count]);
    let sum_row = with_fixed_ring!(ring, Factors::sum_row);
    parts.enumerate().in_grains(1).for_each_init(scratch, |((met, listed), sums), (part, (cols, values))| {
        let first_row = part * grain;
        for row in first_row..rows.min(first_row + grain) {
            let [first, end] = [row, row + 1].map(|row| (offsets[row] - offsets[first_row]) as usize);
            list_slots(row, met, listed);
            listed.sort_unstable();
            sum_row(&factors, row, &slots, listed, sums, &mut values[first * width..end * width]);
            cols[first..end].iter_mut().zip(&*listed).for_each(|(col, &slot)| *col = slots.col(slot));
        }
    });
    node.results([offsets.into(), cols.into(), values])
}

/// Its work is shared out by the mask's entries, and it finds their rows by searching, so empty rows cost nothing.
pub(super) fn inside(node: &CpuNode<'_>, ring: Ring) -> Result<Values, Cause> {
    let (factors, mask) = (Factors::of(node, ring), HostRows::of(&node.inputs[2]));
    let sum_inside = with_fixed_ring!(ring, Factors::sum_inside);
    let mut sums = vec![None; mask.cols.len()];
    let row_of = |entry: usize| mask.offsets.partition_point(|&offset| offset as usize <= entry) - 1;
    // Chunks are whole rows, since a row's terms are visited for each part of it.
    let chunk_len = (factors.grain() * mask.cols.len() / mask.count().max(1)).max(LEAST_MASK_CHUNK);
    let (mut chunks, mut unassigned, mut first) = (Vec::new(), &mut sums[..], 0);
    while !unassigned.is_empty() {
        let end = mask.entries(row_of(first + chunk_len.min(unassigned.len()) - 1)).end;
        chunks.extend(unassigned.split_off_mut(..end - first).map(|sums| (first, sums)));
        first = end;
    }
    chunks.into_par_iter().in_grains(1).for_each(|(mut first, mut unsummed)| {
        let mut row = 0;
        while !unsummed.is_empty() {
            if mask.entries(row).end <= first {
                row = row_of(first);
            }
            let wanted = &mask.cols[mask.entries(row)];
            sum_inside(&factors, row, wanted, unsummed.split_off_mut(..wanted.len()).expect("it has whole rows"));
            (first, row) = (first + wanted.len(), row + 1);
        }
    });
    let values = Vec::from_iter(sums.iter().map(|sum| sum.map_or(0, |sum| ring.finished(sum))));
    node.results([
        column_of_bits(node.output_specs[0].dtype, &values),
        Vec::from_iter(sums.iter().map(Option::is_some)).into(),
    ])
}
