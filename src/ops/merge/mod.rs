//! Merging two sorted operands in one pass: matrices, or arrays of keys and values.

mod compressed;
mod cpu;
mod interleave;
mod launch;

use std::sync::Arc;

use smallvec::smallvec;

pub(crate) use interleave::Interleave;

use self::compressed::CompressedMerge;
use super::checks::common_capacity;
use super::{Binary, Coalesce, Keyed, Reduce, Reduction, Runs};
use crate::data::{Array, Kind, Number, Order, SortKey, Sparse, Spec};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Lowering, Node, Op, Operation, Prerequisite, Source, Specs, Values};

macro_rules! elementwise {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {
        impl Graph {$(
            $(#[$doc])*
            pub fn $name<M: Sparse<Element: Number>>(
                &mut self,
                a: impl Source<Data: Sparse<Sorted = M>>,
                b: impl Source<Data: Sparse<Sorted = M>>,
            ) -> Result<Node<M>> {
                self.elementwise(a, b, Binary::$op)
            }
        )*}

        impl Op {$(
            #[doc = concat!("See [`Graph::", stringify!($name), "`].")]
            pub fn $name() -> Self {
                Self::elementwise(Binary::$op)
            }
        )*}
    };
}

elementwise! {
    /// A + B, wherever either has an entry. See [`elementwise`](Self::elementwise).
    add = Add;
    /// A − B, wherever either has an entry. See [`elementwise`](Self::elementwise).
    sub = Sub;
    /// A × B, where both have an entry. See [`elementwise`](Self::elementwise).
    mul = Mul;
    /// A ÷ B, where both have an entry. See [`elementwise`](Self::elementwise).
    div = Div;
}

impl Graph {
    /// Applies `op` to two matrices of one shape. Zeros in the result stay stored.
    ///
    /// Two [`Coo`](crate::Coo), two [`Csr`](crate::Csr) or two [`Csc`](crate::Csc) operands merge in one pass, into the
    /// same format. [`Triplets`](crate::Triplets) can stand for a `Coo`: they are [coalesced](Self::coalesce) by sum.
    pub fn elementwise<M: Sparse<Element: Number>>(
        &mut self,
        a: impl Source<Data: Sparse<Sorted = M>>,
        b: impl Source<Data: Sparse<Sorted = M>>,
        op: Binary,
    ) -> Result<Node<M>> {
        self.apply(Op::elementwise(op), &[a.port(), b.port()])
    }

    /// Applies `op` to two sorted arrays of keys and values. The values of a repeated key are first summed, and a key
    /// out of order fails the run.
    pub fn merge<K: SortKey, T: Number>(
        &mut self,
        a: (impl Source<Data = Array<K>>, impl Source<Data = Array<T>>),
        b: (impl Source<Data = Array<K>>, impl Source<Data = Array<T>>),
        op: Binary,
    ) -> Result<Keyed<K, T>> {
        self.apply_pair(Op::merge(op), &[a.0.port(), a.1.port(), b.0.port(), b.1.port()])
    }
}

impl Op {
    /// See [`Graph::elementwise`].
    pub fn elementwise(op: Binary) -> Self {
        Self::new(Merge::of_matrices(op))
    }

    /// See [`Graph::merge`]. Its ports are A's keys, A's values, B's keys and B's values.
    pub fn merge(op: Binary) -> Self {
        Self::new(Merge { keyed: true, ..Merge::of_matrices(op) })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Merge {
    pub op: Binary,
    /// Whether each operand is two arrays, rather than one matrix.
    pub keyed: bool,
    /// The threshold of a `prune` that was folded in.
    pub prune: Option<f64>,
}

impl Merge {
    pub fn of_matrices(op: Binary) -> Self {
        Self { op, keyed: false, prune: None }
    }

    /// The op that does this one's work, if the operands are compressed.
    fn compressed(&self, a: &Spec) -> Option<CompressedMerge> {
        (a.is_compressed() && !self.keyed).then_some(CompressedMerge(self.op))
    }

    /// A's ports and B's. Each has its keys in the first and its values in the last.
    fn sides<'a, T>(&self, ports: &'a [T]) -> [&'a [T]; 2] {
        ports.split_at(self.arity() / 2).into()
    }
}

impl Operation for Merge {
    fn name(&self) -> &str {
        if self.keyed { "merge" } else { self.op.name() }
    }

    fn arity(&self) -> usize {
        if self.keyed { 4 } else { 2 }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        if let Some(merge) = self.compressed(&inputs[0]) {
            return merge.infer(inputs);
        }
        let [a, b] = self.sides(inputs);
        if self.keyed {
            a[0].expect_keys()?;
            a[1].expect_numbers()?;
            a.iter().zip(b).try_for_each(|(a, b)| b.expect(Kind::Array, a.dtype))?;
        } else {
            inputs.iter().try_for_each(Spec::expect_entries)?;
            a[0].expect_number_values()?;
            b[0].expect(b[0].kind, a[0].dtype)?;
        }
        a[0].expect_same_shape(&b[0])?;

        let (a_len, b_len) = (common_capacity(a), common_capacity(b));
        let capacity = if self.op.is_intersection() { a_len.min(b_len) } else { a_len + b_len };
        if self.keyed {
            return Ok(smallvec![
                a[0].with_capacity(capacity).with_order(Order::Unique),
                Spec::array(a[1].dtype, capacity)
            ]);
        }
        let (rows, cols) = a[0].shape.matrix();
        Ok(smallvec![a[0].with_kind(Kind::Coo).with_capacity(capacity.min(rows as usize * cols as usize))])
    }

    fn prerequisite(&self, inputs: &[Spec]) -> Option<Prerequisite> {
        let [a, b] = self.sides(inputs);
        let may_repeat = |keys: &Spec| matches!(keys.kind, Kind::Triplets | Kind::Array) && keys.order < Order::Unique;
        let first_port = [a, b].iter().position(|side| may_repeat(&side[0]))? * a.len();
        let operation: Arc<dyn Operation> = if self.keyed {
            Arc::new(Runs { reduction: Reduction::Whole(Reduce::Sum), positioned: false })
        } else {
            Arc::new(Coalesce(Reduce::Sum))
        };
        Some(Prerequisite { operation, first_port })
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        match self.compressed(&node.inputs[0].spec) {
            Some(merge) => merge.lower(node),
            None => launch::merge(self, node),
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        if let Some(merge) = self.compressed(&node.input_specs[0]) {
            return merge.run_on_cpu(node);
        }
        node.common_length(0..self.arity() / 2)?;
        node.common_length(self.arity() / 2..self.arity())?;
        node.results(cpu::merge(self, self.sides(node.inputs), &node.output_specs[0])?)
    }
}
