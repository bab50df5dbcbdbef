//! The orders in which totals are taken, which both backends follow. `docs/ops.md` promises them.
//!
//! Terms go to a power of two of running totals in turn. Neighbours among those are then joined in pairs, until one is
//! left. Any aligned group of running totals is a subtree, so it does not matter how threads and blocks share them out.

use crate::ops::expression::Axis;

/// The running totals of a whole array. They are about as many as the threads that an H100 holds.
pub(super) const RUNNING_TOTALS: usize = 1 << 18;

/// A line is cut into chunks of this many terms. If it has several, their totals are then reduced as a line is.
pub(super) const fn chunk_len(axis: Axis) -> usize {
    match axis {
        Axis::Rows => 1024,
        Axis::Cols => 32,
    }
}

/// The running totals for each chunk of a line of `len` terms. Along a row, a few keep a warp's reads together without
/// much joining. Down a column, neighbouring columns do that.
pub(super) fn running_totals(axis: Axis, len: usize) -> usize {
    if axis == Axis::Rows { 1 << (len.clamp(1, chunk_len(axis)).ilog2() / 2) } else { 1 }
}

pub(super) fn chunks(axis: Axis, len: usize) -> usize {
    len.div_ceil(chunk_len(axis)).max(1)
}
