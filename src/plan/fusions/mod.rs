//! The rewrites that name ops. None changes a bit of any result, or which error a run reports.

mod commits;
mod formulas;
mod lines;
mod products;
mod reservations;
mod sparse;

use std::sync::Arc;

pub(super) use self::commits::{check_updates, find_commits};
pub(super) use self::formulas::join_formulas;
pub(super) use self::sparse::WITHIN_BOUNDS;
use super::MOST_WRITTEN_TO_HOST;
use super::flat::{FlatGraph, Wire};
use super::rewrite::optimise;
use crate::data::Kind;
use crate::error::Result;
use crate::graph::Operation;
use crate::ops::{Duplicate, Extent, Formula};

pub(super) fn apply(flat: &mut FlatGraph) {
    optimise(
        flat,
        &[&[reservations::maker_takes_the_guess as _], sparse::FUSIONS, lines::FUSIONS, products::FUSIONS].concat(),
    );
}

/// Whether a node takes no kernel of its own, or folds into one that reads it.
pub(super) fn is_free_to_repeat(flat: &FlatGraph, node: usize) -> bool {
    flat.node_as::<Extent>(node).is_some()
        || flat.node_as::<Formula>(node).is_some_and(|(formula, _)| formula.is_scalar_arithmetic())
}

/// Gives each small output for the host a copy that no kernel reads, which can therefore lie in the host's memory.
/// A scalar's copy is a formula, which costs nothing once it has joined the one that made the scalar.
pub(super) fn copy_small_host_outputs(flat: &mut FlatGraph) -> Result<()> {
    for output in 0..flat.outputs.len() {
        let (wire, spec) = (flat.outputs[output].wire, flat.spec(flat.outputs[output].wire));
        if flat.outputs[output].on_host && !spec.has_counted_shape() && spec.packed_bytes() <= MOST_WRITTEN_TO_HOST {
            let is_formula = spec.kind == Kind::Scalar && spec.dtype.is_primitive();
            let copy: Arc<dyn Operation> =
                if is_formula { Arc::new(Formula::copy_of(&spec)) } else { Arc::new(Duplicate { is_tight: false }) };
            let node = flat.add(flat.outputs[output].origin.clone(), copy, vec![wire])?;
            flat.outputs[output].wire = Wire { node, port: 0 };
        }
    }
    Ok(())
}
