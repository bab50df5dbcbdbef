//! What is known about a value without looking at its entries.

use std::fmt;

use smallvec::{SmallVec, smallvec};

use super::{DType, Shape};
use crate::error::Cause;

/// The most entries that an array or a matrix can hold.
pub const MAX_ENTRIES: usize = u32::MAX as usize;

/// The largest data that an input accepts. One plan serves everything within its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bound {
    pub(crate) shape: Shape,
    pub(crate) entries: usize,
}

impl Bound {
    /// The bound of a [`Scalar`](crate::Scalar).
    pub const SCALAR: Self = Self::array(1);

    /// A matrix of at most this shape and this many entries.
    pub fn new(shape: (u32, u32), entries: usize) -> Self {
        let shape = shape.into();
        Self { shape, entries }
    }

    /// A [`Dense`](crate::Dense) of this rank, and at most this large in each dimension.
    pub fn dense(shape: &[u32]) -> crate::error::Result<Self> {
        let Spec { shape, capacity, .. } = Spec::dense(DType::U8, shape)?;
        Ok(Self { shape, entries: capacity })
    }

    /// An array of at most this length.
    pub const fn array(len: usize) -> Self {
        let sizes = [0; Shape::MAX_RANK];
        Self { shape: Shape { sizes, rank: 0 }, entries: len }
    }
}

/// Which container a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// [`Scalar`](crate::Scalar): one part, of one element.
    Scalar,
    /// [`Array`](crate::Array): one part.
    Array,
    /// [`Dense`](crate::Dense): one part. Its length counts rows, and its shape is that of one row.
    Dense,
    /// [`Triplets`](crate::Triplets): rows, columns and values.
    Triplets,
    /// [`Coo`](crate::Coo): rows, columns and values.
    Coo,
    /// [`Csr`](crate::Csr): an offset for each row and one more, columns and values.
    Csr,
    /// [`Csc`](crate::Csc): an offset for each column and one more, rows and values.
    Csc,
    /// [`Prepared`](crate::Prepared): offsets followed by a layout, columns and values.
    Prepared,
}

impl Kind {
    /// Whether values of this kind can have a shape of this rank.
    pub(crate) fn has_rank(self, rank: usize) -> bool {
        match self {
            Self::Scalar | Self::Array => rank == 0,
            Self::Dense => rank < Shape::MAX_RANK,
            Self::Triplets | Self::Coo | Self::Csr | Self::Csc | Self::Prepared => rank == 2,
        }
    }
}

/// What the op that made an array has proved about its order. Later variants promise more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Order {
    /// Nothing.
    Unknown,
    /// No element is less than the one before.
    Sorted,
    /// Every element is greater than the one before.
    Unique,
}

/// What the host knows of the lengths of a compressed matrix's lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LineLengths {
    /// They are best taken one to a thread.
    Short,
    /// None is long enough for a sparse product to treat it apart.
    Moderate,
    Any,
}

/// A value's type and size. When a graph is built the sizes are bounds; when a run is bound they follow its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    /// The container.
    pub kind: Kind,
    /// The type of its values.
    pub dtype: DType,
    /// The most entries that it can have. The actual length may be known on the device alone.
    pub capacity: usize,
    /// The shape of a matrix, of the matrix that an array of [`Key`](crate::Key)s came from, or of one dense row.
    pub shape: Shape,
    /// What is proved about an array's order.
    pub order: Order,
    /// For a matrix's rows and its columns, whether `shape` is only the most that a run can count.
    pub counted: [bool; 2],
    /// Only the specs of values say this, and not those that ops infer from.
    pub line_lengths: LineLengths,
    /// For a prepared matrix, whether it is in slices, if the host knows. This too is said only of values.
    pub is_sliced: Option<bool>,
    /// Whether it is a variable's value that the run may overwrite. Only a run's input says this.
    pub is_writable: bool,
}

fn padded_bytes((dtype, count): (DType, usize)) -> usize {
    (dtype.size() * count).next_multiple_of(crate::abi::ALIGNMENT as usize)
}

impl Spec {
    pub(crate) fn new(kind: Kind, dtype: DType, Bound { shape, entries }: Bound) -> Self {
        Self {
            kind,
            dtype,
            capacity: entries,
            shape,
            order: Order::Unknown,
            counted: [false; 2],
            line_lengths: LineLengths::Any,
            is_sliced: None,
            is_writable: false,
        }
    }

    /// One element.
    pub fn scalar(dtype: DType) -> Self {
        Self::new(Kind::Scalar, dtype, Bound::SCALAR)
    }

    /// An array in no known order.
    pub fn array(dtype: DType, capacity: usize) -> Self {
        Self::new(Kind::Array, dtype, Bound::array(capacity))
    }

    /// A dense array with these dimensions, of which the first is its capacity.
    pub(crate) fn dense(dtype: DType, dimensions: &[u32]) -> Result<Self, Cause> {
        let shape_of = |sizes: &[u32]| Shape::of(sizes).ok_or(Cause::Rank(sizes.len()));
        let shape = shape_of(dimensions)?;
        let (&rows, row) = shape.split_first().ok_or(Cause::Rank(0))?;
        let spec = Self::new(Kind::Dense, dtype, Bound { shape: shape_of(row)?, entries: rows as usize });
        spec.check_size().map(|()| spec)
    }

    /// All the dimensions of a full array, dense or not.
    pub(crate) fn dimensions(&self) -> Shape {
        let mut all = Shape { rank: 1, ..Shape::default() };
        all.sizes[0] = self.capacity as u32;
        if self.kind == Kind::Dense {
            all.sizes[1..].copy_from_slice(&self.shape.sizes[..Shape::MAX_RANK - 1]);
            all.rank += self.shape.rank;
        }
        all
    }

    /// The values in each entry: a dense row's elements, or else one.
    pub(crate) fn row_len(&self) -> usize {
        if self.kind == Kind::Dense { self.shape.iter().map(|&size| size as usize).product() } else { 1 }
    }

    /// The values that it holds when it is full.
    pub(crate) fn elements(&self) -> usize {
        self.capacity * self.row_len()
    }

    /// The same, with another capacity.
    pub fn with_capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// The same, with room for no more entries than a matrix of its shape has positions.
    pub(crate) fn without_repeats(self) -> Self {
        let (rows, cols) = self.shape.matrix();
        self.with_capacity(self.capacity.min(rows as usize * cols as usize))
    }

    pub(crate) fn has_counted_shape(&self) -> bool {
        self.counted != [false; 2]
    }

    /// The same matrix, in a shape that the host knows.
    pub(crate) fn with_shape(self, shape: (u32, u32)) -> Self {
        Self { shape: shape.into(), counted: [false; 2], ..self }
    }

    /// The same, with values of another type, in no known order.
    pub(crate) fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, order: Order::Unknown, ..self }
    }

    /// The same, in another container.
    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// The same, without what only its entries can show.
    pub(crate) fn as_bound(self) -> Self {
        Self { line_lengths: LineLengths::Any, is_sliced: None, is_writable: false, ..self }
    }

    pub(crate) fn with_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// The element type and count of each array in the container, when it is full.
    pub(crate) fn parts(&self) -> SmallVec<[(DType, usize); 3]> {
        let (values, indices) = ((self.dtype, self.capacity), (DType::U32, self.capacity));
        match self.kind {
            Kind::Scalar | Kind::Array => smallvec![values],
            Kind::Dense => smallvec![(self.dtype, self.elements())],
            Kind::Triplets | Kind::Coo => smallvec![indices, indices, values],
            Kind::Csr | Kind::Csc => smallvec![(DType::U32, self.lines().0 as usize + 1), indices, values],
            Kind::Prepared => {
                smallvec![(DType::U32, self.shape[0] as usize + 1 + self.layout_words()), indices, values]
            }
        }
    }

    /// Where each part starts when all share one allocation, and that allocation's size.
    pub(crate) fn packed(&self) -> (SmallVec<[usize; 3]>, usize) {
        let mut end = 0;
        let mut place = |part| {
            let start = end;
            end += padded_bytes(part);
            start
        };
        let starts = self.parts().iter().map(|&part| place(part)).collect();
        (starts, end)
    }

    pub(crate) fn packed_bytes(&self) -> usize {
        self.parts().iter().copied().map(padded_bytes).sum()
    }

    pub(crate) fn check_size(&self) -> Result<(), Cause> {
        if self.capacity > MAX_ENTRIES {
            return Err(Cause::TooLarge(self.capacity as u64));
        }
        if self.kind == Kind::Dense {
            if !self.kind.has_rank(self.shape.len()) {
                return Err(Cause::Rank(self.shape.len() + 1));
            }
            // An empty dimension excuses no other, so that every stride fits in a `u32` too.
            let count = self.dimensions().iter().fold(1u64, |count, &size| count.saturating_mul(size.max(1).into()));
            if count > MAX_ENTRIES as u64 {
                return Err(Cause::TooLarge(count));
            }
        }
        Ok(())
    }

    pub(crate) fn check_as_input(&self) -> Result<(), Cause> {
        if self.dtype == DType::Key {
            // Ops trust keys to lie within their shape, which only the op that made them can promise.
            return Err(Cause::Invalid("keys cannot be an input; pass the matrix and take its `keys`".into()));
        }
        if !self.kind.has_rank(self.shape.len()) || (self.kind == Kind::Scalar && self.capacity != 1) {
            let maker = match self.kind {
                Kind::Scalar => "SCALAR",
                Kind::Array => "array",
                Kind::Dense => "dense",
                Kind::Triplets | Kind::Coo | Kind::Csr | Kind::Csc | Kind::Prepared => "new",
            };
            return Err(Cause::Invalid(format!("this bound does not suit {}; use `Bound::{maker}`", self.type_name())));
        }
        self.check_size()
    }

    /// Checks that data of this spec can be bound to an input of spec `bound`.
    pub(crate) fn check_within(&self, bound: &Self) -> Result<(), Cause> {
        self.expect(bound.kind, bound.dtype)?;
        if self.kind == Kind::Dense && bound.row_len() > 0 && !self.dimensions().fits_in(bound.dimensions()) {
            return Err(Cause::LargerThanBound { shape: self.dimensions(), bound: bound.dimensions() });
        }
        if !self.shape.fits_in(bound.shape) {
            return Err(Cause::LargerThanBound { shape: self.shape, bound: bound.shape });
        }
        if self.capacity > bound.capacity {
            return Err(Cause::LongerThanBound { len: self.capacity, bound: bound.capacity });
        }
        Ok(())
    }

    /// A bound for this spec that similar sizes share: each is rounded up to a power of two.
    pub(crate) fn shared_bound(mut self) -> Self {
        if self.kind == Kind::Dense {
            // Rounding every dimension could multiply the size by a hundred.
            return self;
        }
        // Rounding the very largest could take a sum of two past the limit.
        if self.kind != Kind::Scalar && self.capacity <= 1 << 30 {
            self.capacity = self.capacity.max(1 << 10).next_power_of_two();
        }
        for size in &mut self.shape.sizes[..self.shape.rank.into()] {
            *size = size.checked_next_power_of_two().unwrap_or(u32::MAX);
        }
        self
    }

    /// The type alone, such as `Coo<f32>`.
    pub(crate) fn type_name(&self) -> String {
        format!("{:?}<{}>", self.kind, self.dtype)
    }

    /// The type and size of a value that fills this spec, such as `Coo<f32> of 3×3 with 2 entries`.
    pub(crate) fn describe(&self) -> String {
        let (name, len) = (self.type_name(), self.capacity);
        match self.kind {
            Kind::Scalar => name,
            Kind::Array => format!("{name} of length {len}"),
            Kind::Dense => format!("{name} of {}", self.dimensions()),
            _ => format!("{name} of {} with {len} {}", self.shape, if len == 1 { "entry" } else { "entries" }),
        }
    }

    /// The error for finding this value where `expected` belongs.
    pub fn mismatch(&self, expected: impl fmt::Display) -> Cause {
        Cause::TypeMismatch { expected: expected.to_string(), found: self.type_name() }
    }

    /// Checks the container and the type of its values.
    pub fn expect(&self, kind: Kind, dtype: DType) -> Result<(), Cause> {
        if (self.kind, self.dtype) != (kind, dtype) {
            return Err(self.mismatch(format_args!("{kind:?}<{dtype}>")));
        }
        Ok(())
    }

    pub(crate) fn expect_sparse(&self) -> Result<(), Cause> {
        match self.kind {
            Kind::Triplets | Kind::Coo | Kind::Csr | Kind::Csc => Ok(()),
            _ => Err(self.mismatch("Triplets, Coo, Csr or Csc")),
        }
    }

    /// As `expect_sparse`, but the matrix may be prepared.
    pub(crate) fn expect_matrix(&self) -> Result<(), Cause> {
        if self.kind == Kind::Prepared { Ok(()) } else { self.expect_sparse() }
    }

    /// Whether its first part is offsets, whose number does not follow its length.
    pub(crate) fn has_offsets(&self) -> bool {
        self.is_compressed() || self.kind == Kind::Prepared
    }

    /// Checks that `other` has this shape.
    pub fn expect_same_shape(&self, other: &Self) -> Result<(), Cause> {
        if self.shape != other.shape {
            return Err(Cause::ShapeMismatch(self.shape, other.shape));
        }
        Ok(())
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.type_name())?;
        if self.kind == Kind::Dense {
            return write!(f, " ≤ {}", self.dimensions());
        }
        if !self.shape.is_empty() {
            write!(f, " {}", self.shape)?;
        }
        match self.kind {
            Kind::Scalar => Ok(()),
            _ => write!(f, " ≤ {}", self.capacity),
        }
    }
}
