//! Making sparse matrices, taking them apart, and changing their format.

pub(super) mod coalesce;
pub(super) mod convert;
pub(super) mod densify;
pub(super) mod keys;
pub(super) mod offsets;
pub(super) mod pattern;
pub(super) mod sorted;
