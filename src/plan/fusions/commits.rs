//! Finding the scatters that can write straight into a variable, and checking the sizes of the other updates.

use std::sync::Arc;

use crate::error::Result;
use crate::ops::{CheckSlots, PutRows, Scatter, WithinBound};
use crate::plan::flat::{FlatGraph, FlatOutput, Wire};

/// Marks each node that makes an update from the variable's old value, for no other reader, as a
/// [commit](crate::plan::Task::commits).
pub(in crate::plan) fn find_commits(flat: &mut FlatGraph) -> Result<()> {
    let updates = Vec::from_iter(flat.outputs.iter().filter_map(|output| Some((output.updates?, output.wire))));
    for (input, wire @ Wire { node, .. }) in updates {
        let is_scatter = flat.node_as::<Scatter>(node).is_some();
        let may_commit = is_scatter || flat.node_as::<PutRows>(node).is_some();
        if !may_commit || flat.nodes[node].operands[0] != input || readers(flat, wire) > 1 {
            continue;
        }
        // A scatter checks each index as it writes, so that a bad one would leave it half done.
        if is_scatter {
            let (origin, operands) = (flat.nodes[node].origin.clone(), flat.nodes[node].operands.clone());
            flat.nodes[node].operands[1] = Wire { node: flat.add(origin, Arc::new(CheckSlots), operands)?, port: 0 };
        }
        flat.nodes[node].commits = true;
    }
    Ok(())
}

/// Makes a run fail if an update would outgrow its input's bound, since the plan could never be given that variable again.
pub(in crate::plan) fn check_updates(flat: &mut FlatGraph) -> Result<()> {
    let has_fixed_bounds = flat.has_fixed_bounds();
    for output in 0..flat.outputs.len() {
        let FlatOutput { origin, wire, updates: Some(input), .. } = flat.outputs[output].clone() else { continue };
        let bound = flat.spec(input);
        let always_fits = has_fixed_bounds && flat.spec(wire).check_within(&bound).is_ok();
        if !always_fits && !flat.nodes[wire.node].commits {
            let check = Arc::new(WithinBound { shape: bound.shape, capacity: bound.capacity });
            flat.outputs[output].wire = Wire { node: flat.add(origin, check, vec![wire])?, port: 0 };
        }
    }
    Ok(())
}

fn readers(flat: &FlatGraph, wire: Wire) -> usize {
    let nodes = flat.nodes.iter().zip(&flat.live).filter(|(_, live)| **live);
    let read = nodes.flat_map(|(node, _)| &node.operands).chain(flat.outputs.iter().map(|output| &output.wire));
    read.filter(|&&read| read == wire).count()
}
