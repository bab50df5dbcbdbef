//! The shape that an op is given. Ops take it as an operand: any matrix of that shape.

use crate::data::{Bound, Column, Coo, DType, Element, Kind, Scalar, Sparse};
use crate::graph::{Fit, Uncounted};
use crate::ops::array::GivenLength;
use crate::ops::expression::{Axis, Expr, HostSize, IntoExpr, IntoTrees, Side, Size, Tree};
use crate::ops::support::prelude::*;

/// A matrix's shape: its rows and columns as a pair of `u32` scalars, such as `(100, ids.max() + 1)`, or another matrix.
///
/// The host knows a side before a run starts if it is a number, or is made of known `row_count`s and `col_count`s by
/// `+`, `*`, `minimum`, `maximum`, and `-` or `/` with a number on the right. Any other side is counted: the run computes
/// it, and the room for it is a [reservation](Graph::reserve). See [`Graph::with_shape`] for what needs a known shape.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a pair of `u32` scalars nor a sparse matrix")]
#[expect(private_bounds, reason = "that seals it")]
pub trait IntoShape: IntoSides {}

pub(crate) trait IntoSides: Sized {
    fn into_sides(self) -> [Tree; 2];

    /// A matrix of this shape. If one must be made, `name` is what its errors call it.
    fn into_matrix(self, graph: &mut Graph, name: String) -> Result<Tree> {
        graph.empty_named(name, DType::Bool, self).map(|empty| graph.tree_of(empty))
    }
}

impl<R: IntoExpr<Data = Scalar<u32>>, C: IntoExpr<Data = Scalar<u32>>> IntoShape for (R, C) {}
impl<S: Source<Data: Sparse>> IntoShape for S {}

impl<R: IntoExpr, C: IntoExpr> IntoSides for (R, C) {
    fn into_sides(self) -> [Tree; 2] {
        [self.0.into_tree(), self.1.into_tree()]
    }
}

impl<S: Source> IntoSides for S {
    fn into_sides(self) -> [Tree; 2] {
        [Axis::Rows, Axis::Cols].map(|axis| Expr::new(self).0.size(Size::Of(axis)))
    }

    fn into_matrix(self, _: &mut Graph, _: String) -> Result<Tree> {
        Ok(Expr::new(self).0)
    }
}

impl Graph {
    /// A matrix with no entries.
    pub fn empty<T: Element>(&mut self, shape: impl IntoShape) -> Result<Node<Coo<T>>> {
        self.empty_named("empty".into(), T::DTYPE, shape).map(Node::new)
    }

    fn empty_named(&mut self, name: String, dtype: DType, shape: impl IntoSides) -> Result<Port> {
        let (sides, operands) = Side::of_handles(&shape.into_sides());
        self.step_by(empty_op(name, dtype, sides), &operands)
    }

    /// Adds an op that takes a shape. `operands` is given a matrix of that shape, and returns all the operands.
    pub(crate) fn apply_shaped<D, O: IntoTrees>(
        &mut self,
        op: Op,
        shape: impl IntoShape,
        operands: impl FnOnce(Tree) -> O,
    ) -> Result<Node<D>> {
        self.all_or_nothing(|graph| {
            let like = shape.into_matrix(graph, format!("shape of {}", op.name()))?;
            graph.apply(op, operands(like))
        })
    }
}

impl Op {
    /// See [`Graph::empty`]. Its operands are the shape's [`Expr::port`]s.
    pub fn empty<T: Element>(shape: (Expr<Scalar<u32>>, Expr<Scalar<u32>>)) -> Self {
        empty_op("empty".into(), T::DTYPE, Side::numbered(&shape.into_sides()))
    }
}

fn empty_op(name: String, dtype: DType, sides: [Side; 2]) -> Op {
    Op::new(name, sides[0].eval.arity, Decomposition::new(move |steps, operands| empty(dtype, &sides, steps, operands)))
}

fn empty(dtype: DType, sides: &[Side; 2], steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let specs = Specs::from_iter(operands.iter().map(|&operand| steps.spec(operand)));
    let known = sides.each_ref().map(|side| side.on_host.clone().filter(|size| size.is_known(&specs)));
    let padded = operands.iter().map(|&operand| Ok(steps.uncount(operand)?.value)).collect::<Result<Ports>>()?;
    let value = steps.step(Empty { sides: known.clone(), dtype }, &padded)?;

    let mut matrix = Uncounted { value, counts: [None; 2] };
    for axis in (0..2).filter(|&axis| known[axis].is_none()) {
        let count = count_for(&sides[axis], steps, operands)?;
        matrix.value = steps.step(Fit { axis }, &[matrix.value, count])?;
        matrix.counts[axis] = Some(count);
    }
    Ok(smallvec![steps.recount(matrix)?])
}

/// An array as long as a side that only the run knows. Another matrix's dimension already has one.
fn count_for(side: &Side, steps: &mut Graph, operands: &[Port]) -> Result<Port> {
    if let Some((port, axis)) = side.on_host.as_ref().and_then(HostSize::as_dimension) {
        let matrix = steps.uncount(operands[port])?;
        return steps.count_of(matrix, axis as usize);
    }
    let size = steps.step_by(side.eval.clone(), operands)?;
    steps.step(GivenLength(DType::U32), &[size])
}

/// A side that the host does not know is left at zero.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Empty {
    sides: [Option<HostSize>; 2],
    dtype: DType,
}

impl Operation for Empty {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Spec::array(self.dtype, 0).expect_entry_values()?;
        let [rows, cols] = self.sides.each_ref().map(|side| side.as_ref().map_or(Ok(0), |size| size.of(inputs)));
        Ok(smallvec![Spec::new(Kind::Coo, self.dtype, Bound::new((rows?, cols?), 0))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.allocate(Length::Known(0));
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([DType::U32, DType::U32, self.dtype].map(|dtype| Column::blank(dtype, 0, None)))
    }
}
