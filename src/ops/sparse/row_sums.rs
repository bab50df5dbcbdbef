//! The sum of each row of a matrix.

use bytemuck::Zeroable;

use super::formats::convert::Convert;
use crate::data::{Arithmetic, Array, Kind, Number, Sparse, with_number};
use crate::ops::array::reduce_on_cpu;
use crate::ops::support::prelude::*;
use crate::ops::support::{Reduce, Segments, SlotSums};

impl Graph {
    /// Each row's values, summed as [`Reduce::Sum`] does. A row with no entry gives zero.
    pub fn row_sums<T: Number>(&mut self, matrix: impl Source<Data: Sparse<Element = T>>) -> Result<Node<Array<T>>> {
        self.apply(Op::row_sums(), matrix)
    }
}

declare_ops! {
    row_sums(), arity 1 => RowSums;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct RowSums;

impl Operation for RowSums {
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
        let (matrix, sums) = (&node.inputs[0], node.allocate(Length::Known(node.output_specs[0].capacity)));
        Segments::of_rows(matrix).reduce_values(node, (matrix.values(), None), Reduce::Sum, &sums);
    }

    fn takes_csc_on_cpu(&self, _: usize) -> bool {
        true
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        if matrix.spec().kind == Kind::Csc {
            return node.results([with_number!(matrix.spec().dtype, T => {
                let (rows, values) = (matrix.columns()[1].as_slice::<u32>(), matrix.values().as_slice::<T>());
                let mut sums = SlotSums::new(matrix.spec().shape[0] as usize);
                sums.add(rows.iter().zip(values).map(|(&row, value)| (row, value.widen())));
                Vec::from_iter(sums.finish().map(|sum| sum.map_or(T::zeroed(), T::narrow))).into()
            })]);
        }
        let ends = &node.inputs[0].columns()[0].as_slice()[1..];
        node.results([reduce_on_cpu(Reduce::Sum, ends, node.column(0), None, 1)])
    }
}
