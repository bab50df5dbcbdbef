//! The order in which rows are taken: finding the best one, and checking one that a run is given.

use crate::data::{Side, Sparse, Triangle};
use crate::error::{Fault, Rule};
use crate::kernels::{self, InvertArgs};
use crate::ops::support::prelude::*;

impl Graph {
    /// The [`Analysis`](crate::Analysis) of the [`Lower`](crate::Lower) or the [`Upper`](crate::Upper) triangle of a square
    /// matrix: its rows, [grouped](Self::group_by_level) by their [levels](Self::levels). A plan can return it for others.
    pub fn analyse_triangle<S: Side>(&mut self, matrix: impl Source<Data: Sparse>, side: S) -> Result<Node<S::Order>> {
        self.apply(Op::analyse_triangle(side.into()), matrix)
    }
}

declare_ops! {
    analyse_triangle(triangle: Triangle), arity 1 => Decomposition::of(triangle, analyse);
}

fn analyse(triangle: Triangle, steps: &mut Graph, matrix: &[Port]) -> Result<Ports> {
    let levels = steps.step_by(Op::levels(triangle), matrix)?;
    let groups = steps.group_by_level(Node::new(levels))?;
    Ok(smallvec![groups.rows.0])
}

/// The position of each row in `order`, which must be a permutation.
pub(super) fn positions_in(order: &[u32]) -> Result<Vec<u32>, Cause> {
    let mut positions = vec![u32::MAX; order.len()];
    for (position, &row) in order.iter().enumerate() {
        let outside = || Fault::OutOfRange.with(position, Rule::Row.broken_by(row, order.len()));
        let place = positions.get_mut(row as usize).ok_or_else(outside)?;
        if std::mem::replace(place, position as u32) != u32::MAX {
            return Err(Fault::RepeatedRow.at(position));
        }
    }
    Ok(positions)
}

/// Launches the same on a GPU. Every bit of `positions` must be set.
pub(super) fn find_positions(node: &mut Lowering<'_>, order: Pointer, positions: Pointer, rows: u32) {
    node.launch(kernels::INVERT_ORDER, node.map_grid(rows as usize), InvertArgs { order, positions, rows });
}
