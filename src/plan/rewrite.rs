//! Drops dead nodes, shares equal ones and applies the fusions, until nothing changes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::flat::{FlatGraph, FlatNode, Wire};
use crate::graph::Operation;

/// A rewrite rule. If it matches the node, it returns the wires that replace the node's results.
pub(super) type Fusion = fn(&mut Rewriter<'_>, usize) -> Option<Vec<Wire>>;

/// What a fusion sees and can do.
pub(super) struct Rewriter<'a> {
    pub flat: &'a mut FlatGraph,
    /// How many operands and outputs read each wire when this round began.
    readers: FxHashMap<Wire, usize>,
}

impl Rewriter<'_> {
    /// Whether nothing else would need this wire once its node and its reader are folded together.
    pub fn has_one_reader(&self, wire: Wire) -> bool {
        self.readers.get(&wire) == Some(&1)
    }

    /// Adds a node with the same origin as node `like`, and returns its results.
    pub fn add(&mut self, like: usize, operation: impl Operation, operands: &[Wire]) -> Option<Vec<Wire>> {
        let node = self.flat.add(self.flat.nodes[like].origin.clone(), Arc::new(operation), operands.into()).ok()?;
        Some(self.flat.results_of(node).collect())
    }

    /// Gives a node another op, whose results have the same types, and one more operand. It keeps its readers.
    pub fn amend(&mut self, node: usize, operation: impl Operation, operand: Wire) {
        self.flat.nodes[node].operation = Some(Arc::new(operation));
        self.flat.nodes[node].operands.push(operand);
    }
}

pub(super) fn optimise(flat: &mut FlatGraph, fusions: &[Fusion]) {
    let fuse = |rewriter: &mut Rewriter<'_>, node| fusions.iter().find_map(|fusion| fusion(rewriter, node));
    // Sharing comes first and runs alone, so that fusions never count on readers that are about to change.
    while replace_each(flat, share_equal()) || replace_each(flat, fuse) {}
}

/// Applies a rule that makes nothing for itself or any other to match.
pub(super) fn apply_once(flat: &mut FlatGraph, fusion: Fusion) {
    replace_each(flat, fusion);
}

fn share_equal() -> impl FnMut(&mut Rewriter<'_>, usize) -> Option<Vec<Wire>> {
    let mut seen = FxHashMap::default();
    move |rewriter, index| {
        let node = &rewriter.flat.nodes[index];
        // A user's op may have side effects.
        let operation = node.operation.clone().filter(|operation| operation.is_built_in())?;
        let first = *seen.entry((operation, node.operands.clone())).or_insert(index);
        (first != index).then(|| rewriter.flat.results_of(first).collect())
    }
}

/// One round over the live nodes. `replacement` may name other wires for a node's results. Returns whether it did.
fn replace_each(
    flat: &mut FlatGraph,
    mut replacement: impl FnMut(&mut Rewriter<'_>, usize) -> Option<Vec<Wire>>,
) -> bool {
    let mut rewriter = Rewriter { readers: mark_live(flat), flat };
    let mut replaced = FxHashMap::<usize, Vec<Wire>>::default();
    let redirect = |wire: &mut Wire, replaced: &FxHashMap<usize, Vec<Wire>>| {
        *wire = replaced.get(&wire.node).map_or(*wire, |results| results[wire.port]);
    };
    for node in rewriter.flat.in_order() {
        rewriter.flat.nodes[node].operands.iter_mut().for_each(|wire| redirect(wire, &replaced));
        if let Some(results) = replacement(&mut rewriter, node) {
            // The replacement has taken over this node's readers, so its own count no longer holds.
            rewriter.readers.extend(results.iter().map(|&wire| (wire, usize::MAX)));
            replaced.insert(node, results);
        }
    }
    flat.outputs.iter_mut().for_each(|output| redirect(&mut output.wire, &replaced));
    !replaced.is_empty()
}

/// Leaves live only the inputs and what some output needs, and returns how many read each wire.
pub(super) fn mark_live(flat: &mut FlatGraph) -> FxHashMap<Wire, usize> {
    let mut readers = FxHashMap::default();
    flat.live = flat.nodes.iter().map(FlatNode::is_input).collect();
    let mut unvisited: Vec<_> = flat.outputs.iter().map(|output| output.wire).collect();
    while let Some(wire) = unvisited.pop() {
        *readers.entry(wire).or_default() += 1;
        if !std::mem::replace(&mut flat.live[wire.node], true) {
            unvisited.extend(&flat.nodes[wire.node].operands);
        }
    }
    readers
}
