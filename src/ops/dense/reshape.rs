//! Viewing the same elements in another shape, without a copy.

use crate::data::{Array, DType, Dense, Kind};
use crate::error::Fault;
use crate::kernels::{self, Count, CountRowsArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::Full;
use crate::ops::support::prelude::*;

impl Graph {
    /// The elements of an [`Array`] or a [`Dense`] as rows of this shape, as many as they fill: `&[3]` gives an n × 3
    /// matrix. Nothing is copied. Elements that are left over fail the run.
    #[doc(alias("unflatten", "view"))]
    pub fn reshape<D: Full>(
        &mut self,
        elements: impl IntoExpr<Data = D>,
        row: &[u32],
    ) -> Result<Node<Dense<D::Element>>> {
        self.apply(Op::reshape(row), elements)
    }

    /// The elements of a [`Dense`], row after row. Nothing is copied.
    #[doc(alias = "ravel")]
    pub fn flatten<D: Full>(&mut self, dense: impl IntoExpr<Data = D>) -> Result<Node<Array<D::Element>>> {
        self.apply(Op::flatten(), dense)
    }
}

declare_ops! {
    reshape(row: &[u32]), arity 1 => Reshape { kind: Kind::Dense, row: row.into() };
    flatten(), arity 1 => Reshape { kind: Kind::Array, row: Vec::new() };
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Reshape {
    kind: Kind,
    row: Vec<u32>,
}

impl Operation for Reshape {
    fn is_light(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_full()?;
        if inputs[0].dtype == DType::Key {
            return Err(inputs[0].mismatch("values other than keys"));
        }
        let row = Spec::dense(inputs[0].dtype, &[&[1], &self.row[..]].concat())?.with_kind(self.kind);
        let rows = inputs[0].elements().checked_div(row.row_len());
        let rows = rows.ok_or_else(|| Cause::Invalid("a row must have at least one element".into()))?;
        Ok(smallvec![row.with_capacity(rows)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (operand, row_len) = (&node.inputs[0], node.output_specs[0].row_len());
        let known = operand.tightest().elements();
        // The length word is always taken, so that a run's memory layout does not depend on its exact length.
        let counted = node.counted_length();
        if matches!(operand.len, Length::Known(_)) && known % row_len == 0 {
            node.alias([operand.values()], Length::Known(known / row_len));
            return;
        }
        node.alias([operand.values()], counted);
        let args =
            CountRowsArgs { elements: Count::of(operand), row_len: row_len as u32, rows: counted.counted_word() };
        node.launch(kernels::COUNT_RESHAPED_ROWS, Grid::new(1, 32), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let elements = node.column(0);
        match elements.len() % node.output_specs[0].row_len() {
            0 => node.results([elements.clone()]),
            left_over => Err(Fault::Unmatched.at(elements.len() - left_over)),
        }
    }
}
