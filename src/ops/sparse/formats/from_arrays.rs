//! Making a matrix of a graph's arrays: whole, or on another's pattern.

use smallvec::smallvec;

use crate::data::{Array, Bound, Column, Coo, DType, Data, Element, Kind, Scalar, Sparse, Spec, Triplets, Value};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Port, SAME_SHAPE, Source, Specs, Values, declare_ops};
use crate::kernels::Move;
use crate::launch::{Length, Lowering};
use crate::ops::expression::{Expr, HostShape, IntoExpr, IntoTrees, Pairs, Tree};
use crate::ops::support::{check_range, common_capacity, pick};

impl Graph {
    /// A matrix with no entries.
    ///
    /// Its shape must be known before a run starts: each side is a number, or is made of other matrices' `row_count`
    /// and `col_count` by `+`, `*`, `minimum`, `maximum`, and `-` or `/` with a number on the right.
    pub fn empty<T: Element>(
        &mut self,
        (rows, cols): (impl IntoExpr<Data = Scalar<u32>>, impl IntoExpr<Data = Scalar<u32>>),
    ) -> Result<Node<Coo<T>>> {
        self.empty_named("empty", T::DTYPE, [rows.into_tree(), cols.into_tree()]).map(Node::new)
    }

    fn empty_named(&mut self, name: &'static str, dtype: DType, shape: [Tree; 2]) -> Result<Port> {
        let (shape, operands) = HostShape::of_handles(&shape);
        self.step_by(Op::new(name, shape.arity, Empty { shape, dtype }), &operands)
    }

    /// Applies an op whose last operand is any matrix of the shape wanted. A bad shape's error bears `shape_name`.
    pub(crate) fn apply_with_shape<D>(
        &mut self,
        op: Op,
        operands: impl IntoTrees,
        shape_name: &'static str,
        shape: [Tree; 2],
    ) -> Result<Node<D>> {
        self.all_or_nothing(|graph| {
            let like = graph.empty_named(shape_name, DType::Bool, shape)?;
            graph.apply(op, (operands, graph.tree_of(like)))
        })
    }

    /// The matrix with these entries, which are not copied. Its shape is given as for [`empty`](Self::empty). An entry
    /// outside it fails the run.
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
        (height, width): (impl IntoExpr<Data = Scalar<u32>>, impl IntoExpr<Data = Scalar<u32>>),
    ) -> Result<Node<Triplets<T>>> {
        let shape = [height.into_tree(), width.into_tree()];
        self.apply_with_shape(Op::triplets(), (rows, cols, values), "shape of triplets", shape)
    }

    /// The matrix's entries with other values, as in `graph.with_values(m, m.values().exp())`: an array with one for
    /// each, or one scalar for all. The positions are shared, not copied, and [`spmv`](Self::spmv) takes such a scalar as it is.
    #[doc(alias("apply", "map_values"))]
    pub fn with_values<M: Sparse, T: Element, V: IntoExpr<Data: Data<Element = T>>>(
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
    triplets(), arity 4 => FromArrays;
    with_values(), arity 2 => WithValues;
}

impl Op {
    /// See [`Graph::empty`]. Its operands are the shape's [`Expr::port`]s.
    pub fn empty<T: Element>((rows, cols): (Expr<Scalar<u32>>, Expr<Scalar<u32>>)) -> Self {
        let shape = HostShape::numbered(&[rows.0, cols.0]);
        Self::new("empty", shape.arity, Empty { shape, dtype: T::DTYPE })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Empty {
    shape: HostShape,
    dtype: DType,
}

impl Operation for Empty {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Spec::array(self.dtype, 0).expect_entry_values()?;
        Ok(smallvec![Spec::new(Kind::Coo, self.dtype, Bound::new(self.shape.of(inputs)?, 0))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.allocate(Length::Known(0));
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([DType::U32, DType::U32, self.dtype].map(|dtype| Column::blank(dtype, 0, None)))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FromArrays;

impl Operation for FromArrays {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[..2].iter().try_for_each(Spec::expect_indices)?;
        inputs[2].expect_entry_values()?;
        inputs[3].expect_sparse()?;
        Ok(smallvec![Spec::new(
            Kind::Triplets,
            inputs[2].dtype,
            Bound::new(inputs[3].shape.matrix(), common_capacity(&inputs[..3]))
        )])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let arrays = &node.inputs[..3];
        let len = node.common_length(arrays);
        let matrix = node.alias(arrays.iter().map(|array| array.values()), len);
        node.require_entries(&matrix, true);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..3)?;
        let matrix = Value::from_columns(node.output_specs[0], (0..3).map(|port| node.column(port).clone()));
        check_range(&matrix).map(|()| smallvec![matrix])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct WithValues;

impl Operation for WithValues {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        let values =
            if inputs[1].kind == Kind::Scalar { Spec::array(inputs[1].dtype, inputs[0].capacity) } else { inputs[1] };
        values.expect_entry_values()?;
        Ok(smallvec![inputs[0].with_dtype(values.dtype).with_capacity(common_capacity(&[inputs[0], values]))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, values) = (&node.inputs[0], &node.inputs[1]);
        if values.spec.kind == Kind::Scalar {
            let elements = Move::to(node.allocate_values(matrix).values(), values.spec.dtype.size());
            return node.fill_all(elements, matrix.spec.capacity, values.scalar());
        }
        let len = node.common_length(node.inputs);
        node.alias([matrix.parts[0], matrix.parts[1], values.values()], len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        if node.input_specs[1].kind == Kind::Scalar {
            return node.with_values(pick(node.column(1), &vec![0; node.inputs[0].len()]));
        }
        node.common_length(0..2)?;
        node.with_values(node.column(1).clone())
    }
}
