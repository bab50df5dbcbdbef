//! The first step of every selection: how many entries each chosen line gives.

use std::ops::Range;

use crate::abi;
use crate::data::{Column, DType, Value};
use crate::kernels::{self, Changes, Chosen, CountedLines, FindSpansArgs, Layers, LineCounts, MeasureLinesArgs};
use crate::ops::sparse::lines::offsets_within;
use crate::ops::sparse::live::HostLayers;
use crate::ops::support::check_below;
use crate::ops::support::prelude::*;

/// Its operands are a compressed matrix, the chosen lines, and an array as long as the matrix truly has lines. It gives
/// an array without elements, as long as all those lines' entries, and their offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Measure {
    /// The entries that a line gives, unless it is empty.
    pub least: u32,
    pub most: u32,
}

/// The port at which an op that follows a [`Measure`] has that many entries.
pub(super) const ENTRIES: usize = 2;

impl Measure {
    pub const WHOLE: Self = Self { least: 0, most: u32::MAX };

    /// Returns the first operands of an op that follows it: the matrix, the lines, and its own two results.
    pub fn add(self, steps: &mut Graph, matrix: Port, lines: Port, count: Port) -> Result<[Port; 4]> {
        let entries = steps.step(self, &[matrix, lines, count])?;
        Ok([matrix, lines, entries, entries.sibling(1)])
    }
}

impl Chosen {
    pub(super) fn of(operands: &[DeviceValue]) -> Self {
        let matrix = &operands[0];
        let spans = operands.get(3).filter(|_| matrix.is_live()).map(|offsets| offsets.parts[0]);
        let (lines, changes) = (operands[1].values(), Changes::of(matrix));
        Self { offsets: matrix.parts[0], indices: matrix.parts[1], lines, changes, spans }
    }
}

impl CountedLines {
    pub(super) fn of(operands: &[DeviceValue]) -> Self {
        Self { lines: operands[1].len, entries: operands[ENTRIES].len, offsets: operands[3].values() }
    }
}

impl CpuNode<'_> {
    /// Where each chosen line's entries are in the matrix.
    pub(super) fn chosen_lines(&self) -> impl Iterator<Item = Range<u32>> {
        let matrix = HostLayers::of(&self.inputs[0]);
        self.column(1).as_slice::<u32>().iter().map(move |&line| matrix.line(line))
    }
}

pub(super) fn span_bytes(rows: &DeviceValue) -> usize {
    (rows.spec.capacity * abi::ROW_SPAN_BYTES as usize).next_multiple_of(abi::ALIGNMENT as usize)
}

/// Finds each chosen row of a live matrix in its delta.
pub(super) fn find_spans(node: &mut Lowering<'_>, spans: Pointer) {
    let (matrix, rows) = (&node.inputs[0], &node.inputs[1]);
    let args = FindSpansArgs { matrix: Layers::of(matrix), rows: rows.values(), len: rows.len, spans };
    node.launch(kernels::FIND_ROW_SPANS, node.index_grid(rows.spec.capacity * abi::THREADS_A_SPAN as usize), args);
}

/// Returns the memory for the offsets, and the spans of the rows, which go to later ops as the first part of that same
/// result.
fn offsets_with_spans(node: &mut Lowering<'_>) -> (Pointer, Option<Pointer>) {
    let span_bytes = span_bytes(&node.inputs[1]);
    let spans = node.result_part(span_bytes + node.output_specs[1].packed_bytes());
    let offsets = node.alias([spans, spans.plus(span_bytes)], Length::Known(0)).values();
    find_spans(node, spans);
    (offsets, Some(spans))
}

impl Operation for Measure {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn sizing(&self, inputs: &[Spec]) -> Sizing {
        const USUAL_LENGTH: u32 = 32;
        Sizing::Reserved((inputs[1].capacity * USUAL_LENGTH.clamp(self.least, self.most) as usize).max(4096))
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (matrix, lines) = (inputs[0], inputs[1]);
        lines.expect_indices()?;
        let longest = matrix.capacity.min(matrix.lines().1 as usize).clamp(self.least as usize, self.most as usize);
        Ok(smallvec![Spec::array(DType::U32, lines.capacity * longest), Spec::array(DType::U32, lines.capacity + 1)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (lines, total) = (&node.inputs[1], node.counted_length());
        node.without_elements(total);
        let (offsets, spans) = match node.inputs[0].is_live() {
            true => offsets_with_spans(node),
            false => (node.allocate(Length::Known(0)).values(), None),
        };
        let (counts, grid) = LineCounts::new(node, (lines.len, lines.spec.capacity), offsets, total);
        let chosen = Chosen { spans, ..Chosen::of(node.inputs) };
        let (limit, Self { least, most }) = (node.inputs[2].len, *self);
        let rule = node.inputs[0].spec.line_rules().0 as u32;
        node.launch(kernels::MEASURE_CHOSEN_LINES, grid, MeasureLinesArgs { counts, chosen, limit, rule, least, most });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (lines, limit) = (node.column(1).as_slice::<u32>(), node.inputs[2].len());
        check_below(node.input_specs[0].line_rules().0, lines, limit)?;
        let given =
            |line: Range<u32>| if line.is_empty() { 0 } else { (line.len() as u32).clamp(self.least, self.most) };
        let offsets = offsets_within(&Vec::from_iter(node.chosen_lines().map(given)), node.output_specs[0].capacity)?;
        let entries = Value::without_elements(node.output_specs[0].with_capacity(offsets[lines.len()] as usize));
        Ok(smallvec![entries, Value::from_columns(node.output_specs[1], [Column::from(offsets)])])
    }
}
