//! The launches of a merge of keyed operands.

use super::tiling::{Tiling, Tuning};
use super::{Merge, Rule, lookup};
use crate::abi;
use crate::kernels::{self, Combiner, KeyedOperands, Keys, Mask, MaskedMergeArgs, MergeArgs, Move, by_width};
use crate::launch::{DeviceValue, Grid, Lowering};
use crate::ops::support::Threshold;

/// Cuts a merge of these keys into tiles that stage `value_bytes` for each entry. With `pairs`, equal keys make one.
pub(super) fn partition(
    node: &mut Lowering<'_>,
    [a, b]: [&DeviceValue; 2],
    value_bytes: usize,
    pairs: bool,
) -> (KeyedOperands, Grid) {
    let (entries, keys) = (a.spec.capacity + b.spec.capacity, Keys::of(a));
    let Tiling { items, grid, scouts } =
        Tiling::new(node, &Tuning::KEYED, entries, keys.bytes() + value_bytes + size_of::<u16>());
    (KeyedOperands { a: keys, b: Keys::of(b), a_len: a.len, b_len: b.len, scouts, items, pairs }, grid)
}

impl Combiner {
    /// The arithmetic of `merge`. Unless it `reads_b`, B only says which keys to keep.
    pub(super) fn of(merge: &Merge, operands: &[DeviceValue], reads_b: bool) -> Self {
        let [a, _] = merge.sides(operands);
        let dtype = a[a.len() - 1].spec.dtype;
        let op = if let Rule::Apply(op) = merge.rule { op.code(dtype) } else { 0 };
        let [a_factor, b_factor, factor] = merge.factors(operands).map(|factor| factor.map(DeviceValue::scalar));
        let fused = u32::from(a_factor.is_some()) * abi::FUSED_SCALE_A
            + u32::from(b_factor.is_some()) * abi::FUSED_SCALE_B
            + u32::from(factor.is_some()) * abi::FUSED_SCALE_RESULT
            + u32::from(merge.prune.is_some()) * abi::FUSED_PRUNE
            + u32::from(!reads_b) * abi::FUSED_MASK;
        Self {
            dtype: dtype as u32,
            op,
            keep: merge.keep(),
            fused,
            threshold: merge.prune.map_or(0.0, Threshold::get),
            a_factor: a_factor.unwrap_or_default(),
            b_factor: b_factor.unwrap_or_default(),
            result_factor: factor.unwrap_or_default(),
        }
    }
}

pub(super) fn merge(merge: &Merge, node: &mut Lowering<'_>) {
    let [a, b] = merge.sides(node.inputs);
    node.common_length(a);
    node.common_length(b);
    let (a_values, b_values) = (&a[a.len() - 1], &b[b.len() - 1]);
    let dtype = a_values.spec.dtype;

    let len = node.counted_length();
    let keys = node.allocate(len);
    let values = if merge.keyed { node.allocate(len) } else { keys.clone() };
    if let Some(small) = lookup::small_operand(merge, node.inputs) {
        return lookup::launch(merge, node, small, &keys, &values);
    }

    let (operands, grid) = partition(node, [&a[0], &b[0]], dtype.size(), true);
    let reads_b = matches!(merge.rule, Rule::Apply(_));
    let args = MergeArgs {
        operands,
        tiles: node.tiles(grid.blocks as usize),
        out_keys: Keys::of(&keys),
        values: Move::values(a_values, &values),
        b_values: reads_b.then(|| b_values.values()),
        out_len: len.counted_word(),
        combiner: Combiner::of(merge, node.inputs, reads_b),
    };
    match merge.mask(node.inputs) {
        Some((mask, inside)) => {
            let mask = Mask { keys: Keys::of(mask), len: mask.len, inside };
            node.launch(kernels::MASKED_MERGE, grid, MaskedMergeArgs { merge: args, mask })
        }
        None if merge.keyed => node.launch(by_width!(merge, operands.a.width), grid, args),
        None if grid.blocks == 1 => node.launch(kernels::MERGE_FEW_COORDINATES, grid, args),
        None => node.launch(kernels::MERGE_COORDINATES, grid, args),
    };
}
