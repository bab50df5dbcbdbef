//! Finding the scatters that can write straight into a variable.

use std::sync::Arc;

use crate::error::Result;
use crate::ops::{CheckSlots, PutRows, Scatter};
use crate::plan::flat::{FlatGraph, Wire};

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

fn readers(flat: &FlatGraph, wire: Wire) -> usize {
    let nodes = flat.nodes.iter().zip(&flat.live).filter(|(_, live)| **live);
    let read = nodes.flat_map(|(node, _)| &node.operands).chain(flat.outputs.iter().map(|output| &output.wire));
    read.filter(|&&read| read == wire).count()
}
