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
mod tiled_fold;
mod valued;

pub use binary::Binary;
pub(crate) use checks::{Counted, Threshold, check_below, check_each, check_limits, check_range, common_capacity};
pub(crate) use encoded::{bits_of, column_of_bits, encoded_column, write_bits};
pub use fold::Reduce;
pub(crate) use grains::{GRAIN, InGrains, sort_unstable};
pub(crate) use host_keys::{HostKeys, partition_point};
pub(crate) use join::{Join, Joined, join_on_cpu};
pub(crate) use pieces::{Piece, join_pieces, keyed_piece, pick};
pub(crate) use ranking::Ranking;
pub(crate) use tiled_fold::Segments;
pub use valued::{Full, Valued};
pub(crate) use valued::{revalued, scale_on_cpu};

use crate::data::Array;
use crate::graph::Node;

/// Keys, and a value for each.
pub(crate) type Keyed<K, T> = (Node<Array<K>>, Node<Array<T>>);
