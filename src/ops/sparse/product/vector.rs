//! A sparse matrix times a vector.

use std::ops::{Add, Range};

use rayon::prelude::*;
use smallvec::SmallVec;

use super::HostRows;
use super::semiring::{Semiring, by_ring, with_fixed_ring};
use crate::data::{Array, Column, DType, Kind, Matrix, Primitive, Real, Sparse, Value};
use crate::kernels::{PagedChanges, SpmvArgs, by_type};
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::live::{HostLayers, merged_rows};
use crate::ops::sparse::prepared::Operands;
use crate::ops::support::prelude::*;
use crate::ops::support::{InGrains, Reduce, Segments, SlotSums, column_in_chunks, column_of_bits};

/// Terms that are added left to right.
const GROUP: usize = crate::abi::FOLD_WIDTH as usize;

impl Graph {
    /// The product of a matrix and `x`, which must have an element for each column. Any format but
    /// [`Csr`](crate::Csr) and [`Prepared`](crate::Prepared) is first [converted](Self::to_csr).
    ///
    /// Products of floats are taken in `f64` and added as [`Reduce::Sum`] adds, so every backend gives the same bits.
    ///
    /// In `f32` and `f64` it shares a kernel with the arithmetic after it if the matrix has short rows: it was built on
    /// the host, no row has over 32 entries, and a large one has 2.5 to 12 a row on average. Otherwise one or two kernels
    /// run ahead, which share the entries out evenly.
    pub fn spmv<T: Primitive>(
        &mut self,
        matrix: impl Source<Data: Matrix<Element = T>>,
        x: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::spmv(), (matrix, x))
    }

    /// As [`spmv`](Self::spmv), over any semiring. An empty row gives the semiring's sum of no terms.
    #[doc(alias = "mxv")]
    pub fn spmv_over<T: Primitive>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
        x: impl IntoExpr<Data = Array<T>>,
        semiring: Semiring,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::spmv_over(semiring), (matrix, x))
    }
}

declare_ops! {
    spmv(), arity 2 => Decomposition::of(Semiring::PlusTimes, spmv_over);
    spmv_over(semiring: Semiring), arity 2 => Decomposition::of(semiring, spmv_over);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spmv {
    pub semiring: Semiring,
    /// Whether a third operand is the value of every entry, and the matrix's own are not read.
    pub is_uniform: bool,
}

impl Spmv {
    /// Whether a formula can compute its elements, for a vector of this type.
    pub fn suits_formulas(self, dtype: DType) -> bool {
        self.semiring == Semiring::PlusTimes && matches!(dtype, DType::F32 | DType::F64)
    }

    fn value_port(self) -> usize {
        if self.is_uniform { 2 } else { 0 }
    }

    /// The index of an entry's value in the operand at `value_port`.
    fn value_of(self, entry: usize) -> usize {
        if self.is_uniform { 0 } else { entry }
    }

    fn of_reals<T: Real>(self, node: &CpuNode<'_>) -> Column {
        let matrix = HostRows::of(&node.inputs[0]);
        let (values, x) = (node.column(self.value_port()).as_slice::<T>(), node.column(1).as_slice::<T>());
        let sum = |entries: Range<usize>| {
            let factors = matrix.cols[entries.clone()].iter().map(|&col| x[col as usize].widen());
            match self.is_uniform {
                true => factors.map(|factor| values[0].widen() * factor).fold(-0.0, f64::add),
                false => {
                    factors.zip(&values[entries]).map(|(factor, value)| value.widen() * factor).fold(-0.0, f64::add)
                }
            }
        };
        let rows = (0..matrix.count()).into_par_iter().in_grains(matrix.grain(1));
        let sums = rows.map(|row| match matrix.entries(row) {
            entries if entries.is_empty() => 0.0,
            entries if entries.len() <= GROUP => sum(entries),
            entries => {
                let groups = entries.clone().step_by(GROUP).map(|first| sum(first..entries.end.min(first + GROUP)));
                Reduce::Sum.fold(&SmallVec::<[f64; GROUP]>::from_iter(groups))
            }
        });
        sums.map(T::narrow).collect::<Vec<_>>().into()
    }

    /// The same for a `Csc`. Going through its columns in turn gives each row its terms in the same order.
    fn of_real_columns<T: Real>(self, node: &CpuNode<'_>) -> Column {
        let transpose = HostRows::of(&node.inputs[0]);
        let (values, x) = (node.column(self.value_port()).as_slice::<T>(), node.column(1).as_slice::<T>());
        let mut sums = SlotSums::new(node.inputs[0].spec().shape[0] as usize);
        for (col, factor) in x.iter().take(transpose.count()).map(|factor| factor.widen()).enumerate() {
            let entries = transpose.entries(col);
            let rows = transpose.cols[entries.clone()].iter().copied();
            match self.is_uniform {
                true => sums.add(rows.map(|row| (row, values[0].widen() * factor))),
                false => sums.add(rows.zip(values[entries].iter().map(|value| value.widen() * factor))),
            }
        }
        Vec::from_iter(sums.finish().map(|sum| T::narrow(sum.unwrap_or(0.0)))).into()
    }

    /// Merges a few rows of a live matrix at a time, and multiplies those while they are in the cache.
    fn of_live_rows(self, node: &CpuNode<'_>) -> Column {
        let (matrix, x) = (HostRows::of(&node.inputs[0]), &node.inputs[1]);
        column_in_chunks(x.spec().dtype, matrix.count(), matrix.grain(1), &|first, out| {
            let rows = merged_rows(&node.inputs[0], first..first + out.len() / x.spec().dtype.size());
            let product = self.run_on_cpu(&CpuNode { inputs: &[rows, x.clone()], ..*node });
            out.copy_from_slice(product.expect("the length of x has been checked")[0].values().bytes());
        })
    }

    /// Fills `out` with the result's elements from `first` on, for a ring whose sums need no order.
    fn of_rows<const CASE: usize>(self, node: &CpuNode<'_>, first: usize, out: &mut [u8]) {
        let (matrix, ring) = (HostRows::of(&node.inputs[0]), self.semiring.on(node.column(1).dtype()).fixed::<CASE>());
        let (values, x) = (node.column(self.value_port()).bytes(), node.column(1).bytes());
        for (out, row) in out.chunks_exact_mut(ring.width()).zip(first..) {
            let mut sum = ring.zero();
            for entry in matrix.entries(row) {
                let factor = ring.load(x, matrix.cols[entry] as usize);
                sum = ring.plus(sum, ring.times(ring.load(values, self.value_of(entry)), factor));
            }
            ring.store(out, 0, sum);
        }
    }

    /// The same for the whole of a `Csc`.
    fn of_columns<const CASE: usize>(self, node: &CpuNode<'_>) -> Column {
        let (transpose, dtype) = (HostRows::of(&node.inputs[0]), node.column(1).dtype());
        let (values, x) = (node.column(self.value_port()).bytes(), node.column(1).bytes());
        let ring = self.semiring.on(dtype).fixed::<CASE>();
        let mut sums = vec![ring.zero(); node.inputs[0].spec().shape[0] as usize];
        for col in 0..transpose.count() {
            for entry in transpose.entries(col) {
                let sum = &mut sums[transpose.cols[entry] as usize];
                *sum = ring.plus(*sum, ring.times(ring.load(values, self.value_of(entry)), ring.load(x, col)));
            }
        }
        sums.iter_mut().for_each(|sum| *sum = ring.finished(*sum));
        column_of_bits(dtype, &sums)
    }
}

impl Operation for Spmv {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Indexed
    }

    fn takes_prepared(&self) -> bool {
        true
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some("rc,c->r")
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (matrix, values) = (inputs[0], inputs[self.value_port()]);
        values.expect_primitive_values()?;
        inputs[1].expect(Kind::Array, values.dtype)?;
        Ok(smallvec![Spec::array(values.dtype, matrix.shape[0] as usize)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, x) = (&node.inputs[0], &node.inputs[1]);
        let (ring, (rows, cols)) = (self.semiring.on(x.spec.dtype), matrix.spec.shape.matrix());
        node.require_length(x, cols as usize);

        let y = node.allocate(Length::Known(rows as usize)).values();
        let (values, uniform) =
            ((!self.is_uniform).then(|| matrix.values()), node.inputs.get(2).map(|value| value.scalar()));
        let (cols, x, uniform, semiring) = (matrix.parts[1], x.values(), uniform.unwrap_or_default(), ring.into());
        let segments = match matrix.spec.kind {
            Kind::Prepared => node.multiply_slices(matrix, Operands { values, uniform, x, y }),
            _ => Some(Segments::of_rows(matrix)),
        };
        let Some(segments) = segments else { return };
        let paged = PagedChanges::of(matrix);
        let arguments = |rows| SpmvArgs { rows, cols, values, x, y, uniform, semiring, paged };
        let (staged, tiles) = match ring.plain_type() {
            _ if matrix.is_live() => (DType::F64, by_ring!(spmv_live, ring, [F32, F64])),
            Some(dtype) if self.is_uniform => (dtype, by_type!(spmv_uniform, dtype, [F32, F64])),
            _ => (DType::F64, by_ring!(spmv, ring, [F32, F64])),
        };
        segments.fold(node, staged, [tiles, by_ring!(spmv_long_rows, ring, [F32, F64])], arguments);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.require_length(1, node.inputs[0].spec().shape[1] as usize)?;
        if node.inputs[0].is_sliced() {
            let inputs = Vec::from_iter(node.inputs.iter().map(Value::unprepared));
            return self.run_on_cpu(&CpuNode { inputs: &inputs, ..*node });
        }
        if HostLayers::of(&node.inputs[0]).is_live() {
            return node.results([self.of_live_rows(node)]);
        }
        let (matrix, dtype) = (HostRows::of(&node.inputs[0]), node.column(1).dtype());
        let (ring, by_columns) = (self.semiring.on(dtype), node.inputs[0].spec().kind == Kind::Csc);
        node.results([match (ring.plain_type(), by_columns) {
            (Some(DType::F32), false) => self.of_reals::<f32>(node),
            (Some(_), false) => self.of_reals::<f64>(node),
            (Some(DType::F32), true) => self.of_real_columns::<f32>(node),
            (Some(_), true) => self.of_real_columns::<f64>(node),
            (None, true) => with_fixed_ring!(ring, Self::of_columns)(*self, node),
            (None, false) => {
                let multiply = with_fixed_ring!(ring, Self::of_rows);
                column_in_chunks(dtype, matrix.count(), matrix.grain(1), &|first, out| {
                    multiply(*self, node, first, out)
                })
            }
        }])
    }

    fn takes_csc_on_cpu(&self, port: usize) -> bool {
        port == 0
    }
}

/// The ordinary product of 16-bit floats is taken in `f64`. They are widened before a counted shape is padded, since
/// widening would read the padding of `x`, which has no memory.
fn spmv_over(semiring: Semiring, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let is_ready = steps.spec(operands[0]).kind == Kind::Prepared && semiring == Semiring::PlusTimes;
    let operands = [if is_ready { operands[0] } else { steps.as_csr(operands[0])? }, operands[1]];
    let spec = steps.spec(operands[0]);
    if semiring != Semiring::PlusTimes || !matches!(spec.dtype, DType::F16 | DType::BF16) {
        return Ok(smallvec![steps.step(Spmv { semiring, is_uniform: false }, &operands)?]);
    }
    steps.spec(operands[1]).expect(Kind::Array, spec.dtype)?;
    let [matrix, x] = operands.map(|operand| steps.tree_of(operand));
    let wide = steps.apply(Op::with_values(), (matrix.clone(), matrix.entry_values().converted(DType::F64)))?;
    let product = steps.apply(Op::spmv(), (steps.tree_of(wide), x.converted(DType::F64)))?;
    Ok(smallvec![steps.port_of_tree(steps.tree_of(product).converted(spec.dtype))?])
}
