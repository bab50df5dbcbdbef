//! Arrays of one value, everywhere or on a diagonal.

use smallvec::smallvec;

use crate::data::{Array, Column, DType, Dense, Element, Kind, Scalar, Spec, with_bits};
use crate::error::{Cause, Result, Rule};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Port, Ports, Recipe, Specs, Values, declare_ops};
use crate::kernels::{FillArgs, Move};
use crate::launch::{Length, Lowering};
use crate::ops::expression::{Function, IntoExpr, Tree};
use crate::ops::support::Full;

impl Graph {
    /// An [`Array`](crate::Array) or a [`Dense`] with `value` at every position, as in
    /// `graph.fill::<Array<f32>>(&[100], value)`. An `Array`'s shape is its length alone.
    #[doc(alias("full", "zeros", "ones"))]
    pub fn fill<D: Full>(&mut self, shape: &[u32], value: impl IntoExpr<Data = Scalar<D::Element>>) -> Result<Node<D>> {
        self.apply(Op::fill::<D>(shape), value)
    }

    /// An array of `len` copies of `value`. A length above `most` fails the run. To match another array, or a matrix's
    /// rows, use [`Expr::fill`](crate::Expr::fill), which needs no bound.
    pub fn fill_to<T: Element>(
        &mut self,
        len: impl IntoExpr<Data = Scalar<u32>>,
        most: u32,
        value: impl IntoExpr<Data = Scalar<T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::fill_to::<T>(most), (len, value))
    }

    /// A dense matrix with `value` on its diagonal, and zeros elsewhere. See also [`sparse_eye`](Self::sparse_eye).
    #[doc(alias = "identity")]
    pub fn eye<T: Element>(
        &mut self,
        shape: (u32, u32),
        value: impl IntoExpr<Data = Scalar<T>>,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::eye::<T>(shape), value)
    }
}

declare_ops! {
    fill<D: Full>(shape: &[u32]), arity 1 => Fill { result: Generated::new::<D>(shape), is_diagonal: false };
    fill_to<T: Element>(most: u32), arity 2 => Recipe::of(most, fill_to::<T>);
    eye<T: Element>(shape: (u32, u32)), arity 1 =>
        Fill { result: Generated::new::<Dense<T>>(&[shape.0, shape.1]), is_diagonal: true };
}

/// The type and shape that a generator was asked for, not yet checked.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Generated {
    kind: Kind,
    dtype: DType,
    shape: Vec<u32>,
}

impl Generated {
    pub fn new<D: Full>(shape: &[u32]) -> Self {
        Self { kind: D::KIND, dtype: D::Element::DTYPE, shape: shape.into() }
    }

    pub fn spec(&self) -> Result<Spec, Cause> {
        if self.dtype == DType::Key {
            return Err(Cause::Invalid("keys cannot be generated; take a matrix's `keys`".into()));
        }
        match (self.kind, &self.shape[..]) {
            (Kind::Array, &[len]) => Ok(Spec::array(self.dtype, len as usize)),
            (Kind::Array, shape) => Err(Cause::Invalid(format!("an Array has 1 dimension, not {}", shape.len()))),
            (_, shape) => Spec::dense(self.dtype, shape),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Fill {
    result: Generated,
    is_diagonal: bool,
}

impl Fill {
    /// The value goes at every `stride`th element before `end`. Returns those two.
    fn stride_and_end(&self, result: &Spec) -> (usize, usize) {
        if !self.is_diagonal {
            return (1, result.elements());
        }
        let (rows, cols) = result.dimensions().matrix();
        // Only a single row can be so long that this saturates.
        let stride = cols.saturating_add(1) as usize;
        (stride, (rows.min(cols) as usize * stride).min(result.elements()))
    }
}

impl Operation for Fill {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect(Kind::Scalar, self.result.dtype)?;
        Ok(smallvec![self.result.spec()?])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (spec, value) = (node.output_specs[0], node.inputs[0].scalar());
        let elements = Move::to(node.allocate(Length::Known(spec.capacity)).values(), spec.dtype.size());
        let (stride, end) = self.stride_and_end(&spec);
        node.fill(FillArgs { elements, count: spec.elements(), value, stride, end });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let spec = node.output_specs[0];
        let (stride, end) = self.stride_and_end(&spec);
        node.results([with_bits!(spec.dtype, B => {
            let (mut elements, value) = (bytemuck::zeroed_vec::<B>(spec.elements()), node.column(0).bits::<B>()[0]);
            elements[..end].iter_mut().step_by(stride).for_each(|element| *element = value);
            Column::from_bits(spec.dtype, elements)
        })])
    }
}

fn fill_to<T: Element>(most: u32, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    steps.spec(operands[0]).expect(Kind::Scalar, DType::U32)?;
    let len = steps.tree_of(operands[0]);
    let limit = Tree::constant(most);
    let len = steps.port_of_tree(len.out_of_range(&limit.with(Function::Less, &len), Rule::Length, [&len, &limit]))?;
    let filled = steps.step_by(Op::fill::<Array<T>>(&[most]), &operands[1..])?;
    Ok(smallvec![steps.step_by(Op::truncate(), &[filled, len])?])
}
