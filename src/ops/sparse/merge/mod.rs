//! Merging two sorted operands in one pass: matrices, or arrays of keys and values.

mod compressed;
mod cpu;
mod interleave;
mod launch;
mod lookup;
mod masks;
mod tiling;
mod unsorted;

pub(crate) use interleave::Interleave;
pub use masks::Keep;
pub(crate) use unsorted::UnsortedMerge;

use self::compressed::CompressedMerge;
use super::formats::as_numbers::as_numbers;
use super::formats::convert::Convert;
use crate::abi;
use crate::data::{Array, Kind, Number, Order, Scalar, SortKey, Sparse};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{Binary, Keyed, Reduce, Threshold, common_capacity};

macro_rules! elementwise {
    ($($(#[$doc:meta])* $name:ident = $op:ident $(of $class:ident)?;)*) => {
        impl Graph {$(
            $(#[$doc])*
            pub fn $name<M: Sparse$(<Element: $class>)?>(
                &mut self,
                a: impl Source<Data: Sparse<Sorted = M>>,
                b: impl Source<Data: Sparse<Element = M::Element>>,
            ) -> Result<Node<M>> {
                self.apply(Op::$name(), (a, b))
            }
        )*}

        declare_ops! {$($name(), arity 2 => Merge::of_matrices(Binary::$op);)*}
    };
}

elementwise! {
    /// A + B, wherever either has an entry. For `bool` that is A or B. See [`elementwise`](Self::elementwise).
    add = Add;
    /// A − B, wherever either has an entry. See [`elementwise`](Self::elementwise).
    sub = Sub of Number;
    /// A × B, where both have an entry. See [`elementwise`](Self::elementwise).
    mul = Mul of Number;
    /// A ÷ B, where both have an entry. See [`elementwise`](Self::elementwise).
    div = Div of Number;
    /// The lesser of A and B where both have an entry, and elsewhere whichever has one. See [`Binary::Min`].
    min = Min of Number;
    /// The greater of A and B where both have an entry, and elsewhere whichever has one. See [`Binary::Max`].
    max = Max of Number;
    /// A with B's entries put in, each in place of any that A has there. See [`elementwise`](Self::elementwise).
    ///
    /// Repeats within `Triplets` are summed, as everywhere. To keep the latest [`Number`],
    /// [`coalesce`](Self::coalesce) them first.
    #[doc(alias("update", "assign"))]
    upsert = Replace;
}

impl Graph {
    /// Applies `op` to two matrices of one shape. Zeros in the result stay stored.
    ///
    /// The result has A's format, and B is converted to that if it has another. Operands of one format merge in one
    /// pass. [`Triplets`](crate::Triplets) count as a [`Coo`](crate::Coo): they are [coalesced](Self::coalesce) by sum.
    pub fn elementwise<M: Sparse<Element: Number>>(
        &mut self,
        a: impl Source<Data: Sparse<Sorted = M>>,
        b: impl Source<Data: Sparse<Element = M::Element>>,
        op: Binary,
    ) -> Result<Node<M>> {
        self.apply(Op::elementwise(op), (a, b))
    }

    /// αA + βB in one pass, with the bits of [`add`](Self::add) after a [`scale`](Self::scale) of each.
    #[doc(alias("axpby", "geam"))]
    pub fn add_scaled<M: Sparse<Element: Number>>(
        &mut self,
        a: impl Source<Data: Sparse<Sorted = M>>,
        b: impl Source<Data: Sparse<Element = M::Element>>,
        alpha: impl IntoExpr<Data = Scalar<M::Element>>,
        beta: impl IntoExpr<Data = Scalar<M::Element>>,
    ) -> Result<Node<M>> {
        self.apply(Op::add_scaled(), (a, b, alpha, beta))
    }

    /// Applies `op` to two sorted arrays of keys and values. The values of a repeated key are first summed, and a key
    /// out of order fails the run.
    pub fn merge<K: SortKey, T: Number>(
        &mut self,
        a: (impl IntoExpr<Data = Array<K>>, impl IntoExpr<Data = Array<T>>),
        b: (impl IntoExpr<Data = Array<K>>, impl IntoExpr<Data = Array<T>>),
        op: Binary,
    ) -> Result<Keyed<K, T>> {
        self.apply(Op::merge(op), (a, b))
    }
}

declare_ops! {
    add_scaled(), arity 4 => Merge { scaled: [true, true, false], ..Merge::of_matrices(Binary::Add) };
    /// Its ports are A's keys, A's values, B's keys and B's values.
    merge(op: Binary), arity 4 => Merge { keyed: true, ..Merge::of_matrices(op) };
}

impl Op {
    /// See [`Graph::elementwise`].
    pub fn elementwise(op: Binary) -> Self {
        Self::new(op.name(), 2, Merge::of_matrices(op))
    }
}

/// Which keys a merge keeps, and with what values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rule {
    Apply(Binary),
    /// A's entries whose keys B has, or else those whose keys B lacks. B's values are not read.
    Mask {
        inside: bool,
    },
}

/// What a scale that is folded into a merge multiplies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Factor {
    A,
    B,
    Result,
}

/// Its operands are A, B, the factors that it has, and then its mask if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Merge {
    rule: Rule,
    /// Whether each operand is two arrays, rather than one matrix.
    keyed: bool,
    /// Whether it has each [`Factor`].
    scaled: [bool; 3],
    /// The threshold of a `prune` that was folded in.
    prune: Option<Threshold>,
    /// For a mask of the result that was folded in, whether it keeps the keys inside.
    mask: Option<bool>,
}

impl Merge {
    pub fn of_matrices(op: Binary) -> Self {
        Self::by(Rule::Apply(op))
    }

    fn by(rule: Rule) -> Self {
        Self { rule, keyed: false, scaled: [false; 3], prune: None, mask: None }
    }

    /// This merge with one more factor, and that factor's port, if the factor can be folded in.
    pub fn scaled_by(mut self, factor: Factor) -> Option<(Self, usize)> {
        let fits = match factor {
            Factor::A => true,
            Factor::B => matches!(self.rule, Rule::Apply(_)),
            // The kernel scales before it prunes.
            Factor::Result => self.prune.is_none(),
        };
        let is_new = !std::mem::replace(&mut self.scaled[factor as usize], true);
        (fits && is_new && !self.keyed).then(|| (self, self.port_after(factor as usize)))
    }

    /// This merge with a prune after it, unless it has one.
    pub fn pruned_at(self, threshold: Threshold) -> Option<Self> {
        self.prune.is_none().then_some(Self { prune: Some(threshold), ..self })
    }

    /// This merge with the mask `after` folded in, if it can be. The mask's positions go on a new last port.
    pub fn masked_by(self, after: &Self) -> Option<Self> {
        let Self { rule: Rule::Mask { inside }, scaled: [false, false, false], prune, mask: None, .. } = *after else {
            return None;
        };
        let masked = self.mask.is_none().then_some(Self { mask: Some(inside), ..self })?;
        prune.map_or(Some(masked), |threshold| masked.pruned_at(threshold))
    }

    /// The operand that masks its result, and whether the keys inside are kept.
    fn mask<'a, T>(&self, ports: &'a [T]) -> Option<(&'a T, bool)> {
        ports.last().zip(self.mask)
    }

    /// The port that follows both sides, and the factors that it has of the first `factors`.
    fn port_after(&self, factors: usize) -> usize {
        (if self.keyed { 4 } else { 2 }) + self.scaled[..factors].iter().filter(|&&scaled| scaled).count()
    }

    /// The operand for each [`Factor`] that it has.
    fn factors<'a, T>(&self, ports: &'a [T]) -> [Option<&'a T>; 3] {
        std::array::from_fn(|factor| self.scaled[factor].then(|| &ports[self.port_after(factor)]))
    }

    /// The keys that it keeps, as the kernels' `KEEP` bits.
    fn keep(&self) -> u32 {
        match self.rule {
            Rule::Apply(op) => op.keep(),
            Rule::Mask { inside: true } => abi::KEEP_BOTH,
            Rule::Mask { inside: false } => abi::KEEP_ONLY_A,
        }
    }

    /// The op that does this one's work, if the operands are compressed.
    fn compressed(&self, a: &Spec) -> Option<CompressedMerge> {
        (a.is_compressed() && !self.keyed && matches!(self.rule, Rule::Apply(_))).then_some(CompressedMerge(*self))
    }

    /// A's ports and B's. Each has its keys in the first and its values in the last.
    fn sides<'a, T>(&self, ports: &'a [T]) -> [&'a [T]; 2] {
        ports[..self.port_after(0)].split_at(self.port_after(0) / 2).into()
    }
}

impl Operation for Merge {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        if let Some(merge) = self.compressed(&inputs[0]) {
            return merge.infer(inputs);
        }
        let [a, b] = self.sides(inputs);
        let (values, b_values) = (a[a.len() - 1], b[b.len() - 1]);
        if self.keyed {
            a[0].expect_keys()?;
            b[0].expect(Kind::Array, a[0].dtype)?;
            [values, b_values].iter().try_for_each(Spec::expect_array)?;
        } else {
            [values, b_values].iter().try_for_each(Spec::expect_sparse)?;
        }
        values.expect_number_values()?;
        if let Rule::Apply(op) = self.rule {
            op.check(&values).and(b_values.expect(b_values.kind, values.dtype))?;
        }
        self.factors(inputs).into_iter().flatten().try_for_each(|factor| factor.expect(Kind::Scalar, values.dtype))?;
        a[0].expect_same_shape(&b[0])?;

        let (a_len, b_len) = (common_capacity(a), common_capacity(b));
        let mut capacity = match self.keep() {
            abi::KEEP_BOTH => a_len.min(b_len),
            abi::KEEP_ONLY_A => a_len,
            _ => a_len + b_len,
        };
        if let Some((mask, inside)) = self.mask(inputs) {
            a[0].expect_same_shape(mask)?;
            capacity = if inside { capacity.min(mask.capacity) } else { capacity };
        }
        if self.keyed {
            return Ok(smallvec![
                a[0].with_capacity(capacity).with_order(Order::Unique),
                Spec::array(a[1].dtype, capacity)
            ]);
        }
        Ok(smallvec![a[0].with_kind(Kind::Coo).with_capacity(capacity).without_repeats()])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        if let Some(converting) = Convert::before(*self, &inputs[..2], inputs[0].sorted().kind) {
            return Some(converting);
        }
        let by_numbers = match self.rule {
            _ if inputs.len() > 2 => None,
            Rule::Apply(Binary::Add | Binary::Replace) => as_numbers(*self, &inputs[0], 2),
            Rule::Apply(_) => None,
            Rule::Mask { .. } => as_numbers(*self, &inputs[0], 1),
        };
        // Operands that it refuses are left as they are, so that its error describes what the user gave.
        if by_numbers.is_none() && self.infer(inputs).is_err() {
            return None;
        }
        let may_repeat = |keys: &Spec| matches!(keys.kind, Kind::Triplets | Kind::Array) && keys.order < Order::Unique;
        let remove_repeats = |port| match self.rule {
            _ if self.keyed => Op::reduce_runs(Reduce::Sum),
            // A mask's values may be of a type that has no sum.
            Rule::Mask { .. } if port > 0 => Op::analyse(),
            _ => Op::coalesce(Reduce::Sum),
        };
        let repeating = [0, self.port_after(0) / 2].into_iter().filter(|&port| may_repeat(&inputs[port]));
        Decomposition::preparing(*self, repeating.map(|port| (port, remove_repeats(port)))).or(by_numbers)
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
        let ports = self.port_after(0);
        node.common_length(0..ports / 2)?;
        node.common_length(ports / 2..ports)?;
        node.results(cpu::merge(self, node.inputs, &node.output_specs[0])?)
    }
}
