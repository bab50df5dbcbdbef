//! From a sparse matrix to a dense one, and back.

use super::coalesce::Coalesce;
use super::offsets::expand_on_cpu;
use crate::data::{Bound, Column, Coo, Dense, Kind, Number, Sparse, with_bits};
use crate::graph::{Agree, Uncounted};
use crate::kernels::{self, CollectArgs, Compaction, CountCellsArgs, MarkNonzeroArgs, Move, ScatterArgs};
use crate::ops::array::MarkNonzero;
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{Threshold, join_pieces, pick};

impl Graph {
    /// The matrix with a zero wherever it has no entry. [`Triplets`](crate::Triplets) are first
    /// [coalesced](Self::coalesce) by sum.
    pub fn to_dense<M: Sparse>(&mut self, matrix: impl Source<Data = M>) -> Result<Node<Dense<M::Element>>> {
        self.apply(Op::to_dense(), matrix)
    }

    /// The elements of a two-dimensional array that are not zero, NaN among them.
    ///
    /// A run may decide how many rows the array has, so the result's number of rows is counted: see
    /// [`with_shape`](Self::with_shape).
    pub fn to_sparse<T: Number>(&mut self, dense: impl IntoExpr<Data = Dense<T>>) -> Result<Node<Coo<T>>> {
        self.apply(Op::to_sparse(), dense)
    }
}

declare_ops! {
    to_dense(), arity 1 => ToDense;
    to_sparse(), arity 1 => Decomposition::new(to_sparse);
}

/// Which parts of an expanded matrix of this kind hold its rows and its columns.
fn coordinate_parts(kind: Kind) -> [usize; 2] {
    if kind == Kind::Csc { [1, 0] } else { [0, 1] }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ToDense;

impl Operation for ToDense {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some("rC->r")
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        Ok(smallvec![Spec::dense(inputs[0].dtype, &inputs[0].shape)?])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Coalesce::before(*self, inputs)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, spec) = (&node.inputs[0], node.output_specs[0]);
        let dense = node.allocate(Length::Known(spec.capacity));
        // Zero is all clear bits in every type.
        node.fill_words(dense.values(), (spec.elements() * spec.dtype.size()).div_ceil(size_of::<u32>()), 0);

        let expanded = node.expand(matrix);
        let [rows, cols] = coordinate_parts(matrix.spec.kind).map(|part| expanded.parts[part]);
        let (grid, values) = (node.map_grid(matrix.spec.capacity), Move::values(matrix, &dense));
        let args = ScatterArgs { rows, cols, len: matrix.len, values, col_count: spec.shape[0] };
        node.launch(kernels::SCATTER_ENTRIES, grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (expanded, spec) = (expand_on_cpu(&node.inputs[0]), node.output_specs[0]);
        let [rows, cols] =
            coordinate_parts(node.input_specs[0].kind).map(|part| expanded.columns()[part].as_slice::<u32>());
        node.results([with_bits!(spec.dtype, B => {
            let mut cells = bytemuck::zeroed_vec::<B>(spec.elements());
            for ((row, col), &value) in rows.iter().zip(cols).zip(expanded.values().bits()) {
                cells[(row * spec.shape[0] + col) as usize] = value;
            }
            Column::from_bits(spec.dtype, cells)
        })])
    }
}

fn to_sparse(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let value = steps.step(ToSparse, operands)?;
    let rows = steps.step(Agree(1), operands)?;
    Ok(smallvec![steps.recount(Uncounted { value, counts: [Some(rows), None] })?])
}

/// Its result is padded to as many rows as the array has capacity for.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ToSparse;

impl Operation for ToSparse {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let dense = inputs[0];
        dense.expect(Kind::Dense, dense.dtype)?;
        dense.expect_number_values()?;
        let [rows, cols] = *dense.dimensions() else {
            return Err(Cause::Invalid(format!("a matrix has two dimensions, and {} has not", dense.dimensions())));
        };
        Ok(smallvec![Spec::new(Kind::Coo, dense.dtype, Bound::new((rows, cols), dense.elements()))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (dense, cells) = (&node.inputs[0], node.output_specs[0].capacity);
        let col_count = dense.spec.shape[0];
        let all = match dense.len {
            Length::Known(rows) => Length::Known(rows * col_count as usize),
            rows => {
                let all = node.counted_length();
                let args = CountCellsArgs { rows, cells: all.counted_word(), col_count };
                node.launch(kernels::COUNT_CELLS, Grid::new(1, 32), args);
                all
            }
        };
        let flags = node.scratch(cells);
        let dtype = dense.spec.dtype as u32;
        let args = MarkNonzeroArgs { values: dense.values(), len: all, flags, threshold: 0.0, dtype };
        node.launch(kernels::MARK_NONZERO, node.map_grid(cells), args);

        let len = node.counted_length();
        let matrix = node.allocate(len);
        let (mut compaction, grid) = Compaction::counting(node, all, cells, len);
        compaction.arrays[0] = Move::values(dense, &matrix);
        let (rows, cols) = (matrix.parts[0], matrix.parts[1]);
        node.launch(kernels::COLLECT_ENTRIES, grid, CollectArgs { compaction, flags, rows, cols, col_count });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (dense, cols) = (&node.inputs[0], node.output_specs[0].shape[1]);
        let flags = MarkNonzero { threshold: Threshold::new(0.0) }.flags_on_cpu(dense.values());
        let flags = flags.bytes();
        node.results(join_pieces(flags.len(), flags.len(), &|range| {
            let cells: Vec<_> = range.filter(|&cell| flags[cell] != 0).map(|cell| cell as u32).collect();
            let (rows, cols): (Vec<_>, Vec<_>) = cells.iter().map(|cell| (cell / cols, cell % cols)).unzip();
            Ok(smallvec![rows.into(), cols.into(), pick(dense.values(), &cells)])
        })?)
    }
}
