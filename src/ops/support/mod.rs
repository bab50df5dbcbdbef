//! What several ops share, and is no op.

mod binary;
mod checks;
mod encoded;
mod fold;
mod grains;
mod host_keys;
mod join;
mod launching;
mod pieces;
pub(crate) mod prelude;
mod ranking;
mod slot_sums;
mod tiled_fold;
mod valued;
mod vectorised;

pub use binary::Binary;
pub(crate) use checks::{Counted, Threshold, check_below, check_each, check_limits, check_range, common_capacity};
pub(crate) use encoded::{column_of_bits, encoded_column, read_bits, write_bits};
pub use fold::Reduce;
pub(crate) use fold::fold_halves;
pub(crate) use grains::{GRAIN, InGrains, sort_unstable, thread_count};
pub(crate) use host_keys::{HostKeys, partition_point};
pub(crate) use join::{Join, Joined, join_on_cpu};
pub(crate) use pieces::{Piece, column_in_chunks, flagged, join_pieces, keyed_piece, pick};
pub(crate) use ranking::Ranking;
pub(crate) use slot_sums::SlotSums;
pub(crate) use tiled_fold::Segments;
pub use valued::{Full, Valued};
pub(crate) use valued::{revalued, scale_on_cpu};
pub(crate) use vectorised::vectorised;

use crate::data::Array;
use crate::graph::Node;

/// Keys, and a value for each.
pub(crate) type Keyed<K, T> = (Node<Array<K>>, Node<Array<T>>);
