//! Making a dense array of rows that are arrays, and changing one row.

use crate::data::{Array, Column, DType, Dense, Element, Kind, Scalar, Value};
use crate::error::Rule;
use crate::kernels::{self, Move, WriteRowsArgs};
use crate::launch::ScalarArgument;
use crate::ops::expression::IntoExpr;
use crate::ops::support::check_below;
use crate::ops::support::prelude::*;

impl Graph {
    /// A matrix that has `row` in each of its `count` rows. The host must know the length of a dense row, so one that only
    /// the run can count fails it with [`Unmatched`](crate::Fault::Unmatched).
    #[doc(alias("tile", "expand", "broadcast_to"))]
    pub fn broadcast_rows<T: Element>(
        &mut self,
        row: impl IntoExpr<Data = Array<T>>,
        count: u32,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::broadcast_rows(count), row)
    }

    /// `dense`, with the elements of `row` in the row at `index`. A loop that carries it writes just that row, if nothing
    /// else still needs the old value. An index out of range, or a row of another length, fails the run.
    #[doc(alias("set_row", "index_copy"))]
    pub fn with_row<T: Element>(
        &mut self,
        dense: impl IntoExpr<Data = Dense<T>>,
        index: impl IntoExpr<Data = Scalar<u32>>,
        row: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::with_row(), (dense, index, row))
    }
}

declare_ops! {
    broadcast_rows(count: u32), arity 1 => BroadcastRows(count);
    with_row(), arity 3 => WithRow;
}

/// Copies `row` into `count` rows of `dense`, from the row `first` on.
fn write_rows(node: &mut Lowering<'_>, row: &DeviceValue, dense: &DeviceValue, first: ScalarArgument, count: u32) {
    let (elements, row_len) = (Move::values(row, dense), dense.spec.row_len());
    let args = WriteRowsArgs { elements, row_len: row_len as u32, first, count, rows: dense.len };
    node.launch(kernels::WRITE_ROWS_OF_DENSE, node.map_grid(count as usize * row_len), args);
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct BroadcastRows(u32);

impl Operation for BroadcastRows {
    fn is_light(&self) -> bool {
        true
    }

    fn needs_exact_sizes(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_entry_values()?;
        Ok(smallvec![Spec::dense(inputs[0].dtype, &[self.0, inputs[0].capacity as u32])?])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (row, dense) = (&node.inputs[0], node.allocate(Length::Known(self.0 as usize)));
        node.require_length(row, dense.spec.row_len());
        write_rows(node, row, &dense, ScalarArgument::Bits(0), self.0);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (row, spec) = (node.column(0).bytes(), node.output_specs[0]);
        node.require_length(0, spec.row_len())?;
        let mut elements = Column::blank(spec.dtype, spec.elements(), None);
        elements.bytes_mut().chunks_mut(row.len().max(1)).for_each(|place| place.copy_from_slice(row));
        node.results([elements])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WithRow;

impl Operation for WithRow {
    fn is_light(&self) -> bool {
        true
    }

    fn may_overwrite(&self, _: usize, port: usize) -> bool {
        port == 0
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let dense = inputs[0];
        dense.expect(Kind::Dense, dense.dtype)?;
        inputs[1].expect(Kind::Scalar, DType::U32)?;
        inputs[2].expect(Kind::Array, dense.dtype)?;
        Ok(smallvec![dense])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let [dense, index, row] = [0, 1, 2].map(|port| &node.inputs[port]);
        node.require_length(row, dense.spec.row_len());
        // A row that is a view of the matrix must not be read while it is written.
        let result = node.allocate_copy(dense, &[row.values()]);
        write_rows(node, row, &result, index.scalar(), 1);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.consumed_by(self)
    }

    fn consume_on_cpu(&self, node: OwningNode<'_>) -> Result<Values, Cause> {
        let (mut elements, node) = node.take_values(0);
        let spec = *node.inputs[0].spec();
        let (index, row) = (node.column(1).as_slice::<u32>(), node.column(2).bytes());
        node.require_length(2, spec.row_len())?;
        check_below(Rule::Row, index, spec.capacity)?;
        elements.bytes_mut()[index[0] as usize * row.len()..][..row.len()].copy_from_slice(row);
        Ok(smallvec![Value::from_columns(spec, [elements])])
    }
}
