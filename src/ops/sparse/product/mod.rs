//! Products of a sparse matrix with a vector, a dense matrix or another sparse one.

pub(super) mod dense;
mod partial;
mod sampled;
pub(super) mod semiring;
mod sparse;
pub(super) mod vector;

use std::ops::Range;

use crate::data::Value;
use crate::kernels::Rows;
use crate::launch::DeviceValue;
use crate::ops::support::GRAIN;

impl Rows {
    fn of(csr: &DeviceValue) -> Self {
        Self { offsets: csr.parts[0], cols: csr.parts[1], values: csr.values() }
    }
}

/// The pattern of a `Csr` on the host, or of a prepared matrix that is not sliced. For a `Csc` it is that of the transpose.
#[derive(Clone, Copy)]
pub(super) struct HostRows<'a> {
    offsets: &'a [u32],
    pub cols: &'a [u32],
}

impl<'a> HostRows<'a> {
    pub fn of(csr: &'a Value) -> Self {
        Self {
            offsets: &csr.columns()[0].as_slice()[..=csr.spec().lines().0 as usize],
            cols: csr.columns()[1].as_slice(),
        }
    }

    fn count(self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn entries(self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The fewest rows worth a thread, if each entry is this much work.
    fn grain(self, work: usize) -> usize {
        (GRAIN * self.offsets.len() / ((self.offsets.len() + self.cols.len()) * work.max(1))).max(1)
    }
}
