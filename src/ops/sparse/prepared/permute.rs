//! Moving a prepared matrix's entries between the order of a `Csr` and that of its layout.

use super::{cols_of, offsets_of};
use crate::abi;
use crate::data::Kind;
use crate::kernels::{Layout, PermuteArgs, Room, by_width};
use crate::ops::support::prelude::*;

/// What moves into the layout's order, or out of it.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    ValuesIn,
    ValuesOut,
    /// With each column's code, if the matrix may be sliced.
    ColumnsIn {
        codes: Option<Pointer>,
    },
    ColumnsOut,
}

impl Lowering<'_> {
    /// Moves an array with an element for each of a prepared matrix's entries. For a plain layout that is a copy.
    pub(in crate::ops::sparse) fn permute(
        &mut self,
        prepared: &DeviceValue,
        from: &DeviceValue,
        to: Pointer,
        direction: Direction,
    ) {
        let (undoes, are_columns, codes) = match direction {
            Direction::ValuesIn => (false, false, None),
            Direction::ValuesOut => (true, false, None),
            Direction::ColumnsIn { codes } => (false, true, codes),
            Direction::ColumnsOut => (true, true, None),
        };
        let blocks = prepared.spec.capacity.div_ceil((abi::PERMUTE_THREADS * abi::FOLD_WIDTH) as usize);
        let grid = self.resident_grid(blocks, abi::PERMUTE_BLOCKS_PER_SM, abi::PERMUTE_THREADS);
        let args = PermuteArgs { layout: Layout::of(prepared), from: from.values(), to, undoes, are_columns, codes };
        self.launch(by_width!(permute, from.spec.dtype.size()), grid, args);
    }
}

/// A prepared matrix's values, in the order of a `Csr`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PlainValues;

impl Operation for PlainValues {
    fn takes_prepared(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_real_values()?;
        Ok(smallvec![Spec::array(inputs[0].dtype, inputs[0].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let prepared = &node.inputs[0];
        let values = node.allocate(prepared.len).values();
        node.permute(prepared, prepared, values, Direction::ValuesOut);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([node.inputs[0].unprepared().values().clone()])
    }
}

/// The `Csr` that a prepared matrix was made from.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Unprepare;

impl Operation for Unprepare {
    fn takes_prepared(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_real_values()?;
        Ok(smallvec![inputs[0].with_kind(Kind::Csr)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let prepared = &node.inputs[0];
        let matrix = node.allocate(prepared.len);
        node.copy(&offsets_of(prepared), &offsets_of(&matrix), Room::default());
        node.permute(prepared, &cols_of(prepared), matrix.parts[1], Direction::ColumnsOut);
        node.permute(prepared, prepared, matrix.values(), Direction::ValuesOut);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![node.inputs[0].unprepared()])
    }
}
