//! Reads a matrix's entries.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::Quoted;
use super::header::{Field, Format, Header, Symmetry};
use super::lines::{Lines, Words};
use super::number::{Text, parse_integer};
use super::{Error, Result};
use crate::data::{DType, MAX_ENTRIES, Number, Triplets, Value, Wrapper, with_number};

/// Reads a Matrix Market file into host memory. For files from strangers, set limits with a [`Reader`].
pub fn read<T: Number>(path: impl AsRef<Path>) -> Result<Triplets<T>> {
    Reader::new().read_file(path)
}

/// Reads Matrix Market text, plain or gzipped, within limits.
///
/// Entries keep the file's order, duplicates and zeros. Where there is symmetry, each entry off the diagonal is
/// followed by its mirror image. Floats are correctly rounded, and an `integer` file is read exactly or not at all.
///
/// Time and memory grow linearly with the text, whatever its size line claims. A line may have up to 1 MiB, and a
/// number up to 4096 bytes. Input past any limit gives [`ErrorKind::TooLarge`](super::ErrorKind::TooLarge).
/// Running out of memory is an error too.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reader {
    max_bytes: u64,
    max_entries: usize,
    part: Part,
}

impl Default for Reader {
    fn default() -> Self {
        Self::new()
    }
}

impl Reader {
    /// A reader of any number of bytes, and of up to [`MAX_ENTRIES`] entries.
    pub const fn new() -> Self {
        Self { max_bytes: u64::MAX, max_entries: MAX_ENTRIES, part: Part { index: 0, count: 1 } }
    }

    /// Refuses text that is longer than this, after decompression.
    pub const fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// Refuses a matrix with more entries than this, mirror images included.
    pub const fn max_entries(self, max_entries: usize) -> Self {
        Self { max_entries, ..self }
    }

    /// Keeps only part `index` of `count` about equal parts, for a matrix that no one process should hold.
    ///
    /// A position's entries all fall in one part, with their mirror images. The limit on entries applies to the part.
    ///
    /// # Panics
    /// If `index` is not below `count`.
    #[track_caller]
    pub const fn part(self, index: usize, count: usize) -> Self {
        assert!(index < count, "a part's index must be below the number of parts");
        Self { part: Part { index, count }, ..self }
    }

    /// Reads a stream to its end. It needs no buffering.
    pub fn read<T: Number>(&self, mut source: impl Read) -> Result<Triplets<T>> {
        self.read_value(&mut source, T::DTYPE).map(Triplets::wrap)
    }

    /// Reads a file, and names it in any error.
    pub fn read_file<T: Number>(&self, path: impl AsRef<Path>) -> Result<Triplets<T>> {
        let path = path.as_ref();
        File::open(path).map_err(Error::io).and_then(|file| self.read(file)).map_err(|error| error.in_file(path))
    }

    fn read_value(&self, source: &mut dyn Read, dtype: DType) -> Result<Value> {
        let max_entries = self.max_entries.min(MAX_ENTRIES);
        let mut lines = Lines::new(source, self.max_bytes)?;
        let header = Header::read(&mut lines, max_entries.saturating_mul(self.part.count))?;
        with_number!(dtype, T => read_entries::<T>(&mut lines, &header, max_entries, self.part).map(Triplets::into_value))
    }
}

#[derive(Clone, Copy, Debug)]
struct Part {
    index: usize,
    count: usize,
}

impl Part {
    #[inline]
    fn holds(self, row: u32, col: u32) -> bool {
        // Multiplying by 2^64 over the golden ratio spreads any regular pattern over the high bits.
        let hash = (u64::from(row.max(col)) << 32 | u64::from(row.min(col))).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (u128::from(hash) * self.count as u128) >> 64 == self.index as u128
    }
}

fn read_entries<T: Text>(lines: &mut Lines, header: &Header, max_entries: usize, part: Part) -> Result<Triplets<T>> {
    let &Header { banner, shape, listed } = header;
    let mut matrix = Collector::new(banner.symmetry, max_entries);
    let mut array_positions = header.array_positions();
    for found in 0..listed.unwrap_or(usize::MAX) {
        let entry = lines.parse_data(|mut words| {
            let (row, col) = match banner.format {
                Format::Array => array_positions.next().expect("every listed value has a position"),
                Format::Coordinate => (
                    index(&mut words, "row", shape.0)?,
                    if banner.has_columns() { index(&mut words, "column", shape.1)? } else { 0 },
                ),
            };
            let value = value(words, banner.field)?;
            if part.holds(row, col) { matrix.add(row, col, value) } else { Ok(()) }
        })?;
        if entry.is_none() {
            let Some(listed) = listed else { break };
            let cause = format!("the file ends after {found} of the {listed} entries that its size line gives");
            return Err(Error::malformed(cause).at_line(lines.number()));
        }
    }
    if let Some(listed) = listed {
        let surplus = || Error::malformed(format!("there are more entries than the {listed} that the size line gives"));
        lines.parse_data(|_| Err::<(), _>(surplus()))?;
    }
    matrix.finish(shape)
}

/// Reads an index that counts from 1, and counts it from 0.
#[inline]
fn index(words: &mut Words, what: &str, size: u32) -> Result<u32> {
    let word = words.expect(what)?;
    match parse_integer(word)? {
        Some(index) if (1..=size.into()).contains(&index) => Ok(index as u32 - 1),
        Some(_) => Err(Error::malformed(format!("{what} {} is outside the range 1 to {size}", Quoted(word)))),
        None => Err(Error::malformed(format!("{what} {} is not an integer", Quoted(word)))),
    }
}

/// Reads the rest of an entry's line.
#[inline]
fn value<T: Text>(mut words: Words, field: Field) -> Result<T> {
    let (value, what) = match field {
        Field::Pattern => (T::ONE, "a `pattern` entry, which has no value"),
        Field::Real => (T::parse(words.expect("value")?)?, "a `real` value"),
        Field::Integer => (exact_integer(words.expect("value")?)?, "an `integer` value"),
        Field::Complex => {
            (T::parse_complex(words.expect("value")?, words.expect("imaginary part")?)?, "a `complex` value")
        }
    };
    words.finish(what).map(|()| value)
}

fn exact_integer<T: Text>(word: &[u8]) -> Result<T> {
    let integer = parse_integer(word)?
        .ok_or_else(|| Error::malformed(format!("the banner says `integer`, but {} is not one", Quoted(word))))?;
    T::exactly(integer)
        .ok_or_else(|| Error::unrepresentable(format!("{} cannot hold the integer {} exactly", T::DTYPE, Quoted(word))))
}

/// Collects the listed entries, and those that symmetry implies.
struct Collector<T> {
    symmetry: Symmetry,
    max_entries: usize,
    rows: Vec<u32>,
    cols: Vec<u32>,
    values: Vec<T>,
}

impl<T: Text> Collector<T> {
    fn new(symmetry: Symmetry, max_entries: usize) -> Self {
        Self { symmetry, max_entries, rows: Vec::new(), cols: Vec::new(), values: Vec::new() }
    }

    #[inline]
    fn add(&mut self, row: u32, col: u32, value: T) -> Result<()> {
        self.push(row, col, value)?;
        let mirror = match self.symmetry {
            Symmetry::General => return Ok(()),
            Symmetry::Skew if row == col && !value.within(0.0) => {
                return Err(Error::malformed("the diagonal of a skew-symmetric matrix must be zero"));
            }
            _ if row == col => return Ok(()),
            Symmetry::Symmetric => value,
            Symmetry::Hermitian => value.conjugate(),
            Symmetry::Skew => value
                .checked_negation()
                .ok_or_else(|| Error::unrepresentable(format!("{} cannot hold the negation of {value:?}", T::DTYPE)))?,
        };
        self.push(col, row, mirror)
    }

    #[inline]
    fn push(&mut self, row: u32, col: u32, value: T) -> Result<()> {
        if self.values.len() == self.max_entries {
            let mirrored = if self.symmetry == Symmetry::General { "" } else { "with their mirror images, " };
            let cause = format!("{mirrored}the entries are past the limit of {}", self.max_entries);
            return Err(Error::too_large(cause));
        }
        if self.rows.try_reserve(1).and(self.cols.try_reserve(1)).and(self.values.try_reserve(1)).is_err() {
            return Err(Error::out_of_memory(format_args!("more than {} entries", self.values.len())));
        }
        self.rows.push(row);
        self.cols.push(col);
        self.values.push(value);
        Ok(())
    }

    /// A position below the diagonal that the file also listed above it. Mirroring both would double the value.
    fn listed_on_both_sides(&self) -> Result<Option<(u32, u32)>> {
        let positions = self.rows.iter().copied().zip(self.cols.iter().copied());
        let listed = positions.filter(|(row, col)| row != col).step_by(2);
        let mut below = listed.clone().filter(|(row, col)| row > col).peekable();
        if below.peek().is_none() {
            return Ok(None);
        }
        let mut above = HashSet::new();
        for position in listed.filter(|(row, col)| row < col) {
            above.try_reserve(1).map_err(|_| Error::out_of_memory("comparing the two triangles"))?;
            above.insert(position);
        }
        Ok(below.find(|&(row, col)| above.contains(&(col, row))))
    }

    fn finish(self, shape: (u32, u32)) -> Result<Triplets<T>> {
        if self.symmetry != Symmetry::General
            && let Some((row, col)) = self.listed_on_both_sides()?
        {
            let (row, col) = (row + 1, col + 1);
            return Err(Error::malformed(format!(
                "both ({row}, {col}) and ({col}, {row}) are listed; list one triangle, or say `general` in the banner"
            )));
        }
        Triplets::new(shape, fitted(self.rows), fitted(self.cols), fitted(self.values)).map_err(Error::too_large)
    }
}

/// Drops the spare capacity if there is memory to do so. `shrink_to_fit` aborts if there is none.
fn fitted<T: Copy>(roomy: Vec<T>) -> Vec<T> {
    let mut exact = Vec::new();
    if roomy.len() == roomy.capacity() || exact.try_reserve_exact(roomy.len()).is_err() {
        return roomy;
    }
    exact.extend_from_slice(&roomy);
    exact
}
