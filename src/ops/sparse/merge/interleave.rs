//! What a sort of two concatenated sorted arrays comes to.

use super::launch::partition;
use crate::data::Order;
use crate::error::Fault;
use crate::kernels::{InterleaveArgs, Keys, Move, by_width};
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, pick};

/// A stable merge that keeps every entry. Its operands are A's keys, B's keys, and the values of both, A's first.
/// Only the optimiser makes one, from keys that are proved sorted.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interleave;

impl Operation for Interleave {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (a, b, values) = (inputs[0], inputs[1], inputs[2]);
        a.expect_same_shape(&b)?;
        let capacity = values.capacity.min(a.capacity + b.capacity);
        Ok(smallvec![
            a.with_capacity(capacity).with_order(Order::Sorted),
            values.with_capacity(capacity).with_order(Order::Unknown),
        ])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (a, b, values) = (&node.inputs[0], &node.inputs[1], &node.inputs[2]);
        if !matches!((a.len, b.len), (Length::Known(a), Length::Known(b)) if values.len == Length::Known(a + b)) {
            node.require_total_length([a.len, b.len], values.len);
        }
        let (merged_keys, merged_values) = (node.allocate(values.len), node.allocate(values.len));
        let (operands, grid) = partition(node, [a, b], 0, false);
        let args =
            InterleaveArgs { operands, out_keys: Keys::of(&merged_keys), values: Move::values(values, &merged_values) };
        node.launch(by_width!(interleave, a.spec.dtype.size()), grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (a, b, len) = (HostKeys::of(&node.inputs[0]), HostKeys::of(&node.inputs[1]), node.inputs[2].len());
        if a.len() + b.len() != len {
            return Err(Fault::Unmatched.at(len.min(a.len() + b.len())));
        }
        let (mut i, mut j) = (0, 0);
        let mut next = || {
            let take_a = j == b.len() || (i < a.len() && a.get(i) <= b.get(j));
            let origin = if take_a { i } else { a.len() + j };
            (i, j) = (i + usize::from(take_a), j + usize::from(!take_a));
            origin as u32
        };
        let order: Vec<_> = (0..len).map(|_| next()).collect();
        let keys = node.column(0).followed_by(node.column(1));
        node.results([pick(&keys, &order), pick(node.column(2), &order)])
    }
}
