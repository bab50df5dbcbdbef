//! Sparse matrices compressed by rows or by columns.
//!
//! The two formats mirror each other, so the code speaks of *lines*: the rows of a [`Csr`], the columns of a [`Csc`].

use std::iter::repeat_n;
use std::ops::RangeInclusive;

use super::LineLengths;
use super::matrix::check_next;
use super::number::IndexType;
use super::{Bound, Column, Contents, Element, Host, Kind, Sparse, Spec, Triplets, Value, Wrapper, container};
use crate::abi::{FOLD_WIDTH, WIDE_ROW_ENTRIES};
use crate::error::{Cause, Excess, Fault, Number, Result, Rule};

container! {
    /// A sparse matrix compressed by rows. Within a row the columns are in range, ascend and never repeat.
    Csr
}

container! {
    /// A sparse matrix compressed by columns. Within a column the rows are in range, ascend and never repeat.
    Csc
}

/// A matrix held as offsets, indices and values: [`Csr`] or [`Csc`].
pub trait Compressed: Sparse<Sorted = Self> {}

impl Spec {
    pub(crate) fn is_compressed(&self) -> bool {
        matches!(self.kind, Kind::Csr | Kind::Csc)
    }

    /// How many lines a matrix has, and how long each is. Only a [`Csc`]'s lines are columns.
    pub(crate) fn lines(&self) -> (u32, u32) {
        let (rows, cols) = self.shape.matrix();
        if self.kind == Kind::Csc { (cols, rows) } else { (rows, cols) }
    }

    /// What errors call a line's number, and an index within a line.
    pub(crate) fn line_rules(&self) -> (Rule, Rule) {
        if self.kind == Kind::Csc { (Rule::Column, Rule::Row) } else { (Rule::Row, Rule::Column) }
    }
}

/// The line of each entry.
pub(crate) fn expand_offsets(offsets: &[u32]) -> impl Iterator<Item = u32> {
    offsets.windows(2).enumerate().flat_map(|(line, ends)| repeat_n(line as u32, (ends[1] - ends[0]) as usize))
}

impl Value {
    /// A compressed matrix on the host, whose arrays have been checked.
    pub(crate) fn compressed(spec: Spec, columns: [Column; 3]) -> Self {
        let spec = Spec { line_lengths: line_lengths(columns[0].as_slice()), ..spec };
        Self::new(spec, Contents::Host(columns.into()))
    }
}

/// One thread can sum a line that is one group of a sum's tree. In a large matrix that pays only for a middling mean
/// length: with more, neighbouring threads' loads are too far apart, and with fewer, too few are in flight.
fn line_lengths(offsets: &[u32]) -> LineLengths {
    const MEANS: RangeInclusive<f64> = 2.5..=12.0;
    let (lines, entries) = (offsets.len() - 1, offsets[offsets.len() - 1]);
    let is_small = lines <= 1 << 18 && entries <= 1 << 19;
    let longest = offsets.iter().zip(&offsets[1..]).map(|(begin, end)| end - begin).max().unwrap_or(0);
    match longest {
        ..=FOLD_WIDTH if is_small || MEANS.contains(&(f64::from(entries) / lines as f64)) => LineLengths::Short,
        ..WIDE_ROW_ENTRIES => LineLengths::Moderate,
        _ => LineLengths::Any,
    }
}

/// A user's three arrays, whose lengths and offsets are known to agree.
struct Arrays<T> {
    spec: Spec,
    offsets: Vec<u32>,
    indices: Vec<u32>,
    values: Vec<T>,
}

impl<T: Element> Arrays<T> {
    fn new(kind: Kind, shape: (u32, u32), offsets: Vec<u32>, indices: Vec<u32>, values: Vec<T>) -> Result<Self, Cause> {
        Cause::check_length("values", values.len(), indices.len())?;
        let spec = Spec::new(kind, T::DTYPE, Bound::new(shape, values.len()));
        spec.check_size()?;
        check_offsets(&spec, &offsets).map_err(Cause::Invalid)?;
        Ok(Self { spec, offsets, indices, values })
    }

    fn narrowed<O: IndexType, I: IndexType>(
        kind: Kind,
        shape: (u32, u32),
        offsets: &[O],
        indices: &[I],
        values: Vec<T>,
    ) -> Result<Self, Cause> {
        let offsets = narrow(offsets).map_err(|at| {
            let (offset, entries): (Number, _) = (offsets[at].into(), indices.len());
            Cause::Invalid(format!("offset {at} is out of range: it is {offset}, but must be 0 to {entries}"))
        })?;
        let spec = Spec::new(kind, T::DTYPE, Bound::new(shape, 0));
        let indices = narrow(indices)
            .map_err(|at| Fault::OutOfRange.with(at, spec.line_rules().1.broken_by(indices[at], spec.lines().1)))?;
        Self::new(kind, shape, offsets, indices, values)
    }

    fn from_entries(
        kind: Kind,
        shape: (u32, u32),
        entries: impl Iterator<Item = (u32, u32, T)>,
    ) -> Result<Self, Cause> {
        let mut previous = None;
        let (mut lines, mut indices, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, (row, col, value)) in entries.enumerate() {
            let (line, index) = if kind == Kind::Csc { (col, row) } else { (row, col) };
            check_next(entry, Excess::of_position((row, col), shape), &mut previous, (line, index))?;
            lines.push(line);
            indices.push(index);
            values.push(value);
        }
        let line_count = if kind == Kind::Csc { shape.1 } else { shape.0 };
        let offsets = (0..=line_count).map(|line| lines.partition_point(|&other| other < line) as u32).collect();
        Self::new(kind, shape, offsets, indices, values)
    }

    fn into_sorted(self) -> Result<Value, Cause> {
        check_lines(self.spec.line_rules().1, self.spec.lines().1, &self.offsets, &self.indices)?;
        Ok(Value::compressed(self.spec, [self.offsets.into(), self.indices.into(), self.values.into()]))
    }

    fn into_triplets(self) -> Result<Triplets<T>> {
        let lines = expand_offsets(&self.offsets).collect();
        let (rows, cols) = if self.spec.kind == Kind::Csc { (self.indices, lines) } else { (lines, self.indices) };
        Triplets::new(self.spec.shape.matrix(), rows, cols, self.values)
    }
}

/// The same numbers as `u32`s, or the place of the first that is not one.
fn narrow<I: IndexType>(numbers: &[I]) -> Result<Vec<u32>, usize> {
    numbers.iter().enumerate().map(|(at, &number)| number.try_into().map_err(|_| at)).collect()
}

/// Fails at the first entry out of range, out of order or repeated. The offsets must have been checked.
pub(crate) fn check_lines(rule: Rule, width: u32, offsets: &[u32], indices: &[u32]) -> Result<(), Cause> {
    for ends in offsets.windows(2) {
        let mut previous = None;
        for (entry, &index) in (ends[0] as usize..).zip(&indices[ends[0] as usize..ends[1] as usize]) {
            check_next(entry, rule.unless_below(index, width as usize), &mut previous, index)?;
        }
    }
    Ok(())
}

pub(crate) fn check_offsets(spec: &Spec, offsets: &[u32]) -> Result<(), String> {
    let (lines, entries) = (spec.lines().0 as usize, spec.capacity);
    let line = if spec.kind == Kind::Csc { "column" } else { "row" };
    if offsets.len() != lines + 1 {
        return Err(format!("{lines} {line}s need {} offsets, not {}", lines + 1, offsets.len()));
    }
    if offsets[0] != 0 {
        return Err(format!("the first offset must be 0, not {}", offsets[0]));
    }
    if let Some(at) = offsets.windows(2).position(|ends| ends[0] > ends[1]) {
        return Err(format!("{line} {at} ends at offset {}, before its start at {}", offsets[at + 1], offsets[at]));
    }
    if offsets[lines] as usize != entries {
        return Err(format!("the last offset must be the number of entries, {entries}, not {}", offsets[lines]));
    }
    Ok(())
}

macro_rules! compressed_matrix {
    ($name:ident, $mirror:ident, $to_triplets:ident, $line:literal, $index:literal) => {
        impl<T: Element> Sparse for $name<T> {
            type Sorted = Self;
        }

        impl<T: Element> Compressed for $name<T> {}

        impl<T: Element> $name<T> {
            #[doc = concat!("Takes the vectors without a copy: where each ", $line, " starts and the last one ends,")]
            #[doc = concat!("then each entry's ", $index, " and value.")]
            ///
            /// It fails at the first entry out of range, out of order or repeated. For arrays in any order, see
            #[doc = concat!("[`Triplets::", stringify!($to_triplets), "`].")]
            pub fn new(shape: (u32, u32), offsets: Vec<u32>, indices: Vec<u32>, values: Vec<T>) -> Result<Self> {
                Ok(Self::wrap(Arrays::new(Self::KIND, shape, offsets, indices, values)?.into_sorted()?))
            }

            /// Copies offsets and indices of another integer type, checking each, then does as [`new`](Self::new) does.
            pub fn from_indices<O: IndexType, I: IndexType>(
                shape: (u32, u32),
                offsets: &[O],
                indices: &[I],
                values: Vec<T>,
            ) -> Result<Self> {
                Ok(Self::wrap(Arrays::narrowed(Self::KIND, shape, offsets, indices, values)?.into_sorted()?))
            }

            #[doc = concat!("Collects `(row, column, value)` entries, sorted by ", $line, " and then ", $index, ".")]
            /// It fails at the first that is out of range, out of order or repeated.
            pub fn from_entries(shape: (u32, u32), entries: impl IntoIterator<Item = (u32, u32, T)>) -> Result<Self> {
                Ok(Self::wrap(Arrays::from_entries(Self::KIND, shape, entries.into_iter())?.into_sorted()?))
            }

            /// A matrix with no entries.
            pub fn empty(shape: (u32, u32)) -> Self {
                let (lines, _) = Spec::new(Self::KIND, T::DTYPE, Bound::new(shape, 0)).lines();
                Self::new(shape, vec![0; lines as usize + 1], Vec::new(), Vec::new()).expect("no entry can be wrong")
            }

            super::matrix::sizes!();

            /// The transpose, sharing this matrix's memory.
            pub fn transposed(&self) -> $mirror<T> {
                let (rows, cols) = self.shape();
                let spec = Spec { kind: Kind::$mirror, shape: (cols, rows).into(), ..*self.0.spec() };
                $mirror::wrap(self.0.sharing(spec, self.0.contents().clone()))
            }
        }

        impl<T: Element> Triplets<T> {
            #[doc = concat!("The entries of [`", stringify!($name), "`] arrays whose ", $line, "s may be out of order")]
            /// or repeat a position. The offsets are checked now, and each index by the run that reads it.
            pub fn $to_triplets<O: IndexType, I: IndexType>(
                shape: (u32, u32),
                offsets: &[O],
                indices: &[I],
                values: Vec<T>,
            ) -> Result<Self> {
                Arrays::narrowed(Kind::$name, shape, offsets, indices, values)?.into_triplets()
            }
        }

        impl<T: Element> Host<$name<T>> {
            #[doc = concat!("Where each ", $line, " starts, and then where the last one ends.")]
            pub fn offsets(&self) -> &[u32] {
                self.value().columns()[0].as_slice()
            }

            #[doc = concat!("Each entry's ", $index, ".")]
            pub fn indices(&self) -> &[u32] {
                self.value().columns()[1].as_slice()
            }

            /// Each entry's value.
            pub fn values(&self) -> &[T] {
                self.value().values().as_slice()
            }

            #[doc = concat!("The entries, as `(row, column, value)`, one ", $line, " after another.")]
            pub fn entries(&self) -> impl Iterator<Item = (u32, u32, T)> {
                let positions = expand_offsets(self.offsets()).zip(self.indices());
                positions.zip(self.values()).map(|((line, &index), &value)| match Kind::$name {
                    Kind::Csc => (index, line, value),
                    _ => (line, index, value),
                })
            }

            /// The offsets, indices and values, copied only if a clone shares them.
            pub fn into_vecs(self) -> (Vec<u32>, Vec<u32>, Vec<T>) {
                let mut columns = self.0.into_value().into_columns();
                let mut next = || columns.next().expect("a matrix has three columns");
                (next().into_vec(), next().into_vec(), next().into_vec())
            }
        }
    };
}

compressed_matrix!(Csr, Csc, from_csr, "row", "column");
compressed_matrix!(Csc, Csr, from_csc, "column", "row");
