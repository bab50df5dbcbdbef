//! Selecting rows of a `Csr`, or columns of a `Csc`.

use std::ops::Range;

use super::measure::{ENTRIES, Measure};
use crate::abi;
use crate::data::{Array, Csc, Csr, DType, Element, Kind, Order, Scalar};
use crate::error::{Fault, Rule};
use crate::kernels::{self, Chosen, CopyLinesArgs, CountedLines, LineRangeArgs, Move};
use crate::ops::expression::{IntoExpr, IntoTrees};
use crate::ops::sparse::live::HostLayers;
use crate::ops::support::prelude::*;

/// Which rows or columns to take: an [`Array`] of `u32` indices, or a range such as `10..20` or `first..first_after`.
/// Either may be any [`IntoExpr`].
#[diagnostic::on_unimplemented(message = "`{Self}` is neither an array of `u32` indices nor a range `start..end`")]
#[expect(private_bounds, reason = "that seals it")]
pub trait Selection: Selects {}

pub(crate) trait Selects: IntoTrees {
    fn is_range(&self) -> bool;
}

impl<E: IntoExpr<Data = Array<u32>>> Selection for E {}
impl<E: IntoExpr<Data = Scalar<u32>>> Selection for Range<E> {}

impl<E: IntoExpr> Selects for E {
    fn is_range(&self) -> bool {
        false
    }
}

impl<E: IntoExpr> Selects for Range<E> {
    fn is_range(&self) -> bool {
        true
    }
}

impl Graph {
    /// A matrix with a row for each of these, in any order and with any repeats. One out of range fails the run.
    ///
    /// It costs what those rows hold, however large the matrix. The result's size is a reservation, and its number of
    /// rows is counted: see [`reserve`](Self::reserve) and [`with_shape`](Self::with_shape).
    #[doc(alias("index_select", "extract", "slice"))]
    pub fn select_rows<T: Element>(
        &mut self,
        matrix: impl Source<Data = Csr<T>>,
        rows: impl Selection,
    ) -> Result<Node<Csr<T>>> {
        self.apply(if rows.is_range() { Op::select_row_range() } else { Op::select_rows() }, (matrix, rows))
    }

    /// As [`select_rows`](Self::select_rows), for columns.
    pub fn select_cols<T: Element>(
        &mut self,
        matrix: impl Source<Data = Csc<T>>,
        cols: impl Selection,
    ) -> Result<Node<Csc<T>>> {
        self.apply(if cols.is_range() { Op::select_col_range() } else { Op::select_cols() }, (matrix, cols))
    }
}

declare_ops! {
    /// It takes an array of indices.
    select_rows(), arity 2 => Decomposition::of(Kind::Csr, select_lines);
    /// It takes an array of indices.
    select_cols(), arity 2 => Decomposition::of(Kind::Csc, select_lines);
}

impl Op {
    /// See [`Graph::select_rows`], with a range. Its ports are the matrix, the start and the end.
    pub fn select_row_range() -> Self {
        Self::new("select_rows", 3, Decomposition::of(Kind::Csr, select_lines))
    }

    /// See [`Graph::select_cols`], with a range. Its ports are the matrix, the start and the end.
    pub fn select_col_range() -> Self {
        Self::new("select_cols", 3, Decomposition::of(Kind::Csc, select_lines))
    }
}

fn select_lines(kind: Kind, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let (spec, axis) = (steps.spec(operands[0]), usize::from(kind == Kind::Csc));
    spec.expect(kind, spec.dtype)?;
    let mut matrix = steps.uncount(operands[0])?;
    let count = steps.count_of(matrix, axis)?;
    let lines =
        if operands.len() == 3 { steps.step(LineRange, &[operands[1], operands[2], count])? } else { operands[1] };
    let measured = Measure::WHOLE.add(steps, matrix.value, lines, count)?;
    (matrix.value, matrix.counts[axis]) = (steps.step(CopyLines, &measured)?, Some(lines));
    Ok(smallvec![steps.recount(matrix)?])
}

/// The indices from a start to an end, which must be below an array's length.
#[derive(Debug, PartialEq, Eq, Hash)]
struct LineRange;

impl Operation for LineRange {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reserved(4096)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[..2].iter().try_for_each(|end| end.expect(Kind::Scalar, DType::U32))?;
        Ok(smallvec![Spec::array(DType::U32, inputs[2].capacity).with_order(Order::Unique)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (len, [start, end]) = (node.counted_length(), [0, 1].map(|port| node.inputs[port].scalar()));
        let (indices, limit) = (node.allocate(len), node.inputs[2].len);
        let args =
            LineRangeArgs { start, end, limit, out: indices.values(), out_len: len.counted_word(), room: node.room() };
        node.launch(kernels::LINE_RANGE, node.map_grid(indices.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let [start, end] = [0, 1].map(|port| node.column(port).as_slice::<u32>()[0]);
        let in_range = node.inputs[2].len().saturating_sub(start as usize);
        if (start..end).len() > in_range {
            return Err(Fault::OutOfRange.with(in_range, Rule::End.broken_by(end, node.inputs[2].len())));
        }
        node.results([Vec::from_iter(start..end).into()])
    }
}

/// It follows a [`Measure`].
#[derive(Debug, PartialEq, Eq, Hash)]
struct CopyLines;

impl Operation for CopyLines {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::LikeOperand(ENTRIES)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (matrix, lines) = (inputs[0], inputs[1].capacity as u32);
        let shape = if matrix.kind == Kind::Csr { (lines, matrix.shape[1]) } else { (matrix.shape[0], lines) };
        Ok(smallvec![matrix.with_shape(shape).with_capacity(inputs[ENTRIES].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (selected, padded_lines) = (node.allocate(node.inputs[ENTRIES].len), node.inputs[1].spec.capacity);
        let args = CopyLinesArgs {
            counted: CountedLines::of(node.inputs),
            chosen: Chosen::of(node.inputs),
            offsets: selected.parts[0],
            indices: selected.parts[1],
            values: Move::values(&node.inputs[0], &selected),
            padded_lines,
        };
        let (kernel, blocks_per_sm) = match node.inputs[0].is_live() {
            true => (kernels::COPY_LIVE_ROWS, abi::COPY_LIVE_BLOCKS_PER_SM),
            false => (kernels::COPY_LINES, abi::LINES_BLOCKS_PER_SM),
        };
        node.launch(kernel, node.entries_grid(selected.spec.capacity.max(padded_lines), blocks_per_sm), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (lines, mut offsets) = (Vec::from_iter(node.chosen_lines()), node.column(3).as_slice::<u32>().to_vec());
        let len = lines.iter().map(ExactSizeIterator::len).sum::<usize>();
        offsets.resize(node.input_specs[1].capacity + 1, len as u32);
        let mut sources = Vec::with_capacity(len);
        lines.into_iter().for_each(|line| sources.extend(line));
        let entries = HostLayers::of(&node.inputs[0]).pick(&sources);
        node.results([offsets.into()].into_iter().chain(entries))
    }
}
