//! A sparse matrix times a dense one.

use std::ops::Range;

use super::HostRows;
use super::semiring::{Ring, Semiring, by_ring, with_fixed_ring};
use crate::abi;
use crate::data::{Dense, Float, Kind, Primitive, Sparse, Value};
use crate::kernels::{Rows, SpmmArgs, by_type};
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::formats::convert::{Convert, Reorder};
use crate::ops::support::prelude::*;
use crate::ops::support::{column_in_chunks, vectorised};

const GROUP: usize = abi::SPMM_GROUP as usize;
const STRETCH: usize = abi::SPMM_STRETCH as usize;

impl Graph {
    /// The product of a matrix and `x`, which must have a row for each of its columns. An empty row gives the semiring's
    /// sum of no terms. [`Semiring::MaxTimes`] pools by maximum.
    ///
    /// A row's terms are added left to right in groups of 32, then each 256 of those sums, and then all of these. Each
    /// entry of [`Triplets`](crate::Triplets) is a term of its own, so a neighbour that was drawn twice counts twice.
    #[doc(alias("aggregate", "sparse_mm"))]
    pub fn spmm<T: Primitive>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
        x: impl IntoExpr<Data = Dense<T>>,
        semiring: Semiring,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::spmm(semiring), (matrix, x))
    }

    /// The ordinary [`spmm`](Self::spmm), with each row's sums divided by its number of entries before they are rounded.
    /// An empty row gives zeros.
    pub fn spmm_mean<T: Float>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
        x: impl IntoExpr<Data = Dense<T>>,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::spmm_mean(), (matrix, x))
    }
}

declare_ops! {
    spmm(semiring: Semiring), arity 2 => Spmm { semiring, is_mean: false }.into_decomposition();
    spmm_mean(), arity 2 => Spmm { semiring: Semiring::PlusTimes, is_mean: true }.into_decomposition();
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spmm {
    semiring: Semiring,
    is_mean: bool,
}

impl Spmm {
    fn into_decomposition(self) -> Decomposition {
        Decomposition::of(self, Self::add_steps).with_dimensions("rc,c->r")
    }

    fn add_steps(self, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
        let rows = match steps.spec(operands[0]).kind {
            Kind::Triplets => steps.step(Convert::Compress(Kind::Csr, Reorder::SortByLine), &operands[..1])?,
            _ => steps.as_csr(operands[0])?,
        };
        Ok(smallvec![steps.step(self, &[rows, operands[1]])?])
    }
}

impl Operation for Spmm {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (matrix, x) = (inputs[0], inputs[1]);
        matrix.expect_primitive_values()?;
        if self.is_mean && !matrix.dtype.is_float() {
            return Err(matrix.mismatch("values of f16, bf16, f32 or f64"));
        }
        x.expect(Kind::Dense, matrix.dtype)?;
        Ok(smallvec![x.with_capacity(matrix.shape[0] as usize)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, x) = (&node.inputs[0], &node.inputs[1]);
        let ((rows, cols), width, ring) =
            (matrix.spec.shape.matrix(), x.spec.row_len(), self.semiring.on(x.spec.dtype));
        node.require_length(x, cols as usize);
        let y = node.allocate(Length::Known(rows as usize)).values();
        if width == 0 {
            return;
        }

        let lanes = if width > 32 { width.div_ceil(64) * 32 } else { width.div_ceil(2) };
        let [short_rows, long_rows] = match ring.plain_type() {
            Some(dtype) if width > 32 && width.is_multiple_of(2) => [
                by_type!(wide_spmm, dtype, [F16, BF16, F32, F64]),
                by_type!(wide_spmm_long_rows, dtype, [F16, BF16, F32, F64]),
            ],
            _ => [by_ring!(spmm, ring, [F16, BF16, F32, F64]), by_ring!(spmm_long_rows, ring, [F16, BF16, F32, F64])],
        };
        let (threads, resident) =
            (rows as usize * lanes, node.target.multiprocessors * abi::SPMM_BLOCKS_PER_SM as usize);
        let (blocks, slices) = (threads.div_ceil(abi::SPMM_THREADS as usize), lanes.div_ceil(32));
        // This bounds the long rows' stretches too.
        let most_long = matrix.spec.capacity / (abi::SPMM_SHORT_ROW as usize + 1);
        let args = SpmmArgs {
            a: Rows::of(matrix),
            x: x.values(),
            y,
            ticket: node.counters(1),
            long_rows: node.scratch(most_long * abi::SPMM_LONG_ROW_BYTES as usize),
            long_counts: node.counters(2),
            stretch_sums: node.scratch(most_long * lanes * size_of::<[u64; 2]>()),
            arrivals: node.scratch(most_long * slices * size_of::<u32>()),
            rows,
            width: width as u32,
            batch: (blocks / (8 * resident)).clamp(1, 8) as u32,
            semiring: ring.into(),
            is_mean: self.is_mean,
        };
        node.launch(short_rows, Grid::new(blocks.min(resident), abi::SPMM_THREADS), args);
        if most_long > 0 {
            let grid = node.resident_grid(most_long * slices, 1, abi::SPMM_LONG_THREADS);
            let args = SpmmArgs { ticket: node.counters(1), ..args };
            node.launch(long_rows, grid, args);
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.require_length(1, node.inputs[0].spec().shape[1] as usize)?;
        let (matrix, spec) = (HostRows::of(&node.inputs[0]), node.output_specs[0]);
        let (ring, width) = (self.semiring.on(spec.dtype), spec.row_len());
        let multiply = with_fixed_ring!(ring, Self::multiply_rows);
        let y = column_in_chunks(spec.dtype, spec.elements(), matrix.grain(width) * width, &|first, out| {
            multiply(*self, node, first / width, out);
        });
        Ok(smallvec![Value::from_columns(spec, [y])])
    }
}

impl Spmm {
    /// Fills `out` with the result's rows from `first_row` on.
    fn multiply_rows<const CASE: usize>(self, node: &CpuNode<'_>, first_row: usize, out: &mut [u8]) {
        let (matrix, spec) = (HostRows::of(&node.inputs[0]), node.output_specs[0]);
        let operands = HostOperands { cols: matrix.cols, values: node.column(0).bytes(), x: node.column(1).bytes() };
        let width = spec.row_len();
        vectorised(
            #[inline(always)]
            || {
                let ring = self.semiring.on(spec.dtype).fixed::<CASE>();
                let [mut sums, mut stretch, mut group] = [(); 3].map(|()| vec![0; width]);
                for (out, row) in out.chunks_exact_mut(width * ring.width()).zip(first_row..) {
                    let entries = matrix.entries(row);
                    let stretch_at = |start: usize| start..entries.end.min(start + STRETCH);
                    // Most rows are one stretch, whose sums are then the row's.
                    sum_stretch(ring, operands, stretch_at(entries.start), &mut sums, &mut group);
                    for start in entries.clone().step_by(STRETCH).skip(1) {
                        sum_stretch(ring, operands, stretch_at(start), &mut stretch, &mut group);
                        add(ring, &mut sums, &stretch);
                    }
                    if self.is_mean {
                        let count = entries.len().max(1) as f64;
                        sums.iter_mut().for_each(|sum| *sum = (f64::from_bits(*sum) / count).to_bits());
                    }
                    for (element, &sum) in out.chunks_exact_mut(ring.width()).zip(&sums) {
                        ring.store(element, 0, sum);
                    }
                }
            },
        );
    }
}

#[derive(Clone, Copy)]
struct HostOperands<'a> {
    cols: &'a [u32],
    values: &'a [u8],
    x: &'a [u8],
}

/// Sets `sums` to the sums of these entries' terms. `group` is scratch space of the same width.
#[inline(always)]
fn sum_stretch(ring: Ring, operands: HostOperands<'_>, entries: Range<usize>, sums: &mut [u64], group: &mut [u64]) {
    let (HostOperands { cols, values, x }, width) = (operands, sums.len());
    sums.fill(ring.zero());
    for first in entries.clone().step_by(GROUP) {
        group.fill(ring.zero());
        for (entry, &col) in (first..).zip(&cols[first..entries.end.min(first + GROUP)]) {
            let (factor, x) = (ring.load(values, entry), ring.slice(x, col as usize * width, width));
            for (sum, element) in group.iter_mut().zip(x.chunks_exact(ring.width())) {
                *sum = ring.plus(*sum, ring.times(factor, ring.load(element, 0)));
            }
        }
        add(ring, sums, group);
    }
}

#[inline(always)]
fn add(ring: Ring, sums: &mut [u64], parts: &[u64]) {
    for (sum, &part) in sums.iter_mut().zip(parts) {
        *sum = ring.plus(*sum, part);
    }
}
