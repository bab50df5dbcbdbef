//! A sparse matrix times a vector.

use rayon::prelude::*;
use smallvec::smallvec;

use crate::data::{Array, Column, Csr, DType, Kind, Real, Spec};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Source, Specs, Values};
use crate::kernels::{SpmvArgs, by_type};
use crate::launch::{Length, Lowering};
use crate::ops::support::{GRAIN, InGrains, Reduce, Segments};

impl Graph {
    /// The product of a matrix and `x`, which must have an element for each column.
    ///
    /// Each row's products are taken in `f64` and added as [`Reduce::Sum`] adds, so every backend gives the same bits.
    pub fn spmv<T: Real>(
        &mut self,
        matrix: impl Source<Data = Csr<T>>,
        x: impl Source<Data = Array<T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::spmv(), &[matrix.port(), x.port()])
    }
}

impl Op {
    /// See [`Graph::spmv`].
    pub fn spmv() -> Self {
        Self::new(Spmv)
    }
}

fn multiply<T: Real>(node: &CpuNode<'_>) -> Column {
    let [offsets, cols] = [0, 1].map(|part| node.inputs[0].columns()[part].as_slice::<u32>());
    let (values, x) = (node.column(0).as_slice::<T>(), node.column(1).as_slice::<T>());
    let rows = offsets.par_windows(2).in_grains((GRAIN * offsets.len() / (offsets.len() + cols.len())).max(1));
    let sums = rows.map_init(Vec::new, |products, ends| {
        products.clear();
        products.extend((ends[0] as usize..ends[1] as usize).map(|i| values[i].widen() * x[cols[i] as usize].widen()));
        T::narrow(if products.is_empty() { 0.0 } else { Reduce::Sum.fold(products) })
    });
    sums.collect::<Vec<_>>().into()
}

#[derive(Debug)]
struct Spmv;

impl Operation for Spmv {
    fn name(&self) -> &str {
        "spmv"
    }

    fn arity(&self) -> usize {
        2
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let matrix = inputs[0];
        matrix.expect_csr()?;
        matrix.expect_real_values()?;
        inputs[1].expect(Kind::Array, matrix.dtype)?;
        Ok(smallvec![Spec::array(matrix.dtype, matrix.shape[0] as usize)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, x) = (&node.inputs[0], &node.inputs[1]);
        let (dtype, (rows, cols)) = (matrix.spec.dtype, matrix.spec.shape.matrix());
        node.require_length(x, cols as usize);

        let y = node.allocate(Length::Known(rows as usize)).values();
        let kernels = [by_type!(spmv, dtype, [F32, F64]), by_type!(spmv_long_rows, dtype, [F32, F64])];
        let arguments = |rows| SpmvArgs { rows, cols: matrix.parts[1], values: matrix.values(), x: x.values(), y };
        Segments::of_rows(matrix).fold(node, DType::F64, kernels, arguments);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = node.inputs[0].spec();
        node.require_length(1, matrix.shape[1] as usize)?;
        node.results([if matrix.dtype == DType::F32 { multiply::<f32>(node) } else { multiply::<f64>(node) }])
    }
}
