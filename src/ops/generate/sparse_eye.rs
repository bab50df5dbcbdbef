//! A multiple of the identity matrix, in a shape that each run decides.

use smallvec::smallvec;

use crate::data::{Bound, Coo, Kind, Number, Scalar, Sparse, Spec, with_number};
use crate::error::{Cause, Result};
use crate::graph::{
    CpuNode, Graph, Node, Op, Operation, Port, Ports, Recipe, Source, Specs, Uncounted, Values, declare_ops,
};
use crate::kernels::{self, SparseEyeArgs};
use crate::launch::{Length, Lowering};
use crate::ops::expression::{Axis, Function, IntoExpr, Size};

impl Graph {
    /// A matrix of the shape of `like`, with `value` at every position of its diagonal. No entry of `like` is read.
    ///
    /// Adding it to a matrix shifts its spectrum, or gives each node of a graph a self-loop.
    #[doc(alias("identity", "self_loops"))]
    pub fn sparse_eye<T: Number>(
        &mut self,
        like: impl Source<Data: Sparse>,
        value: impl IntoExpr<Data = Scalar<T>>,
    ) -> Result<Node<Coo<T>>> {
        self.apply(Op::sparse_eye(), (like, value))
    }
}

declare_ops! {
    sparse_eye(), arity 2 => Recipe::new(sparse_eye);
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
