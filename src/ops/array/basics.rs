//! Joining, numbering and shortening arrays.

use crate::data::{Array, Column, DType, Dense, Element, Kind, Order, Scalar};
use crate::kernels::{self, ConcatArgs, IotaArgs, Move, Room, TruncateArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::Keyed;
use crate::ops::support::prelude::*;

impl Graph {
    /// A's elements, then B's. Keys must come from matrices of one shape.
    pub fn concat<T: Element>(
        &mut self,
        a: impl IntoExpr<Data = Array<T>>,
        b: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::concat(), (a, b))
    }

    /// As [`concat`](Self::concat), with a tag for each element: false for A's, and true for B's.
    pub fn concat_tagged<T: Element>(
        &mut self,
        a: impl IntoExpr<Data = Array<T>>,
        b: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Keyed<T, bool>> {
        self.apply(Op::concat_tagged(), (a, b))
    }

    /// [`like.indices()`](crate::Expr::indices) as a node: 0, 1, 2 and so on, one for each element.
    pub fn iota<T: Element>(&mut self, like: impl IntoExpr<Data = Array<T>>) -> Result<Node<Array<u32>>> {
        self.apply(Op::iota(), like)
    }

    /// The first `len` elements, or all if there are fewer. Nothing is copied, and `len` can be a scan's total.
    pub fn truncate<T: Element>(
        &mut self,
        array: impl IntoExpr<Data = Array<T>>,
        len: impl IntoExpr<Data = Scalar<u32>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::truncate(), (array, len))
    }

    /// The first `count` rows, or all if there are fewer. Nothing is copied on a GPU.
    pub fn first_rows<T: Element>(
        &mut self,
        dense: impl IntoExpr<Data = Dense<T>>,
        count: impl IntoExpr<Data = Scalar<u32>>,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::first_rows(), (dense, count))
    }
}

declare_ops! {
    concat(), arity 2 => Concat { tagged: false };
    concat_tagged(), arity 2 => Concat { tagged: true };
    iota(), arity 1 => Iota;
    truncate(), arity 2 => Truncate(Kind::Array);
    first_rows(), arity 2 => Truncate(Kind::Dense);
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Concat {
    tagged: bool,
}

impl Operation for Concat {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (a, b) = (inputs[0], inputs[1]);
        a.expect_array()?;
        b.expect(Kind::Array, a.dtype)?;
        a.expect_same_shape(&b)?;
        let joined = a.with_capacity(a.capacity + b.capacity).with_order(Order::Unknown);
        Ok([joined].into_iter().chain(self.tagged.then(|| Spec::array(DType::Bool, joined.capacity))).collect())
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (a, b) = (&node.inputs[0], &node.inputs[1]);
        let len = match (a.len, b.len) {
            (Length::Known(a), Length::Known(b)) => Length::Known(a + b),
            _ => node.counted_length(),
        };
        let joined = node.allocate(len);
        let tags = self.tagged.then(|| node.allocate(len).values());
        let args = ConcatArgs {
            a: Move::values(a, &joined),
            b: b.values(),
            a_len: a.len,
            b_len: b.len,
            tags,
            out_len: len.word(),
        };
        node.launch(kernels::CONCAT, node.map_grid(joined.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (a, b) = (node.column(0), node.column(1));
        let joined = a.followed_by(b);
        let tags = self.tagged.then(|| {
            let mut tags = Column::blank(DType::Bool, joined.len(), None);
            tags.bytes_mut()[a.len()..].fill(1);
            tags
        });
        node.results([joined].into_iter().chain(tags))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Iota;

impl Operation for Iota {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_array()?;
        Ok(smallvec![Spec::array(DType::U32, inputs[0].capacity).with_order(Order::Unique)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let numbers = node.allocate(node.inputs[0].len);
        let args = IotaArgs { len: numbers.len, out: numbers.values() };
        node.launch(kernels::IOTA, node.map_grid(numbers.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([Vec::from_iter(0..node.inputs[0].len() as u32).into()])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Truncate(Kind);

impl Operation for Truncate {
    fn is_light(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect(self.0, inputs[0].dtype)?;
        inputs[1].expect(Kind::Scalar, DType::U32)?;
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (array, wanted, len) = (&node.inputs[0], &node.inputs[1], node.counted_length());
        node.alias([array.values()], len);
        let args = TruncateArgs {
            wanted: wanted.scalar(),
            len: array.len,
            out_len: len.counted_word(),
            room: Room::default(),
        };
        node.launch(kernels::TRUNCATE_LENGTH, Grid::new(1, 32), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let len = node.inputs[0].len().min(node.column(1).as_slice::<u32>()[0] as usize);
        Ok(smallvec![node.inputs[0].resized_to(node.output_specs[0].with_capacity(len))])
    }
}
