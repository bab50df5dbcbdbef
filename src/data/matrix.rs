//! Sparse matrices as lists of coordinates.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Bound, Data, Element, Host, Kind, Spec, Value, Wrapper, container};
use crate::error::{Cause, Excess, Fault, Result};

container! {
    /// A sparse matrix whose entries are in any order, and may repeat a position.
    Triplets
}

container! {
    /// A sparse matrix whose entries are in range, sorted by row and then column, and never repeat a position.
    Coo
}

/// A matrix that can multiply a vector: a [`Sparse`] one, or a [`Prepared`](crate::Prepared).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sparse matrix",
    note = "the formats are `Triplets`, `Coo`, `Csr`, `Csc` and `Prepared`",
    note = "for a `Host`, pass the container inside it: `&*host`"
)]
pub trait Matrix: Data {
    /// What [`by_rows`](crate::Graph::by_rows) makes of it, with values of type `U`: a [`Csr`](crate::Csr), unless it is prepared.
    type ByRows<U: Element>: Matrix<Element = U>;
}

/// A sparse matrix in any format: [`Triplets`], [`Coo`], [`Csr`](crate::Csr) or [`Csc`](crate::Csc).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sparse matrix",
    note = "the formats are `Triplets`, `Coo`, `Csr` and `Csc`; `to_csr` converts a `Prepared`",
    note = "for a `Host`, pass the container inside it: `&*host`"
)]
pub trait Sparse: Matrix {
    /// What arithmetic on it gives: [`Coo`] for [`Triplets`], and otherwise its own format.
    type Sorted: Sparse<Element = Self::Element, Sorted = Self::Sorted>;
}

/// A matrix held as rows, columns and values: [`Triplets`] or [`Coo`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither `Triplets` nor `Coo`",
    note = "`to_coo` converts the other formats",
    note = "for a `Host`, pass the container inside it: `&*host`"
)]
pub trait Entries: Sparse<Sorted = Coo<<Self as Data>::Element>> {}

impl Spec {
    /// The same matrix in the format of [`Sparse::Sorted`].
    pub(crate) fn sorted(self) -> Self {
        if self.kind == Kind::Triplets { self.with_kind(Kind::Coo) } else { self }
    }
}

/// The type and size of a matrix whose rows, columns and values have these lengths, which must agree.
pub(super) fn coordinate_spec<T: Element>(
    kind: Kind,
    shape: (u32, u32),
    [rows, cols, values]: [usize; 3],
) -> Result<Spec, Cause> {
    Cause::check_length("cols", cols, rows)?;
    Cause::check_length("values", values, rows)?;
    let spec = Spec::new(kind, T::DTYPE, Bound::new(shape, rows));
    spec.check_size().map(|()| spec)
}

fn coordinate_value<T: Element>(
    kind: Kind,
    shape: (u32, u32),
    rows: Vec<u32>,
    cols: Vec<u32>,
    values: Vec<T>,
) -> Result<Value, Cause> {
    let spec = coordinate_spec::<T>(kind, shape, [rows.len(), cols.len(), values.len()])?;
    Ok(Value::from_columns(spec, [rows.into(), cols.into(), values.into()]))
}

impl Value {
    /// The first of these entries that lies outside the shape, and how, for triplets on the host.
    pub(crate) fn first_outside(&self, entries: Range<usize>) -> Option<(usize, Excess)> {
        let [rows, cols] = [0, 1].map(|part| &self.columns()[part].as_slice::<u32>()[entries.clone()]);
        let shape = self.spec().shape.matrix();
        let mut positions = entries.zip(rows.iter().zip(cols));
        positions.find_map(|(index, (&row, &col))| Some((index, Excess::of_position((row, col), shape)?)))
    }
}

/// Fails at the first position that is out of range, out of order or repeated.
pub(crate) fn check_sorted(shape: (u32, u32), rows: &[u32], cols: &[u32]) -> Result<(), Cause> {
    let mut previous = None;
    let mut positions = rows.iter().zip(cols).enumerate();
    positions.try_for_each(|(entry, (&row, &col))| {
        check_next(entry, Excess::of_position((row, col), shape), &mut previous, (row, col))
    })
}

/// Checks one entry of a sorted matrix: it must not be out of range, and its key must be above the `previous` one.
pub(super) fn check_next<K: Ord + Copy>(
    entry: usize,
    out_of_range: Option<Excess>,
    previous: &mut Option<K>,
    key: K,
) -> Result<(), Cause> {
    if let Some(excess) = out_of_range {
        return Err(Fault::OutOfRange.with(entry, excess));
    }
    match previous.replace(key).cmp(&Some(key)) {
        Ordering::Less => Ok(()),
        Ordering::Equal => Err(Fault::Duplicate.at(entry)),
        Ordering::Greater => Err(Fault::Unsorted.at(entry)),
    }
}

impl<T: Element> Triplets<T> {
    /// Takes the vectors without a copy or a look at them. The run that reads an entry checks its range.
    pub fn new(shape: (u32, u32), rows: Vec<u32>, cols: Vec<u32>, values: Vec<T>) -> Result<Self> {
        Ok(Self::wrap(coordinate_value(Self::KIND, shape, rows, cols, values)?))
    }

    /// The transpose, sharing this matrix's memory.
    pub fn transposed(&self) -> Self {
        let (rows, cols) = self.shape();
        let mut spec = *self.0.spec();
        spec.shape = (cols, rows).into();
        let mut contents = self.0.contents().clone();
        match &mut contents {
            super::Contents::Host(columns) => columns.swap(0, 1),
            super::Contents::Device(resident) => resident.parts.swap(0, 1),
        }
        Self::wrap(self.0.sharing(spec, contents))
    }
}

impl<T: Element> Coo<T> {
    /// Takes the vectors without a copy. It fails at the first entry out of range, out of order or repeated.
    pub fn new(shape: (u32, u32), rows: Vec<u32>, cols: Vec<u32>, values: Vec<T>) -> Result<Self> {
        check_sorted(shape, &rows, &cols)?;
        Ok(Self::wrap(coordinate_value(Self::KIND, shape, rows, cols, values)?))
    }
}

impl<T: Element> From<Coo<T>> for Triplets<T> {
    /// Forgets the order, and shares the memory.
    fn from(coo: Coo<T>) -> Self {
        let spec = coo.0.spec().with_kind(Kind::Triplets);
        Self::wrap(coo.0.sharing(spec, coo.0.contents().clone()))
    }
}

/// The methods that every format has for its size.
macro_rules! sizes {
    () => {
        /// Rows and columns.
        pub fn shape(&self) -> (u32, u32) {
            self.0.spec().shape.matrix()
        }

        /// The number of stored entries.
        pub fn len(&self) -> usize {
            self.0.len()
        }

        /// Whether no entry is stored.
        pub fn is_empty(&self) -> bool {
            self.0.is_empty()
        }

        /// The tightest bound that admits this matrix.
        pub fn bound(&self) -> Bound {
            Bound::new(self.shape(), self.len())
        }
    };
}
pub(super) use sizes;

macro_rules! coordinate_matrix {
    ($($name:ident),*) => {$(
        impl<T: Element> Sparse for $name<T> {
            type Sorted = Coo<T>;
        }

        impl<T: Element> Entries for $name<T> {}

        impl<T: Element> $name<T> {
            /// Collects `(row, column, value)` entries, then does as [`new`](Self::new) does.
            pub fn from_entries(shape: (u32, u32), entries: impl IntoIterator<Item = (u32, u32, T)>) -> Result<Self> {
                let (rows, cols, values) = entries.into_iter().collect();
                Self::new(shape, rows, cols, values)
            }

            /// A matrix with no entries.
            pub fn empty(shape: (u32, u32)) -> Self {
                Self::from_entries(shape, []).expect("no entry can be wrong")
            }

            sizes!();
        }
    )*};
}

coordinate_matrix!(Triplets, Coo);

impl<M: Entries> Host<M> {
    /// Each entry's row.
    pub fn rows(&self) -> &[u32] {
        self.value().columns()[0].as_slice()
    }

    /// Each entry's column.
    pub fn cols(&self) -> &[u32] {
        self.value().columns()[1].as_slice()
    }

    /// Each entry's value.
    pub fn values(&self) -> &[M::Element] {
        self.value().values().as_slice()
    }

    /// The entries, as `(row, column, value)`.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (u32, u32, M::Element)> {
        let positions = self.rows().iter().zip(self.cols());
        positions.zip(self.values()).map(|((&row, &col), &value)| (row, col, value))
    }

    /// The rows, columns and values, copied only if a clone shares them.
    pub fn into_vecs(self) -> (Vec<u32>, Vec<u32>, Vec<M::Element>) {
        let mut columns = self.0.into_value().into_columns();
        let mut next = || columns.next().expect("a matrix has three columns");
        (next().into_vec(), next().into_vec(), next().into_vec())
    }
}
