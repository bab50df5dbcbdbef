//! Reading a live matrix on the host. `kernels/sparse/live/layers.cuh` is its twin.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::abi;
use crate::data::{Column, Value, with_bits};
use crate::ops::support::{GRAIN, column_in_chunks, partition_point, pick};

/// The places of the delta's arrays among a view's parts. Only an indexed view on a GPU has pages.
pub(super) mod part {
    pub const ROWS: usize = 2;
    pub const COLS: usize = 3;
    pub const VALUES: usize = 4;
    pub const LINKS: usize = 5;
    pub const PAGES: usize = 6;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Link {
    /// The entries of the base that come before the change.
    pub rank: u32,
    /// The same, of the merged matrix.
    pub position: u32,
    pub flags: u32,
}

impl Link {
    pub fn is_stored(self) -> bool {
        self.flags & abi::LINK_IS_STORED != 0
    }

    pub fn is_in_base(self) -> bool {
        self.flags & abi::LINK_IS_IN_BASE != 0
    }

    /// The entries that this change and those before it add, less those that they remove, modulo 2^32.
    pub fn net(self) -> u32 {
        (self.position + u32::from(self.is_stored())).wrapping_sub(self.rank + u32::from(self.is_in_base()))
    }
}

/// Where an entry of the merged matrix is.
#[derive(Clone, Copy)]
pub(in crate::ops::sparse) enum Stored {
    Base(u32),
    Change(u32),
}

/// A view of a live matrix, or any other matrix, which then has no changes.
#[derive(Clone, Copy)]
pub(in crate::ops::sparse) struct HostLayers<'a> {
    columns: &'a [Column],
    offsets: &'a [u32],
    base_indices: &'a [u32],
    pub(super) rows: &'a [u32],
    pub(super) cols: &'a [u32],
    pub(super) links: &'a [Link],
}

impl<'a> HostLayers<'a> {
    pub fn of(matrix: &'a Value) -> Self {
        let columns = matrix.columns();
        let words = |part: usize| if columns.len() > part::LINKS { columns[part].as_slice::<u32>() } else { &[] };
        Self {
            columns,
            offsets: columns[0].as_slice(),
            base_indices: columns[1].as_slice(),
            rows: words(part::ROWS),
            cols: words(part::COLS),
            links: bytemuck::cast_slice(words(part::LINKS)),
        }
    }

    /// Whether it is a view, and not a plain matrix.
    pub fn is_live(self) -> bool {
        self.columns.len() > part::LINKS
    }

    /// The matrix may have grown since the base was made. This and the next four need a view that is not indexed.
    #[inline]
    pub fn base_start(self, line: u32) -> u32 {
        self.offsets[(line as usize).min(self.offsets.len() - 1)]
    }

    /// The positions of a line's entries.
    #[inline]
    pub fn line(self, line: u32) -> Range<u32> {
        let start = |line: u32| self.start(line, self.rows.partition_point(|&row| row < line));
        start(line)..start(line + 1)
    }

    #[inline]
    fn start(self, line: u32, changes_before: usize) -> u32 {
        self.base_start(line).wrapping_add(self.net_of(changes_before))
    }

    /// The merged matrix's offsets.
    pub(super) fn offsets(self, rows: u32) -> Vec<u32> {
        let mut before = 0;
        let offset = |row: u32| {
            before += self.rows[before..].iter().take_while(|&&changed| changed < row).count();
            self.start(row, before)
        };
        (0..=rows).map(offset).collect()
    }

    /// The link of a deletion at this place, but for its position.
    pub(super) fn link_to_base(self, row: u32, col: u32) -> Link {
        let first = self.base_start(row);
        let found = self.base_indices[first as usize..self.base_start(row + 1) as usize].binary_search(&col);
        let (Ok(place) | Err(place)) = found;
        Link { rank: first + place as u32, position: 0, flags: if found.is_ok() { abi::LINK_IS_IN_BASE } else { 0 } }
    }

    /// The [`net`](Link::net) of the first `count` changes.
    #[inline]
    fn net_of(self, count: usize) -> u32 {
        self.links[..count].last().map_or(0, |last| last.net())
    }

    /// If this place has changed, its entry, unless that was deleted.
    #[inline]
    pub fn changed(self, row: u32, col: u32) -> Option<Option<Stored>> {
        let change = partition_point(0..self.rows.len(), |i| (self.rows[i], self.cols[i]) < (row, col));
        let is_changed = self.rows.get(change) == Some(&row) && self.cols[change] == col;
        is_changed.then(|| self.links[change].is_stored().then_some(Stored::Change(change as u32)))
    }

    #[inline]
    pub fn locate(self, position: u32) -> Stored {
        if self.links.is_empty() { Stored::Base(position) } else { self.run_from(position).0 }
    }

    /// The entry at this position, and the position at which those that are stored after it end.
    #[inline]
    fn run_from(self, position: u32) -> (Stored, u32) {
        let before = self.links.partition_point(|link| link.position <= position);
        match self.links[..before].last() {
            Some(last) if last.is_stored() && last.position == position => {
                (Stored::Change(before as u32 - 1), position + 1)
            }
            _ => {
                let end = self.links.get(before).map_or(u32::MAX, |next| next.position);
                (Stored::Base(position.wrapping_sub(self.net_of(before))), end)
            }
        }
    }

    /// The index within its line of the entry at this position.
    #[inline]
    pub fn index_at(self, position: u32) -> u32 {
        match self.locate(position) {
            Stored::Base(entry) => self.base_indices[entry as usize],
            Stored::Change(change) => self.cols[change as usize],
        }
    }

    /// The array that has an entry's value, and the value's index there.
    #[inline]
    pub fn value_place(self, entry: Stored) -> (&'a Column, usize) {
        self.place([self.columns.len() - 1, part::VALUES], entry)
    }

    #[inline]
    pub fn value<B: Pod>(self, entry: Stored) -> B {
        let (values, index) = self.value_place(entry);
        values.bits()[index]
    }

    #[inline]
    fn place(self, [in_base, in_delta]: [usize; 2], entry: Stored) -> (&'a Column, usize) {
        match entry {
            Stored::Base(entry) => (&self.columns[in_base], entry as usize),
            Stored::Change(change) => (&self.columns[in_delta], change as usize),
        }
    }

    /// The indices and the values of the entries at these positions.
    pub fn pick(self, positions: &[u32]) -> [Column; 2] {
        [self.pick_from([1, part::COLS], positions), self.pick_values(positions)]
    }

    pub fn pick_values(self, positions: &[u32]) -> Column {
        self.pick_from([self.columns.len() - 1, part::VALUES], positions)
    }

    fn pick_from(self, parts: [usize; 2], positions: &[u32]) -> Column {
        let base = &self.columns[parts[0]];
        if self.links.is_empty() {
            return pick(base, positions);
        }
        column_in_chunks(base.dtype(), positions.len(), GRAIN, &|first, out| {
            // Positions tend to come in runs, and one search serves all of a run.
            let (mut run, mut stored) = (0..0, (base, 0));
            with_bits!(base.dtype(), B => {
                for (out, &position) in bytemuck::cast_slice_mut::<_, B>(out).iter_mut().zip(&positions[first..]) {
                    if !run.contains(&position) {
                        let (entry, end) = self.run_from(position);
                        (run, stored) = (position..end, self.place(parts, entry));
                    }
                    *out = stored.0.bits()[stored.1 + (position - run.start) as usize];
                }
            });
        })
    }

    /// The elements of consecutive positions.
    fn copy_from(self, parts: [usize; 2], positions: Range<u32>) -> Column {
        let dtype = self.columns[parts[0]].dtype();
        column_in_chunks(dtype, positions.len(), 4 * GRAIN, &|first, mut out| {
            let mut position = positions.start + first as u32;
            while !out.is_empty() {
                let (entry, end) = self.run_from(position);
                let (column, index) = self.place(parts, entry);
                let bytes = out.len().min((end - position) as usize * dtype.size());
                let run = out.split_off_mut(..bytes).expect("it has that many");
                run.copy_from_slice(&column.bytes()[index * dtype.size()..][..bytes]);
                position = end;
            }
        })
    }
}

/// Some rows of an indexed view, as a `Csr`.
pub(in crate::ops::sparse) fn merged_rows(view: &Value, rows: Range<usize>) -> Value {
    let layers = HostLayers::of(view);
    let offsets = &layers.offsets[rows.start..=rows.end];
    let positions = offsets[0]..offsets[rows.len()];
    let offsets = Vec::from_iter(offsets.iter().map(|offset| offset - positions.start));
    let entries = [[1, part::COLS], [layers.columns.len() - 1, part::VALUES]];
    let [cols, values] = entries.map(|parts| layers.copy_from(parts, positions.clone()));
    Value::from_columns(
        view.spec().with_shape((rows.len() as u32, view.spec().shape[1])),
        [offsets.into(), cols, values],
    )
}
