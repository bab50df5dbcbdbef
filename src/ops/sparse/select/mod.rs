//! Keeping or grouping some of a matrix's entries.

pub(super) mod band;
pub(super) mod partition;
pub(super) mod prune;
