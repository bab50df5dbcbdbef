//! Rewrites of the ops on a matrix's rows and columns.

use crate::ops::{Convert, Factors, Reduce, ReduceRows, ScaleLines, SumsByIndex};
use crate::plan::flat::Wire;
use crate::plan::rewrite::{Fusion, Rewriter};

pub(super) const FUSIONS: &[Fusion] = &[scales_share_a_pass, sums_need_no_transpose];

fn scales_share_a_pass(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (&ScaleLines { axis, earlier: None }, &[halfway, factors]) = rewriter.flat.node_as(node)? else { return None };
    let (&ScaleLines { axis: first, earlier: None }, &[matrix, first_factors]) = rewriter.flat.made_by(halfway, 0)?
    else {
        return None;
    };
    rewriter.has_one_reader(halfway).then_some(())?;
    let checked = rewriter.add(halfway.node, Factors(first), &[matrix, first_factors])?[0];
    let scaled = rewriter.add(node, ScaleLines { axis, earlier: Some(first) }, &[matrix, factors, checked])?;
    rewriter.flat.nodes[scaled[0].node].shown_operands = Some(vec![halfway, factors]);
    Some(scaled)
}

fn sums_need_no_transpose(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let (ReduceRows(Reduce::Sum), &[converted]) = rewriter.flat.node_as(node)? else { return None };
    let (convert, &[matrix]) = rewriter.flat.made_by::<Convert>(converted, 0)? else { return None };
    let from = rewriter.flat.spec(matrix);
    (from.is_compressed() && convert.flips(from.kind) && rewriter.has_one_reader(converted)).then_some(())?;
    rewriter.add(node, SumsByIndex, &[matrix])
}
