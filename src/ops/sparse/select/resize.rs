//! Giving a matrix another shape.

use smallvec::smallvec;

use crate::data::{Kind, Scalar, Sparse, Spec};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Port, Ports, Recipe, Source, Specs, Values, declare_ops};
use crate::launch::Lowering;
use crate::ops::expression::{Axis, Function, IntoExpr, Size};

impl Graph {
    /// The matrix in another shape, given as for [`empty`](Self::empty). Entries that lie outside it are dropped.
    pub fn resize<M: Sparse>(
        &mut self,
        matrix: impl Source<Data = M>,
        (height, width): (impl IntoExpr<Data = Scalar<u32>>, impl IntoExpr<Data = Scalar<u32>>),
    ) -> Result<Node<M>> {
        let shape = [height.into_tree(), width.into_tree()];
        self.apply_with_shape(Op::resize(), matrix, "shape of resize", shape)
    }
}

declare_ops! {
    /// Its ports are the matrix, and any matrix of the shape wanted.
    resize(), arity 2 => Recipe::new(resize).with_dimensions("rc,RC->");
}

fn resize(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    operands.iter().try_for_each(|&operand| steps.spec(operand).expect_sparse())?;
    let [matrix, like] = [0, 1].map(|port| steps.tree_of(operands[port]));
    let [rows, cols] =
        [Axis::Rows, Axis::Cols].map(|axis| matrix.coordinates(axis).with(Function::Less, &like.size(Size::Of(axis))));
    let is_inside = steps.port_of_tree(rows.with(Function::And, &cols))?;
    let resized = steps.as_entries(operands[0], |steps, entries| {
        let kept = steps.step_by(Op::filter(), &[entries, is_inside])?;
        steps.step(Reshape { is_transposed: matrix.kind == Kind::Csc }, &[kept, operands[1]])
    });
    Ok(smallvec![resized?])
}

/// Gives entries another matrix's shape, within which they are known to lie.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Reshape {
    is_transposed: bool,
}

impl Operation for Reshape {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (rows, cols) = inputs[1].shape.matrix();
        Ok(smallvec![Spec { shape: if self.is_transposed { (cols, rows) } else { (rows, cols) }.into(), ..inputs[0] }])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.alias(node.inputs[0].parts.clone(), node.inputs[0].len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results(node.inputs[0].columns().iter().cloned())
    }
}
