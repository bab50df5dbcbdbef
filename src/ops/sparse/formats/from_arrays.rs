//! Making a matrix of a graph's arrays: whole, or on another's pattern.

use super::shape::IntoShape;
use crate::data::{Array, Bound, Data, Element, Kind, Matrix, Triplets};
use crate::kernels::Move;
use crate::ops::expression::{IntoExpr, Pairs};
use crate::ops::sparse::prepared::Direction;
use crate::ops::support::prelude::*;
use crate::ops::support::{common_capacity, pick};

impl Graph {
    /// The matrix with these entries, which are not copied. An entry outside the shape fails the run.
    ///
    /// ```
    /// # use sparsedag::{Bound, Csr, Graph};
    /// # let mut graph = Graph::new();
    /// # let [a, b] = ["a", "b"].map(|name| graph.input::<Csr<f32>>(name, Bound::new((9, 9), 20)));
    /// // A above B.
    /// let shape = (a.row_count() + b.row_count(), a.col_count());
    /// let top = graph.triplets(a.rows(), a.cols(), a.values(), shape.clone())?;
    /// let bottom = graph.triplets(b.rows() + a.row_count(), b.cols(), b.values(), shape)?;
    /// let stacked = graph.concat_entries(&[top, bottom])?;
    /// # Ok::<(), sparsedag::Error>(())
    /// ```
    #[doc(alias("coo_matrix", "sparse_coo_tensor", "vstack", "hstack", "permute"))]
    pub fn triplets<T: Element>(
        &mut self,
        rows: impl IntoExpr<Data = Array<u32>>,
        cols: impl IntoExpr<Data = Array<u32>>,
        values: impl IntoExpr<Data = Array<T>>,
        shape: impl IntoShape,
    ) -> Result<Node<Triplets<T>>> {
        self.apply_shaped(Op::triplets(), shape, |like| (rows, cols, values, like))
    }

    /// The matrix's entries with other values, as in `graph.with_values(m, m.values().exp())`: an array with one for
    /// each, or one scalar for all. The positions are shared, not copied, and [`spmv`](Self::spmv) takes such a scalar as it is.
    ///
    /// A [`Prepared`](crate::Prepared) matrix takes `f32` or `f64` in the order of its `Csr`, and keeps its layout.
    #[doc(alias("apply", "map_values"))]
    pub fn with_values<M: Matrix, T: Element, V: IntoExpr<Data: Data<Element = T>>>(
        &mut self,
        matrix: impl Source<Data = M>,
        values: V,
    ) -> Result<Node<M::Of<T>>>
    where
        Array<T>: Pairs<V::Data>,
    {
        self.apply(Op::with_values(), (matrix, values))
    }
}

declare_ops! {
    /// Its ports are the rows, the columns, the values, and any matrix of the shape wanted.
    triplets(), arity 4 => Decomposition::new(triplets);
    with_values(), arity 2 => WithValues;
}

fn triplets(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let entries = steps.step(FromArrays(Kind::Triplets), &operands[..3])?;
    Ok(smallvec![steps.step_by(Op::with_shape(), &[entries, operands[3]])?])
}

/// Joins rows, columns and values, without checking them. The result has the greatest shape, until it is given another.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct FromArrays(pub Kind);

impl Operation for FromArrays {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[..2].iter().try_for_each(Spec::expect_indices)?;
        inputs[2].expect_entry_values()?;
        Ok(smallvec![Spec::new(self.0, inputs[2].dtype, Bound::new((u32::MAX, u32::MAX), common_capacity(inputs)))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let len = node.common_length(node.inputs);
        node.alias(node.inputs.iter().map(|array| array.values()), len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..3)?;
        node.results((0..3).map(|port| node.column(port).clone()))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct WithValues;

impl Operation for WithValues {
    fn takes_prepared(&self) -> bool {
        true
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_matrix()?;
        let values =
            if inputs[1].kind == Kind::Scalar { Spec::array(inputs[1].dtype, inputs[0].capacity) } else { inputs[1] };
        values.expect_entry_values()?;
        if inputs[0].kind == Kind::Prepared {
            values.expect_real_values()?;
        }
        Ok(smallvec![inputs[0].with_dtype(values.dtype).with_capacity(common_capacity(&[inputs[0], values]))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, values) = (&node.inputs[0], &node.inputs[1]);
        if values.spec.kind == Kind::Scalar {
            let elements = Move::to(node.allocate_values(matrix).values(), values.spec.dtype.size());
            return node.fill_all(elements, matrix.spec.capacity, values.scalar());
        }
        let len = node.common_length(node.inputs);
        if matrix.spec.kind == Kind::Prepared {
            let result = node.allocate_values(&DeviceValue { len, ..matrix.clone() });
            return node.permute(matrix, values, result.values(), Direction::ValuesIn);
        }
        node.alias([matrix.parts[0], matrix.parts[1], values.values()], len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        if node.input_specs[1].kind == Kind::Scalar {
            return node.with_values(pick(node.column(1), &vec![0; node.inputs[0].len()]));
        }
        node.common_length(0..2)?;
        let order = node.inputs[0].sliced_order();
        node.with_values(order.map_or_else(|| node.column(1).clone(), |order| pick(node.column(1), &order)))
    }
}
