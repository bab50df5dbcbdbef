//! A merge whose result can have only the keys of one small operand, which are looked up in the others.

use super::{Merge, Rule};
use crate::abi;
use crate::kernels::{self, Combiner, Keys, LookupArgs, LookupOffsetsArgs, Move, Searched};
use crate::launch::{DeviceValue, Grid, Lowering};
use crate::ops::support::Binary;

/// A search costs about as much as reading this many entries in order.
const ENTRIES_A_SEARCH: usize = 128;
/// Up to here, a merge takes no longer than its launch.
const QUICK_MERGE: usize = 1 << 15;

/// The operands' keys: A's, B's, and the mask's if there is one.
fn keyed_operands<'a>(merge: &Merge, ports: &'a [DeviceValue]) -> [Option<&'a DeviceValue>; 3] {
    let [a, b] = merge.sides(ports);
    [a.first(), b.first(), merge.mask(ports).map(|(mask, _)| mask)]
}

fn keys_or_indices(value: &DeviceValue) -> Keys {
    if value.spec.is_compressed() { Keys::unsigned(value.parts[1], size_of::<u32>()) } else { Keys::of(value) }
}

/// Which of the [`keyed_operands`] to look up, if that is quicker than merging.
pub(super) fn small_operand(merge: &Merge, ports: &[DeviceValue]) -> Option<usize> {
    let capacities = keyed_operands(merge, ports).map(|operand| operand.map_or(0, |operand| operand.spec.capacity));
    // A zero divisor is an error even where the mask drops it.
    let mask_may_lead = merge.mask == Some(true) && !matches!(merge.rule, Rule::Apply(Binary::Div));
    let has_every_key = [merge.keep() & abi::KEEP_ONLY_B == 0, merge.keep() & abi::KEEP_ONLY_A == 0, mask_may_lead];
    let small = (0..3).filter(|&operand| has_every_key[operand]).min_by_key(|&operand| capacities[operand])?;
    (capacities[0] + capacities[1] > QUICK_MERGE.max(capacities[small] * ENTRIES_A_SEARCH)).then_some(small)
}

/// Writes the result's `keys` and `values`, which are one value if it is a matrix.
pub(super) fn launch(merge: &Merge, node: &mut Lowering<'_>, small: usize, keys: &DeviceValue, values: &DeviceValue) {
    let (operands, [a, b]) = (keyed_operands(merge, node.inputs), merge.sides(node.inputs));
    let searched = |operand: &DeviceValue| Searched {
        keys: keys_or_indices(operand),
        offsets: operand.spec.is_compressed().then(|| operand.parts[0]),
        len: operand.len,
    };
    let DeviceValue { spec, parts, .. } = operands[small].expect("only an operand that is there is small");
    let grid = Grid::new(spec.capacity.div_ceil(abi::LOOKUP_TILE as usize), abi::LOOKUP_THREADS);
    let kept_before = spec.is_compressed().then(|| node.scratch((spec.capacity + 1) * size_of::<u32>()));
    let (lines, reads_b) = (kept_before.map_or(0, |_| spec.lines().0), matches!(merge.rule, Rule::Apply(_)));
    let args = LookupArgs {
        operands: operands.map(|operand| operand.map(searched).unwrap_or_default()),
        tiles: node.tiles(grid.blocks as usize),
        out_keys: keys_or_indices(keys),
        values: Move::values(&a[a.len() - 1], values),
        b_values: reads_b.then(|| b[b.len() - 1].values()),
        out_len: keys.len.counted_word(),
        kept_before,
        combiner: Combiner::of(merge, node.inputs, reads_b),
        small: small as u32,
        lines,
        inside: merge.mask == Some(true),
    };
    node.launch(kernels::MERGE_LOOKUP, grid, args);
    if let Some(kept_before) = kept_before {
        let args = LookupOffsetsArgs { small_offsets: parts[0], kept_before, out_offsets: keys.parts[0], lines };
        node.launch(kernels::LOOKUP_OFFSETS, node.map_grid(lines as usize + 1), args);
    }
}
