//! The dimensions of a matrix or a dense array.

use std::fmt;
use std::ops::Deref;

/// The sizes of up to [`Shape::MAX_RANK`] dimensions. It dereferences to a slice of them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub(super) sizes: [u32; Self::MAX_RANK],
    pub(super) rank: u8,
}

impl Shape {
    /// The most dimensions that a shape can have.
    pub const MAX_RANK: usize = 7;

    /// `None` if there are too many.
    pub(crate) fn of(dimensions: &[u32]) -> Option<Self> {
        let mut sizes = [0; Self::MAX_RANK];
        sizes.get_mut(..dimensions.len())?.copy_from_slice(dimensions);
        Some(Self { sizes, rank: dimensions.len() as u8 })
    }

    /// The rows and columns of a matrix's shape.
    pub(crate) fn matrix(self) -> (u32, u32) {
        (self.sizes[0], self.sizes[1])
    }

    /// The bits that the last row and the last column need.
    pub(crate) fn index_bits(self) -> (u32, u32) {
        let bits = |size: u32| u32::BITS - size.saturating_sub(1).leading_zeros();
        (bits(self.sizes[0]), bits(self.sizes[1]))
    }

    pub(crate) fn fits_in(self, bound: Self) -> bool {
        self.rank == bound.rank && self.iter().zip(bound.iter()).all(|(size, most)| size <= most)
    }
}

impl From<(u32, u32)> for Shape {
    fn from((rows, cols): (u32, u32)) -> Self {
        let mut sizes = [0; Self::MAX_RANK];
        (sizes[0], sizes[1]) = (rows, cols);
        Self { sizes, rank: 2 }
    }
}

impl Deref for Shape {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.sizes[..self.rank.into()]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.iter().map(u32::to_string).collect();
        f.write_str(&sizes.join("×"))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
