//! Making sparse matrices, taking them apart, and changing their format.

pub(super) mod as_numbers;
pub(super) mod check_lines;
pub(super) mod coalesce;
pub(super) mod convert;
pub(super) mod densify;
mod diagonal;
pub(super) mod entries;
pub(super) mod from_arrays;
pub(super) mod keys;
mod lines_at;
pub(super) mod offsets;
pub(super) mod pattern;
mod resize;
pub(super) mod shape;
pub(super) mod sorted;
