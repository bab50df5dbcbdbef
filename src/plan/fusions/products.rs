//! Rewrites of products, and of what they read.

use std::sync::Arc;

use crate::data::Kind;
use crate::graph::Fit;
use crate::ops::{Arrange, Cast, Convert, Draft, Draw, Extent, Reorder, Spmv, ValuesOf, WithColumns, WithValues};
use crate::plan::flat::{FlatGraph, Wire};
use crate::plan::rewrite::{Fusion, Rewriter, apply_once};

pub(super) const FUSIONS: &[Fusion] = &[one_value_is_not_stored, one_value_is_not_prepared, draws_are_already_in_rows];

fn one_value_is_not_stored(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&spmv, &[matrix, x]) = rewriter.flat.node_as::<Spmv>(node)? else { return None };
    let (_, &[pattern, value]) = rewriter.flat.made_by::<WithValues>(matrix, 0)? else { return None };
    (rewriter.flat.spec(value).kind == Kind::Scalar).then_some(())?;
    rewriter.add(node, Spmv { is_uniform: true, ..spmv }, &[pattern, x, value])
}

/// The same for a matrix that was given its one value before it was prepared.
fn one_value_is_not_prepared(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&spmv, &[matrix, x]) = rewriter.flat.node_as::<Spmv>(node)? else { return None };
    let (_, &[arranged, values]) = rewriter.flat.made_by::<WithValues>(matrix, 0)? else { return None };
    let (_, &[csr]) = rewriter.flat.made_by::<Arrange>(arranged, 0)? else { return None };
    (rewriter.flat.made_by::<ValuesOf>(values, 0)?.1 == [csr]).then_some(())?;
    let (_, &[pattern, value]) = rewriter.flat.made_by::<WithValues>(csr, 0)? else { return None };
    (rewriter.flat.spec(value).kind == Kind::Scalar).then_some(())?;
    let arranged = rewriter.add(arranged.node, Arrange, &[pattern])?[0];
    rewriter.add(node, Spmv { is_uniform: true, ..spmv }, &[arranged, x, value])
}

/// Turns each ordinary product into a formula, which the arithmetic after it can then join. It must follow the other
/// rewrites, which look for the products themselves.
pub(super) fn make_formulas(flat: &mut FlatGraph) {
    if (0..flat.nodes.len()).any(|node| flat.node_as::<Spmv>(node).is_some()) {
        apply_once(flat, product_is_a_formula);
    }
}

fn product_is_a_formula(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&spmv, operands) = rewriter.flat.node_as::<Spmv>(node)?;
    let (operands, dtype) = (operands.to_vec(), rewriter.flat.spec(operands[1]).dtype);
    spmv.suits_formulas(dtype).then_some(())?;
    let mut draft = Draft::new(Some(rewriter.add(node, Extent::Product, &operands)?[0]), None);
    let product = draft.product(Arc::new(spmv), &operands, dtype);
    let (formula, operands) = draft.finish(vec![product])?;
    rewriter.add(node, formula, &operands)
}

/// Whether these triplets come row after row.
fn is_in_rows(flat: &FlatGraph, mut triplets: Wire) -> bool {
    let keeps_rows = |node| {
        flat.node_as::<WithColumns>(node).is_some()
            || flat.node_as::<WithValues>(node).is_some()
            || flat.node_as::<Cast>(node).is_some()
            || flat.node_as::<Fit>(node).is_some()
    };
    while keeps_rows(triplets.node) {
        triplets = flat.nodes[triplets.node].operands[0];
    }
    flat.node_as::<Draw>(triplets.node).is_some()
}

fn draws_are_already_in_rows(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&Convert::Compress(kind, Reorder::SortByLine), &[triplets]) = rewriter.flat.node_as(node)? else {
        return None;
    };
    is_in_rows(rewriter.flat, triplets).then_some(())?;
    rewriter.add(node, Convert::Compress(kind, Reorder::Nothing), &[triplets])
}
