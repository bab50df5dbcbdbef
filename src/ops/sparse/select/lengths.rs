//! The number of entries in each of some rows.

use super::measure::{find_spans, span_bytes};
use crate::data::DType;
use crate::error::Rule;
use crate::kernels::{self, Chosen, RowLengthsAtArgs};
use crate::ops::support::check_below;
use crate::ops::support::prelude::*;

/// Its operands are a `Csr`, the rows, and an array as long as the matrix truly has rows.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::sparse) struct RowLengthsAt;

impl Operation for RowLengthsAt {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_csr()?;
        inputs[1].expect_indices()?;
        Ok(smallvec![Spec::array(DType::U32, inputs[1].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (rows, limit) = (&node.inputs[1], node.inputs[2].len);
        let lengths = node.allocate(rows.len).values();
        let spans = node.inputs[0].is_live().then(|| {
            let spans = node.scratch(span_bytes(rows));
            find_spans(node, spans);
            spans
        });
        let args =
            RowLengthsAtArgs { chosen: Chosen { spans, ..Chosen::of(node.inputs) }, len: rows.len, limit, lengths };
        node.launch(kernels::ROW_LENGTHS_AT, node.map_grid(rows.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        check_below(Rule::Row, node.column(1).as_slice::<u32>(), node.inputs[2].len())?;
        node.results([Vec::from_iter(node.chosen_lines().map(|row| row.end - row.start)).into()])
    }
}
