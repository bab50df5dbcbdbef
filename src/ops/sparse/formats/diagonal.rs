//! Making a diagonal matrix, and reading a matrix's diagonal.

use super::from_arrays::FromArrays;
use super::resize::Reshape;
use super::shape::IntoShape;
use crate::data::{Array, Bound, Coo, Element, Kind, Literal, Number, Scalar, Sparse, with_number};
use crate::graph::{Agree, Uncounted};
use crate::kernels::{self, SparseEyeArgs};
use crate::ops::expression::{Axis, Function, IntoExpr, Size, Tree};
use crate::ops::support::prelude::*;

impl Graph {
    /// A matrix with `value` at every position of its diagonal, as in `graph.sparse_eye(m, 1.0)` for the shape of `m`.
    ///
    /// Adding it to a matrix shifts its spectrum, or gives each node of a graph a self-loop.
    #[doc(alias("identity", "self_loops"))]
    pub fn sparse_eye<T: Number>(
        &mut self,
        shape: impl IntoShape,
        value: impl IntoExpr<Data = Scalar<T>>,
    ) -> Result<Node<Coo<T>>> {
        self.apply_shaped(Op::sparse_eye(), shape, |like| (like, value))
    }

    /// The square matrix with `values` on its diagonal, which are not copied. Its shape is counted: see
    /// [`with_shape`](Self::with_shape).
    #[doc(alias("diags", "spdiags"))]
    pub fn diagonal_matrix<T: Element>(&mut self, values: impl IntoExpr<Data = Array<T>>) -> Result<Node<Coo<T>>> {
        self.apply(Op::diagonal_matrix(), values)
    }

    /// The value at each position of the main diagonal, or zero where there is no entry.
    /// [`Triplets`](crate::Triplets) are first [coalesced](Self::coalesce) by sum.
    #[doc(alias = "diag")]
    pub fn diagonal<M: Sparse>(&mut self, matrix: impl Source<Data = M>) -> Result<Node<Array<M::Element>>> {
        self.apply(Op::diagonal(), matrix)
    }
}

declare_ops! {
    /// Its ports are any matrix of the shape wanted, and the value.
    sparse_eye(), arity 2 => Decomposition::new(sparse_eye);
    diagonal_matrix(), arity 1 => Decomposition::new(diagonal_matrix);
    diagonal(), arity 1 => Decomposition::new(diagonal);
}

fn diagonal_matrix(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let count = steps.step(Agree(1), operands)?;
    let places = steps.port_of_tree(steps.tree_of(count).indices())?;
    let entries = steps.step(FromArrays(Kind::Coo), &[places, places, operands[0]])?;
    let value = steps.step(Reshape { is_transposed: false, checks: false }, &[entries, count, count])?;
    Ok(smallvec![steps.recount(Uncounted { value, counts: [Some(count); 2] })?])
}

fn diagonal(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let matrix = steps.tree_of(operands[0]);
    let eye = steps.apply(Op::sparse_eye(), (matrix.clone(), Tree::constant(1i32)))?;
    let places = steps.port_of_tree(steps.tree_of(eye).coordinates(Axis::Rows))?;
    let zero = steps.step_by(Op::literal(Literal::zero(matrix.dtype)), &[])?;
    Ok(smallvec![steps.step_by(Op::values_at(), &[operands[0], places, places, zero])?])
}

/// In a counted shape, the diagonal must stay out of the padding.
fn sparse_eye(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let like = steps.uncount(operands[0])?;
    let mut eye = steps.step(SparseEye, &[like.value, operands[1]])?;
    for count in like.counts.into_iter().flatten() {
        let places = steps.tree_of(eye).coordinates(Axis::Rows);
        let is_inside = steps.port_of_tree(places.with(Function::Less, &steps.tree_of(count).size(Size::Len)))?;
        eye = steps.step_by(Op::filter(), &[eye, is_inside])?;
    }
    Ok(smallvec![steps.recount(Uncounted { value: eye, ..like })?])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SparseEye;

impl Operation for SparseEye {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (like, value) = (inputs[0], inputs[1]);
        like.expect_sparse()?;
        value.expect(Kind::Scalar, value.dtype)?;
        value.expect_number_values()?;
        let (rows, cols) = like.shape.matrix();
        Ok(smallvec![Spec::new(Kind::Coo, value.dtype, Bound::new((rows, cols), rows.min(cols) as usize))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let Spec { capacity: len, dtype, .. } = node.output_specs[0];
        let (parts, value) = (node.allocate(Length::Known(len)).parts, node.inputs[1].scalar());
        let (rows, cols, values) = (parts[0], parts[1], parts[2]);
        let args = SparseEyeArgs { rows, cols, values, value, len: len as u32, dtype: dtype as u32 };
        node.launch(kernels::SPARSE_EYE, node.map_grid(len), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let Spec { capacity: len, dtype, .. } = node.output_specs[0];
        let indices = Vec::from_iter(0..len as u32);
        let values = with_number!(dtype, T => node.column(1).as_slice::<T>().repeat(len).into());
        node.results([indices.clone().into(), indices.into(), values])
    }
}
