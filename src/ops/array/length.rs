//! Ops whose length is either fixed when the graph is built, or a scalar that each run gives.

use crate::data::{DType, Kind, MAX_ENTRIES, Scalar, Shape, Value};
use crate::kernels::{self, TruncateArgs};
use crate::ops::expression::{Expr, FromParts, IntoExpr, IntoTrees};
use crate::ops::support::prelude::*;

/// The size of an array to make: a shape such as `&[2, 3]`, or a length, which is any `u32` scalar expression.
///
/// A length that only the run knows needs no bound, since the plan learns from its runs how much memory to reserve. In an
/// [`Op`], it is an expression of [`Expr::port`]s, such as the port after the op's other operands.
#[expect(private_bounds, reason = "that seals it")]
pub trait Dimensions: IntoSizes {}

impl<S: IntoSizes> Dimensions for S {}

pub(crate) enum Sizes {
    Fixed(Vec<u32>),
    Given(Expr<Scalar<u32>>),
}

pub(crate) trait IntoSizes {
    fn into_sizes(self) -> Sizes;
}

impl IntoSizes for Sizes {
    fn into_sizes(self) -> Sizes {
        self
    }
}

impl<E: IntoExpr<Data = Scalar<u32>>> IntoSizes for E {
    fn into_sizes(self) -> Sizes {
        let len = Expr::new(self);
        len.0.literal_bits().map_or(Sizes::Given(len), |len| Sizes::Fixed(vec![len as u32]))
    }
}

macro_rules! shapes {
    ($($(const $len:ident:)? [$shape:ty]),*) => {$(
        impl$(<const $len: usize>)? IntoSizes for &$shape {
            fn into_sizes(self) -> Sizes {
                Sizes::Fixed(self.to_vec())
            }
        }
    )*};
}

shapes!(const N: [[u32; N]], [[u32]], [Vec<u32>], [Shape]);

impl Graph {
    /// Adds an op that [`Op::sized`] makes. A length that the run gives becomes its last operand.
    pub(crate) fn apply_sized<R: FromParts<Port>>(
        &mut self,
        op: fn(Sizes) -> Op,
        sizes: impl Dimensions,
        operands: impl IntoTrees,
    ) -> Result<R> {
        let (mut sizes, mut operands) = (sizes.into_sizes(), operands.into_trees());
        if let Sizes::Given(len) = &mut sizes {
            std::mem::replace(len, Expr::port(operands.len())).add_to(&mut operands);
        }
        self.apply(op(sizes), operands)
    }
}

impl Op {
    /// `operation` gets the fixed sizes. If it gets `None`, it has a [`GivenLength`] after its `arity` operands.
    pub(crate) fn sized<O: Operation>(
        name: &'static str,
        arity: usize,
        sizes: impl Dimensions,
        operation: impl FnOnce(Option<Vec<u32>>) -> O,
    ) -> Self {
        let len = match sizes.into_sizes() {
            Sizes::Fixed(sizes) => return Self::new(name, arity, operation(Some(sizes))),
            Sizes::Given(len) => Self::eval(len),
        };
        let (ports, sized) = (arity.max(len.arity), Self::step(arity + 1, operation(None)));
        let decomposition = Decomposition::new(move |steps, operands| {
            let len = steps.step_by(len.clone(), &operands[..len.arity])?;
            let arrays = operands[..arity].iter().copied().filter(|&port| steps.spec(port).kind == Kind::Array);
            let len = steps.step(GivenLength(DType::U8), &Vec::from_iter([len].into_iter().chain(arrays)))?;
            steps.push(sized.clone(), &[&operands[..arity], &[len]].concat())
        });
        Self::new(name, ports, decomposition)
    }
}

/// Turns a scalar into the length of an array without elements, whose capacity is a reservation. If an array is its second
/// operand, the length is at most that array's.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct GivenLength(pub DType);

impl Operation for GivenLength {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        const FIRST_GUESS: usize = 1 << 10;
        Sizing::Reserved(FIRST_GUESS)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(self.0, inputs.get(1).map_or(MAX_ENTRIES, |array| array.capacity))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let most = node.inputs.get(1).map_or(Length::Known(MAX_ENTRIES), |array| array.len);
        let len = node.counted_length();
        node.without_elements(len);
        let wanted = node.inputs[0].scalar();
        let args = TruncateArgs { wanted, len: most, out_len: len.counted_word(), room: node.room() };
        node.launch(kernels::TRUNCATE_LENGTH, Grid::new(1, 32), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let most = node.inputs.get(1).map_or(MAX_ENTRIES, Value::len);
        let len = most.min(node.column(0).as_slice::<u32>()[0] as usize);
        Ok(smallvec![Value::without_elements(node.output_specs[0].with_capacity(len))])
    }
}
