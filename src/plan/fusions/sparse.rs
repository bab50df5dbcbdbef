//! The fusions of sorts, scans and merges.
//!
//! Together they take the long pipeline over two matrices back to one merge, after a coalesce of any triplets.

use crate::data::{Kind, Order};
use crate::graph::Operation;
use crate::ops::{
    Coalesce, Compact, Concat, Factor, Filter, Gather, Interleave, Iota, KeepBy, KeysOf, MarkNonzero, MarkRuns, Merge,
    PrefixSum, Reduce, ReduceByKey, Reduction, Runs, Scale, Scan, SortPairs, ToCoo, UnsortedMerge, ValuesOf,
};
use crate::plan::flat::{FlatGraph, Wire};
use crate::plan::rewrite::{Fusion, Rewriter};

pub(in crate::plan) const FUSIONS: &[Fusion] = &[
    compact_counts_for_itself,
    compact_marks_for_itself,
    runs_count_for_themselves,
    sorted_keys_stay,
    sorted_halves_interleave,
    tagged_runs_of_matrices_merge,
    compacted_matrix_is_pruned,
    matrix_stays_whole,
    merge_prunes,
    merge_scales_its_result,
    merge_scales_its_operands,
    merge_masks,
    reduction_scales_its_rows,
];

/// These hide a merge from the others, so they wait until those are done.
pub(in crate::plan) const WITHIN_BOUNDS: &[Fusion] = &[triplets_merge_unsorted];

/// The flags whose exclusive scan this is.
fn scanned_flags(flat: &FlatGraph, positions: Wire) -> Option<Wire> {
    let (scan, operands) = flat.made_by::<PrefixSum>(positions, 0)?;
    (scan.0 == Scan::Exclusive).then_some(operands[0])
}

/// The matrix whose keys or values these are.
fn entries_behind<O: Operation>(flat: &FlatGraph, wire: Wire) -> Option<Wire> {
    Some(flat.made_by::<O>(wire, 0)?.1[0]).filter(|&matrix| !flat.spec(matrix).is_compressed())
}

/// The same, if it is sorted.
fn matrix_behind<O: Operation>(flat: &FlatGraph, wire: Wire) -> Option<Wire> {
    entries_behind::<O>(flat, wire).filter(|&matrix| flat.spec(matrix).kind == Kind::Coo)
}

/// `compact_at(x, flags, scan(flags))` is `compact(x, flags)`.
fn compact_counts_for_itself(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (_, &[array, flags, positions]) = rewriter.flat.node_as::<Compact>(node)? else { return None };
    (scanned_flags(rewriter.flat, positions)? == flags).then_some(())?;
    rewriter.add(node, Compact(KeepBy::Flags), &[array, flags])
}

/// `compact(x, mark_nonzero(values))` reads the values itself.
fn compact_marks_for_itself(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (_, &[array, flags]) = rewriter.flat.node_as::<Compact>(node)? else { return None };
    let (&MarkNonzero { threshold }, &[values]) = rewriter.flat.made_by(flags, 0)? else { return None };
    rewriter.add(node, Compact(KeepBy::Values(threshold)), &[array, values])
}

/// Runs whose positions are the scan of their own marks need neither.
fn runs_count_for_themselves(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&Runs { reduction, positioned }, operands) = rewriter.flat.node_as(node)?;
    let (&positions, operands) = operands.split_last().filter(|_| positioned)?;
    let (_, marked) = rewriter.flat.made_by::<MarkRuns>(scanned_flags(rewriter.flat, positions)?, 0)?;
    let own = if reduction.is_intersection() { marked == [operands[0], operands[2]] } else { marked == [operands[0]] };
    let operands = own.then(|| operands.to_vec())?;
    rewriter.add(node, Runs { reduction, positioned: false }, &operands)
}

/// A sorted matrix's keys and values are already in order.
fn sorted_keys_stay(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (_, &[keys, values]) = rewriter.flat.node_as::<SortPairs>(node)? else { return None };
    (matrix_behind::<KeysOf>(rewriter.flat, keys)? == matrix_behind::<ValuesOf>(rewriter.flat, values)?)
        .then(|| vec![keys, values])
}

/// A stable sort of two sorted arrays, end to end, is their merge.
fn sorted_halves_interleave(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (SortPairs { bits: None }, &[keys, values]) = rewriter.flat.node_as(node)? else { return None };
    let (_, &[a, b]) = rewriter.flat.made_by::<Concat>(keys, 0)? else { return None };
    [a, b].iter().all(|&half| rewriter.flat.spec(half).order >= Order::Sorted).then_some(())?;
    rewriter.add(node, Interleave, &[a, b, values])
}

/// The two arrays of keys that a sort or an interleave puts in order, if this is its result `port`, and its values.
fn sorted_together(flat: &FlatGraph, wire: Wire, port: usize) -> Option<([Wire; 2], Wire)> {
    if let Some((_, &[a, b, values])) = flat.made_by::<Interleave>(wire, port) {
        return Some(([a, b], values));
    }
    let (SortPairs { bits: None }, &[keys, values]) = flat.made_by(wire, port)? else { return None };
    Some((flat.made_by::<Concat>(keys, 0)?.1.try_into().ok()?, values))
}

fn matrices_of(flat: &FlatGraph, [a, b]: [Wire; 2]) -> Option<[Wire; 2]> {
    Some([entries_behind::<KeysOf>(flat, a)?, entries_behind::<KeysOf>(flat, b)?])
}

/// Whether a concat joins something as long as A to something as long as B.
fn joins(flat: &FlatGraph, concat: usize, matrices: [Wire; 2]) -> bool {
    let matrix_of = |&half| entries_behind::<KeysOf>(flat, half).or_else(|| entries_behind::<ValuesOf>(flat, half));
    flat.node_as::<Concat>(concat).is_some_and(|(_, halves)| halves.iter().map(matrix_of).eq(matrices.map(Some)))
}

/// What `wire` was before it took the order of these matrices' merged keys, by moving with them or by a gather.
fn before_sorting(flat: &FlatGraph, wire: Wire, matrices: [Wire; 2]) -> Option<Wire> {
    let moved = |wire| {
        let (key_halves, values) = sorted_together(flat, wire, 1)?;
        (matrices_of(flat, key_halves)? == matrices).then_some(values)
    };
    let gather = flat.made_by::<Gather>(wire, 0).filter(|(gather, _)| gather.is_plain());
    let Some((_, &[unsorted, permutation])) = gather else { return moved(wire) };
    let (_, numbered) = flat.made_by::<Iota>(moved(permutation)?, 0)?;
    joins(flat, numbered[0].node, matrices).then_some(unsorted)
}

/// Tagged runs over two matrices' sorted entries are those matrices' merge.
fn tagged_runs_of_matrices_merge(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let flat = &*rewriter.flat;
    let (&Runs { reduction: Reduction::Tagged(op), .. }, &[keys, values, tags]) = flat.node_as(node)? else {
        return None;
    };
    // The two would report a zero divisor at different entries.
    if op.may_fail_on(flat.spec(values).dtype) {
        return None;
    }
    let (key_halves, _) = sorted_together(flat, keys, 0)?;
    let matrices = matrices_of(flat, key_halves)?;
    let (values, tags) = (before_sorting(flat, values, matrices)?, before_sorting(flat, tags, matrices)?);
    let (_, halves) = flat.made_by::<Concat>(values, 0)?;
    let own_values = halves.iter().map(|&half| entries_behind::<ValuesOf>(flat, half)).eq(matrices.map(Some));
    (own_values && tags.port == 1 && joins(flat, tags.node, matrices)).then_some(())?;

    // An entry out of range is still the fault of the node that took its key.
    let mut sorted = |side: usize| match rewriter.flat.spec(matrices[side]).kind {
        Kind::Coo => Some(matrices[side]),
        _ => Some(rewriter.add(key_halves[side].node, Coalesce(Reduce::Sum), &[matrices[side]])?[0]),
    };
    let matrices = [sorted(0)?, sorted(1)?];
    let merged = rewriter.add(node, Merge::of_matrices(op), &matrices)?;
    Some([rewriter.add(node, KeysOf, &merged)?, rewriter.add(node, ValuesOf, &merged)?].concat())
}

/// A matrix's keys or values, compacted by its own values, are those of the pruned matrix.
fn compacted_matrix_is_pruned(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&Compact(KeepBy::Values(threshold)), &[array, values]) = rewriter.flat.node_as(node)? else { return None };
    let matrix = matrix_behind::<ValuesOf>(rewriter.flat, values)?;
    (array == values || matrix_behind::<KeysOf>(rewriter.flat, array)? == matrix).then_some(())?;
    let pruned = rewriter.add(node, Filter::Above(threshold), &[matrix])?;
    if array == values { rewriter.add(node, ValuesOf, &pruned) } else { rewriter.add(node, KeysOf, &pruned) }
}

/// `coo(keys(m), values(m))` is `m`.
fn matrix_stays_whole(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (_, &[keys, values]) = rewriter.flat.node_as::<ToCoo>(node)? else { return None };
    let matrix = matrix_behind::<KeysOf>(rewriter.flat, keys)?;
    (matrix_behind::<ValuesOf>(rewriter.flat, values)? == matrix).then(|| vec![matrix])
}

/// A merge drops what a prune after it would.
fn merge_prunes(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&Filter::Above(threshold), &[merged]) = rewriter.flat.node_as(node)? else { return None };
    let (&merge, operands) = rewriter.flat.made_by::<Merge>(merged, 0)?;
    let operands = rewriter.has_one_reader(merged).then(|| operands.to_vec())?;
    rewriter.add(merged.node, merge.pruned_at(threshold)?, &operands)
}

/// A merge multiplies by what a scale after it would.
fn merge_scales_its_result(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (Scale, &[merged, factor]) = rewriter.flat.node_as(node)? else { return None };
    let (&merge, operands) = rewriter.flat.made_by::<Merge>(merged, 0)?;
    let mut operands = rewriter.has_one_reader(merged).then(|| operands.to_vec())?;
    let (merge, port) = merge.scaled_by(Factor::Result)?;
    operands.insert(port, factor);
    rewriter.add(merged.node, merge, &operands)
}

/// A merge multiplies by what a scale before it would.
fn merge_scales_its_operands(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&merge, operands) = rewriter.flat.node_as::<Merge>(node)?;
    let (merge, operands) = [Factor::A, Factor::B].into_iter().enumerate().find_map(|(side, which)| {
        let (Scale, &[unscaled, factor]) = rewriter.flat.made_by(operands[side], 0)? else { return None };
        let (merge, port) = merge.scaled_by(which).filter(|_| rewriter.has_one_reader(operands[side]))?;
        let mut operands = operands.to_vec();
        operands[side] = unscaled;
        operands.insert(port, factor);
        Some((merge, operands))
    })?;
    rewriter.add(node, merge, &operands)
}

/// A merge drops what a mask after it would.
fn merge_masks(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (masking, &[merged, mask]) = rewriter.flat.node_as::<Merge>(node)? else { return None };
    let (merge, operands) = rewriter.flat.made_by::<Merge>(merged, 0).filter(|_| rewriter.has_one_reader(merged))?;
    let (merge, operands) = (merge.masked_by(masking)?, [operands, &[mask]].concat());
    rewriter.add(merged.node, merge, &operands)
}

/// A reduction by key multiplies by what a scale of its rows would.
fn reduction_scales_its_rows(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (Scale, &[rows, factor]) = rewriter.flat.node_as(node)? else { return None };
    let scaled = rewriter.flat.made_by::<ReduceByKey>(rows, 1)?.0.scaled()?;
    // A factor that an op computes could depend on the reduction's keys.
    (rewriter.has_one_reader(rows) && rewriter.flat.nodes[factor.node].is_input()).then_some(())?;
    rewriter.amend(rows.node, scaled, factor);
    Some(vec![rows])
}

/// A merge of two lists of triplets does the coalescing that it asked for.
fn triplets_merge_unsorted(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let flat = &*rewriter.flat;
    let (&merge, &[a, b, ref factors @ ..]) = flat.node_as::<Merge>(node)? else { return None };
    // A factor that is computed may come after another node's failure, which must not get ahead of a bad entry here.
    factors.iter().all(|factor| flat.nodes[factor.node].is_input()).then_some(())?;
    let triplets_behind = |wire: Wire| {
        let (Coalesce(Reduce::Sum), &[triplets]) = flat.made_by(wire, 0)? else { return None };
        rewriter.has_one_reader(wire).then_some(triplets)
    };
    let (sides, labels) =
        ([triplets_behind(a)?, triplets_behind(b)?], [a, b].map(|wire| flat.nodes[wire.node].origin.label.clone()));
    let fused = UnsortedMerge::of(merge, sides.map(|side| flat.spec(side)), labels)?;
    // No other node's failure may come between theirs in order.
    let [first, second, last] = [a.node, b.node, node].map(|node| flat.nodes[node].origin.index);
    let comes_between = |other: usize| {
        let is_computed = flat.live[other] && !flat.nodes[other].is_input() && ![a.node, b.node].contains(&other);
        is_computed && (first..last).contains(&flat.nodes[other].origin.index)
    };
    (first <= second && (first == last || !(0..flat.nodes.len()).any(comes_between))).then_some(())?;
    let operands = [&sides, factors].concat();
    rewriter.add(node, fused, &operands)
}
