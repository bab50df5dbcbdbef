//! Incomplete LU factors without fill.

use std::ops::Range;

use super::order::{find_positions, positions_in};
use super::{HostTriangle, order_of};
use crate::abi;
use crate::data::{Analysis, Column, Csr, DType, Kind, Lower, Real, Sparse, Triangle};
use crate::error::Fault;
use crate::kernels::{self, DeviceTriangle, FactorArgs, PivotsArgs, by_type};
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::support::check_each;
use crate::ops::support::prelude::*;

/// What [`incomplete_lu`](Graph::incomplete_lu) does about a pivot that comes to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ZeroPivots {
    /// The run fails with [`ZeroPivot`](Fault::ZeroPivot), which names the first such row.
    Fail,
    /// It divides by the zero, so that you can test the factors' diagonal, and try again with a shift.
    Keep,
}

impl Graph {
    /// ILU(0): the L and U that have the pattern of a square matrix, and whose product equals it at every stored position.
    /// They come as one matrix, with U on and above the diagonal, and L below it, without its ones. Any format but [`Csr`]
    /// is first [converted](Self::to_csr).
    ///
    /// A row with no entry on the diagonal fails the run, and so does an analysis that does not fit the pattern. Products
    /// are subtracted from an entry in `f64`, from left to right along its row, and it is then rounded once.
    #[doc(alias("ilu", "ilu0", "csrilu02"))]
    pub fn incomplete_lu<T: Real>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
        analysis: impl Source<Data = Analysis<Lower>>,
        zero_pivots: ZeroPivots,
    ) -> Result<Node<Csr<T>>> {
        self.apply(Op::incomplete_lu(zero_pivots), (matrix, analysis))
    }
}

declare_ops! {
    incomplete_lu(zero_pivots: ZeroPivots), arity 2 => IncompleteLu(zero_pivots);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct IncompleteLu(ZeroPivots);

/// The pairs of entries, one from each of two sorted ranges, that have the same column. It searches the longer range.
fn matches(cols: &[u32], a: Range<usize>, b: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    let is_shorter = a.len() < b.len();
    let (few, many) = if is_shorter { (a, b) } else { (b, a) };
    few.filter_map(move |entry| {
        let found = many.start + cols[many.clone()].binary_search(&cols[entry]).ok()?;
        Some(if is_shorter { (entry, found) } else { (found, entry) })
    })
}

/// All that later rows look up of a finished one, side by side.
struct Finished<T> {
    position: u32,
    pivot: T,
    after_pivot: Range<u32>,
}

impl IncompleteLu {
    /// One thread gains nothing from the order, so it is only checked.
    fn on_cpu<T: Real>(self, node: &CpuNode<'_>) -> Result<Column, Cause> {
        let triangle = HostTriangle::new(&node.inputs[0], Triangle::Lower);
        let positions = positions_in(node.column(1).as_slice())?;
        check_each(positions.len(), |row| triangle.diagonal(row).is_none().then_some(Fault::MissingPivot))?;

        let (mut factors, mut remainders) = (node.column(0).as_slice::<T>().to_vec(), Vec::new());
        let mut finished = Vec::<Finished<T>>::with_capacity(positions.len());
        for (row, position) in positions.into_iter().enumerate() {
            let Range { start, end } = triangle.entries(row);
            remainders.clear();
            remainders.extend(factors[start..end].iter().map(|value| value.widen()));
            let mut next = start;
            while let Some(earlier) = finished.get(triangle.cols[next] as usize) {
                if earlier.position > position {
                    return Err(Fault::PrematureRow.at(row));
                }
                let multiplier = T::narrow(remainders[next - start] / earlier.pivot.widen());
                (factors[next], next) = (multiplier, next + 1);
                let upper = earlier.after_pivot.start as usize..earlier.after_pivot.end as usize;
                for (own, above) in matches(triangle.cols, next..end, upper) {
                    remainders[own - start] -= multiplier.widen() * factors[above].widen();
                }
            }
            (next..end).for_each(|entry| factors[entry] = T::narrow(remainders[entry - start]));
            if self.0 == ZeroPivots::Fail && factors[next].widen() == 0.0 {
                return Err(Fault::ZeroPivot.at(row));
            }
            finished.push(Finished { position, pivot: factors[next], after_pivot: next as u32 + 1..end as u32 });
        }
        Ok(factors.into())
    }
}

impl Operation for IncompleteLu {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        order_of(&inputs[0])?;
        inputs[0].expect_real_values()?;
        inputs[1].expect_indices()?;
        Ok(smallvec![inputs[0]])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Convert::before(*self, &inputs[..1], Kind::Csr)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        const WORD: usize = size_of::<u32>();
        let (matrix, order) = (&node.inputs[0], &node.inputs[1]);
        let (triangle, Spec { dtype, capacity, .. }) = (DeviceTriangle::of(matrix, Triangle::Lower), matrix.spec);
        let rows = triangle.rows as usize;
        node.require_length(order, rows);

        let [positions, pivots] = [(); 2].map(|()| node.scratch(rows * WORD));
        node.fill_words(positions, rows, u32::MAX);
        find_positions(node, order.values(), positions, triangle.rows);
        node.launch(kernels::LOCATE_PIVOTS, node.map_grid(rows), PivotsArgs { triangle, pivots });

        let factors = node.allocate_values(matrix).values();
        node.fill_words(factors, capacity * dtype.size() / WORD, u32::MAX);
        let args = FactorArgs {
            triangle,
            values: matrix.values(),
            order: order.values(),
            positions,
            pivots,
            remainders: node.scratch(capacity * size_of::<f64>()),
            factors,
            ticket: node.counters(1),
            fails_on_zero: self.0 == ZeroPivots::Fail,
        };
        let blocks = rows.div_ceil((abi::SUBSTITUTION_THREADS / abi::FACTOR_TEAM) as usize);
        let grid = node.resident_grid(blocks, abi::FACTOR_BLOCKS_PER_SM, abi::SUBSTITUTION_THREADS);
        node.launch(by_type!(incomplete_lu, dtype, [F32, F64]), grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = node.inputs[0].spec();
        node.require_length(1, matrix.shape[0] as usize)?;
        node.with_values(if matrix.dtype == DType::F32 { self.on_cpu::<f32>(node) } else { self.on_cpu::<f64>(node) }?)
    }
}
