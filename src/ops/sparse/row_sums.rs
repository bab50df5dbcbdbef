//! The sum of each row of a matrix.

use bytemuck::Zeroable;

use super::formats::convert::Convert;
use crate::data::{Arithmetic, Array, Kind, Number, Sparse, with_number};
use crate::kernels::Keys;
use crate::ops::array::{Sort, reduce_on_cpu};
use crate::ops::support::prelude::*;
use crate::ops::support::{Reduce, Segments, SlotSums};

impl Graph {
    /// Each row's values, summed as [`Reduce::Sum`] does. A row with no entry gives zero.
    pub fn row_sums<T: Number>(&mut self, matrix: impl Source<Data: Sparse<Element = T>>) -> Result<Node<Array<T>>> {
        self.apply(Op::row_sums(), matrix)
    }
}

declare_ops! {
    row_sums(), arity 1 => ReduceRows(Reduce::Sum);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ReduceRows(pub Reduce);

impl ReduceRows {
    fn lower_into(self, node: &mut Lowering<'_>, matrix: &DeviceValue) {
        let reduced = node.allocate(Length::Known(node.output_specs[0].capacity));
        let empty = self.0.identity(matrix.spec.dtype);
        Segments::of_rows(matrix).reduce_values(node, (matrix.values(), None), (self.0, empty), &reduced);
    }
}

impl Operation for ReduceRows {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some("rc->r")
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        inputs[0].expect_number_values()?;
        Ok(smallvec![Spec::array(inputs[0].dtype, inputs[0].shape[0] as usize)])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        self.infer(inputs).ok()?;
        Convert::before(*self, inputs, Kind::Csr)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        self.lower_into(node, &node.inputs[0]);
    }

    fn takes_csc_on_cpu(&self, _: usize) -> bool {
        self.0 == Reduce::Sum
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        if node.inputs[0].spec().kind == Kind::Csc {
            return SumsByIndex.run_on_cpu(node);
        }
        let offsets = node.inputs[0].columns()[0].as_slice::<u32>();
        let mut reduced = reduce_on_cpu(self.0, &offsets[1..], node.column(0), None, 1);
        if self.0 != Reduce::Sum {
            let width = reduced.dtype().size();
            let empty = self.0.identity(reduced.dtype()).to_le_bytes();
            let rows = reduced.bytes_mut().chunks_mut(width).zip(offsets.windows(2));
            rows.filter(|(_, ends)| ends[0] == ends[1]).for_each(|(row, _)| row.copy_from_slice(&empty[..width]));
        }
        node.results([reduced])
    }
}

/// The sum of each column of a `Csr`, or of each row of a `Csc`. Unlike a transposition, it sorts no entry's line.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SumsByIndex;

impl Operation for SumsByIndex {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(inputs[0].dtype, inputs[0].lines().1 as usize)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let matrix = &node.inputs[0];
        let (lines, indices) = matrix.spec.lines();
        let flipped = node.scratch_value(matrix.spec.with_kind(Kind::Csr).with_shape((indices, lines)), matrix.len);
        let values = (matrix.values(), matrix.spec.dtype.size());
        let bits = flipped.spec.shape.index_bits().0;
        let sort = Sort::of_words(matrix.parts[1], values, matrix.len, matrix.spec.capacity, bits);
        // No sum reads the columns of `flipped`, so its rows take their place.
        let spare = sort.scratch(node);
        sort.lower(node, (Keys::unsigned(flipped.parts[1], size_of::<u32>()), flipped.values()), spare);
        node.write_offsets(flipped.parts[1], &flipped);
        ReduceRows(Reduce::Sum).lower_into(node, &flipped);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        node.results([with_number!(matrix.spec().dtype, T => {
            let (indices, values) = (matrix.columns()[1].as_slice::<u32>(), matrix.values().as_slice::<T>());
            let mut sums = SlotSums::new(matrix.spec().lines().1 as usize);
            sums.add(indices.iter().zip(values).map(|(&index, value)| (index, value.widen())));
            Vec::from_iter(sums.finish().map(|sum| sum.map_or(T::zeroed(), T::narrow))).into()
        })])
    }
}
