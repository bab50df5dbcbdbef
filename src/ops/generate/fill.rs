//! Arrays of one value, everywhere or on a diagonal.

use crate::data::{Column, DType, Dense, Element, Kind, Scalar, with_bits};
use crate::kernels::{FillArgs, Move};
use crate::ops::array::Dimensions;
use crate::ops::expression::IntoExpr;
use crate::ops::support::Full;
use crate::ops::support::prelude::*;

impl Graph {
    /// An [`Array`](crate::Array) or a [`Dense`] with `value` at every position, as in
    /// `graph.fill::<Dense<f32>>(&[2, 3], value)` or `graph.fill::<Array<f32>>(2 * x.len(), value)`.
    #[doc(alias("full", "zeros", "ones"))]
    pub fn fill<D: Full>(
        &mut self,
        shape: impl Dimensions,
        value: impl IntoExpr<Data = Scalar<D::Element>>,
    ) -> Result<Node<D>> {
        self.apply_sized(Op::fill::<D>, shape, value)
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
    eye<T: Element>(shape: (u32, u32)), arity 1 =>
        Fill { result: Generated::new::<Dense<T>>(Some(vec![shape.0, shape.1])), is_diagonal: true };
}

impl Op {
    /// See [`Graph::fill`].
    pub fn fill<D: Full>(shape: impl Dimensions) -> Self {
        Self::sized("fill", 1, shape, |shape| Fill { result: Generated::new::<D>(shape), is_diagonal: false })
    }
}

/// The type and shape that a generator was asked for, not yet checked.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Generated {
    kind: Kind,
    dtype: DType,
    /// `None` if it is as long as the generator's last operand.
    shape: Option<Vec<u32>>,
}

impl Generated {
    pub fn new<D: Full>(shape: Option<Vec<u32>>) -> Self {
        Self { kind: D::KIND, dtype: D::Element::DTYPE, shape }
    }

    pub fn spec(&self, inputs: &[Spec]) -> Result<Spec, Cause> {
        if self.dtype == DType::Key {
            return Err(Cause::Invalid("keys cannot be generated; take a matrix's `keys`".into()));
        }
        let given = [inputs[inputs.len() - 1].capacity as u32];
        match (self.kind, self.shape.as_deref().unwrap_or(&given)) {
            (Kind::Array, &[len]) => Ok(Spec::array(self.dtype, len as usize)),
            (Kind::Array, shape) => Err(Cause::Invalid(format!("an Array has 1 dimension, not {}", shape.len()))),
            (_, shape) => Spec::dense(self.dtype, shape),
        }
    }

    /// Allocates the result. Kernels fill its whole capacity, whatever its length.
    pub fn allocate(&self, node: &mut Lowering<'_>) -> Pointer {
        let given = node.inputs.last().filter(|_| self.shape.is_none());
        node.allocate(given.map_or(Length::Known(node.output_specs[0].capacity), |given| given.len)).values()
    }

    /// The result, with no spare capacity.
    pub fn spec_on_cpu(&self, node: &CpuNode<'_>) -> Spec {
        let (given, spec) = (node.inputs.last().filter(|_| self.shape.is_none()), node.output_specs[0]);
        given.map_or(spec, |given| spec.with_capacity(given.len()))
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
        Ok(smallvec![self.result.spec(inputs)?])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (spec, value) = (node.output_specs[0], node.inputs[0].scalar());
        let elements = Move::to(self.result.allocate(node), spec.dtype.size());
        let (stride, end) = self.stride_and_end(&spec);
        node.fill(FillArgs { elements, count: spec.elements(), value, stride, end });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let spec = self.result.spec_on_cpu(node);
        let (stride, end) = self.stride_and_end(&spec);
        node.results([with_bits!(spec.dtype, B => {
            let value = node.column(0).bits::<B>()[0];
            let mut elements = vec![if self.is_diagonal { B::default() } else { value }; spec.elements()];
            if self.is_diagonal {
                elements[..end].iter_mut().step_by(stride).for_each(|element| *element = value);
            }
            Column::from_bits(spec.dtype, elements)
        })])
    }
}
