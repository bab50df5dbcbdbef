//! When an expression's checks fail a run: only where its result needs the value that is checked.

use std::iter::successors;

use rustc_hash::FxHashMap;

use super::formula::Check;
use super::reductions::Reduced;
use super::tree::What;
use super::{Function, Tree};
use crate::error::Fault;

/// A check, and its arguments: where it fails, and then any value and limit to report.
pub(super) type Failure = (Check, Vec<Tree>);

/// Each check among these branches, with the condition under which it fails, given what the selects above it take.
pub(super) fn failures(branches: &[Tree]) -> Vec<Failure> {
    let mut needs = FxHashMap::from_iter(branches.last().map(|root| (root.clone(), Tree::constant(true))));
    let mut failures = Vec::new();
    for branch in branches.iter().rev() {
        let Some(needed) = needs.remove(branch).filter(|_| !matches!(branch.what, What::Extent)) else { continue };
        if let What::Checked(check) = branch.what {
            let condition = both(&using(branch, 1, &needed), &branch.children[1]);
            failures.push((check, [&[condition], &branch.children[2..]].concat()));
        }
        for (position, child) in branch.children.iter().enumerate().filter(|(_, child)| child.has_checks) {
            let mut needed = match (&branch.what, position) {
                // Any other check's condition is made of its value's own branches.
                (What::Checked(check), 1..) if check.fault != Fault::Unmet => continue,
                (What::Apply(Function::Select), 0) => both(&needed, &branch.children[2]),
                (What::Apply(Function::Select), 1) => both(&needed, &branch.children[2].inverted()),
                _ => needed.clone(),
            };
            needed = using(branch, position, &needed);
            let is_needed_whole = branch.is_whole_op() || matches!((&branch.what, position), (What::LookUp, 0));
            if !needed.is_scalar() && (child.is_scalar() || is_needed_whole) {
                needed = Reduced::whole(needed).greatest();
            }
            let needed = match needs.remove(child) {
                Some(earlier) if earlier.literal_bits() == Some(1) => earlier,
                Some(earlier) if needed.literal_bits() != Some(1) => earlier.with(Function::Or, &needed),
                _ => needed,
            };
            needs.insert(child.clone(), needed);
        }
    }
    failures.reverse();
    failures
}

fn both(needed: &Tree, flags: &Tree) -> Tree {
    if needed.literal_bits() == Some(1) { flags.clone() } else { needed.with(Function::And, flags) }
}

/// Where `branch` uses its child at `position`, given where it is `needed` itself. An array without elements has no use
/// for the scalars that they would be computed from.
fn using(branch: &Tree, position: usize, needed: &Tree) -> Tree {
    // `x.require(x.len().gt(0))` must fail on an empty array, and an op runs whatever its result's size.
    let is_always_used = branch.is_whole_op()
        || matches!((&branch.what, position), (What::Checked(Check { fault: Fault::Unmet, .. }), 1));
    // Flags for each element already say that there are none.
    if is_always_used || branch.is_scalar() || !branch.children[position].is_scalar() || !needed.is_scalar() {
        return needed.clone();
    }
    // One operand's size will do, and needs no check against the others.
    let operand = successors(Some(branch), |array| array.aligned_children().next()).last().unwrap_or(branch);
    both(needed, &Reduced::whole(operand.clone()).has_no_members().inverted())
}
