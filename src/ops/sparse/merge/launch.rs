//! The launches of a merge of keyed operands.

use super::tiling::{Tiling, Tuning};
use super::{Merge, Rule, lookup};
use crate::abi;
use crate::kernels::{self, Combiner, KeyedOperands, Keys, Mask, MaskedMergeArgs, MergeArgs, Move, by_width};
use crate::launch::{DeviceValue, Lowering};

/// Cuts a merge of these keys into tiles that stage `value_bytes` for each entry, and launches the search for their
/// edges if that is worth a kernel. With `pairs`, equal keys make one entry.
pub(super) fn partition(
    node: &mut Lowering<'_>,
    [a, b]: [&DeviceValue; 2],
    value_bytes: usize,
    pairs: bool,
) -> (KeyedOperands, Tiling) {
    let (entries, keys) = (a.spec.capacity + b.spec.capacity, Keys::of(a));
    let tiling = Tiling::new(node, &Tuning::KEYED, entries, keys.bytes() + value_bytes + size_of::<u16>());
    let Tiling { splits, items, .. } = tiling;
    let operands = KeyedOperands { a: keys, b: Keys::of(b), a_len: a.len, b_len: b.len, splits, items, pairs };
    if splits.is_some() {
        let kernel = if keys.cols.is_some() {
            kernels::MERGE_PARTITION_COORDINATES
        } else {
            by_width!(merge_partition, keys.width)
        };
        node.launch(kernel, tiling.search_grid, operands);
    }
    (operands, tiling)
}

impl Combiner {
    /// The arithmetic of `merge`. Unless it `reads_b`, B only says which keys to keep.
    pub(super) fn of(merge: &Merge, operands: &[DeviceValue], reads_b: bool) -> Self {
        let [a, _] = merge.sides(operands);
        let op = if let Rule::Apply(op) = merge.rule { op as u32 } else { 0 };
        let [a_factor, b_factor, factor] = merge.factors(operands).map(|factor| factor.map(DeviceValue::scalar));
        let fused = u32::from(a_factor.is_some()) * abi::FUSED_SCALE_A
            + u32::from(b_factor.is_some()) * abi::FUSED_SCALE_B
            + u32::from(factor.is_some()) * abi::FUSED_SCALE_RESULT
            + u32::from(merge.prune.is_some()) * abi::FUSED_PRUNE
            + u32::from(!reads_b) * abi::FUSED_MASK;
        Self {
            dtype: a[a.len() - 1].spec.dtype as u32,
            op,
            keep: merge.keep(),
            fused,
            threshold: merge.prune.unwrap_or(0.0),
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

    let (operands, Tiling { grid, search_grid, .. }) = partition(node, [&a[0], &b[0]], dtype.size(), true);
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
    let continues = operands.splits.is_some();
    let Some((mask, inside)) = merge.mask(node.inputs) else {
        let kernel = if merge.keyed { by_width!(merge, operands.a.width) } else { kernels::MERGE_COORDINATES };
        node.launch(kernel, grid, args).continues = continues;
        return;
    };

    let starts = operands.splits.map(|_| node.scratch((grid.blocks as usize + 1) * size_of::<u32>()));
    let args = MaskedMergeArgs { merge: args, mask: Mask { keys: Keys::of(mask), len: mask.len, starts, inside } };
    if starts.is_some() {
        node.launch(kernels::MASK_PARTITION, search_grid, args).continues = true;
    }
    node.launch(kernels::MASKED_MERGE, grid, args).continues = continues;
}
