//! Evenly spaced numbers.

use std::cmp::Ordering;

use bytemuck::{Pod, cast_slice_mut};

use crate::data::{Array, Column, DType, Element, Encoding, Exact, Scalar};
use crate::error::{Fault, Rule};
use crate::kernels::{self, Given, SequenceArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, column_in_chunks, encoded_column, partition_point};

impl Graph {
    /// `start + i · step` for each `i` below ⌈(`stop` − `start`) / `step`⌉, each [`cast`](Self::cast) to `T`.
    ///
    /// The range is half open: last terms that reach `stop` by rounding, in `f64` or to a float `T`, are left out.
    ///
    /// The operands may be of any real types. The terms are exact if all three are integers, and are otherwise worked
    /// out in `f64`. The run counts them, and fails if there are more than `capacity`, if `step` is zero, if an operand
    /// is not finite, or if a term does not fit `T`.
    pub fn arange<T: Element>(
        &mut self,
        start: impl IntoExpr<Data = Scalar<impl Element>>,
        stop: impl IntoExpr<Data = Scalar<impl Element>>,
        step: impl IntoExpr<Data = Scalar<impl Element>>,
        capacity: usize,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::arange::<T>(capacity), (start, stop, step))
    }

    /// `len` evenly spaced terms, each [`cast`](Self::cast) to `T`. The first is `start`, and the last of two or more
    /// is `stop`.
    ///
    /// The operands may be of any real types. The terms are exact, up to the cast, if both and `T` are integers, and
    /// are otherwise worked out in `f64`. The run fails if an operand is not finite, or if a term does not fit `T`.
    pub fn linspace<T: Element>(
        &mut self,
        start: impl IntoExpr<Data = Scalar<impl Element>>,
        stop: impl IntoExpr<Data = Scalar<impl Element>>,
        len: usize,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::linspace::<T>(len), (start, stop))
    }
}

declare_ops! {
    arange<T: Element>(capacity: usize), arity 3 => Sequence { dtype: T::DTYPE, capacity, has_step: true };
    linspace<T: Element>(len: usize), arity 2 => Sequence { dtype: T::DTYPE, capacity: len, has_step: false };
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sequence {
    dtype: DType,
    capacity: usize,
    has_step: bool,
}

impl Sequence {
    fn is_exact<'a>(&self, mut operands: impl Iterator<Item = &'a Spec>) -> bool {
        operands.all(|operand| operand.dtype.is_integer()) && (self.has_step || self.dtype.is_integer())
    }

    fn terms(&self, node: &CpuNode<'_>, len: usize, term: impl Fn(usize) -> Exact + Sync) -> Result<Values, Cause> {
        let encoding = Encoding::of(self.dtype);
        let encoded = |value| encoding.encode(value).map(u128::from).ok_or(value);
        let checked = || encoded_column(self.dtype, len, &|i| encoded(term(i)));
        node.results([self.plain_terms(len, self.is_exact(node.input_specs.iter()), &term).map_or_else(checked, Ok)?])
    }

    /// The terms, if the machine's own conversion encodes them all. It does for floats that stay finite, and for
    /// integers that fit. Those rise or fall steadily, so their two ends tell.
    fn plain_terms(&self, len: usize, is_exact: bool, term: &(impl Fn(usize) -> Exact + Sync)) -> Option<Column> {
        let ends = [term(0), term(len.checked_sub(1)?)];
        ends.iter().try_for_each(|&end| Encoding::of(self.dtype).encode(end).map(drop))?;
        // A term between the ends is no larger than they are, but for rounding.
        let is_moderate = ends.iter().all(|end| end.nearest().abs() < 2f64.powi(53));
        let integer =
            |i| if let Exact::Integer(integer) = term(i) { integer as u64 } else { unreachable!("they are exact") };
        Some(match self.dtype {
            DType::F32 if is_moderate => tabulated(self.dtype, len, |i| term(i).nearest() as f32),
            DType::F64 if is_moderate => tabulated(self.dtype, len, |i| term(i).nearest()),
            DType::U32 | DType::I32 if is_exact => tabulated(self.dtype, len, |i| integer(i) as u32),
            DType::U64 | DType::I64 if is_exact => tabulated(self.dtype, len, integer),
            _ => return None,
        })
    }

    fn by_step(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let operands = [node.given(0)?, node.given(1)?, node.given(2)?];
        if operands[2].nearest() == 0.0 {
            return Err(Fault::ZeroStep.at(2));
        }
        let (encoding, rises) = (Encoding::of(self.dtype), operands[2].nearest() > 0.0);
        let before_stop = Some(if rises { Ordering::Less } else { Ordering::Greater });
        if self.is_exact(node.input_specs.iter()) {
            let [start, stop, step] = operands.map(Exact::ceiling);
            let steps = ((stop - start + step - step.signum()) / step).clamp(0, usize::MAX as i128) as usize;
            let term = move |i| Exact::Integer(start + step * i as i128);
            let is_kept =
                |i| encoding.rounded(term(i)).is_none_or(|stored| (stored as i128).partial_cmp(&stop) == before_stop);
            return self.terms(node, self.count_kept(steps, is_kept)?, term);
        }
        let [start, stop, step] = operands.map(Exact::nearest);
        let term = move |i| Exact::Float(step.mul_add(i as f64, start));
        let is_before = |value: f64| value.partial_cmp(&stop) == before_stop;
        let is_kept = |i| is_before(term(i).nearest()) && encoding.rounded(term(i)).is_none_or(is_before);
        self.terms(node, self.count_kept(((stop - start) / step).ceil() as usize, is_kept)?, term)
    }

    /// How many of the first `steps` terms are kept. It fails if they do not fit the capacity.
    fn count_kept(&self, steps: usize, is_kept: impl Fn(usize) -> bool) -> Result<usize, Cause> {
        let kept = partition_point(0..steps.min(self.capacity + 1), is_kept);
        if kept > self.capacity {
            return Err(Fault::BeyondCapacity.with(self.capacity, Rule::Steps.broken_by(steps, self.capacity)));
        }
        Ok(kept)
    }

    fn by_count(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (ends, gaps) = ([node.given(0)?, node.given(1)?], self.capacity.max(2) - 1);
        if self.is_exact(node.input_specs.iter()) {
            let ([start, stop], gaps) = (ends.map(Exact::ceiling), gaps as i128);
            let term = move |i| Exact::Integer((start * gaps + (stop - start) * i as i128) / gaps);
            return self.terms(node, self.capacity, term);
        }
        let ([start, stop], count) = (ends.map(Exact::nearest), gaps as f64);
        let span = stop - start;
        self.terms(node, self.capacity, move |i| match i {
            0 => ends[0],
            _ if i == gaps => ends[1],
            // Dividing last keeps a term whole if it should be.
            _ if (span * count).is_finite() => Exact::Float(start + span * i as f64 / count),
            _ => Exact::Float(start / count * (gaps - i) as f64 + stop / count * i as f64),
        })
    }
}

fn tabulated<B: Pod>(dtype: DType, len: usize, element: impl Fn(usize) -> B + Sync) -> Column {
    column_in_chunks(dtype, len, GRAIN, &|first, bytes| {
        // An index of 32 bits is quicker to make a float of.
        let elements = cast_slice_mut(bytes).iter_mut().enumerate();
        elements.for_each(|(i, to)| *to = element((first + i) as u32 as usize));
    })
}

impl Operation for Sequence {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs.iter().try_for_each(Spec::expect_given)?;
        let result = Spec::array(self.dtype, self.capacity);
        result.expect_encodable().map(|()| smallvec![result])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let operands = node.inputs;
        let len = if self.has_step { node.counted_length() } else { Length::Known(self.capacity) };
        let (out, grid) = (node.allocate(len).values(), node.index_grid(self.capacity));
        let args = SequenceArgs {
            out,
            encoding: Encoding::of(self.dtype).into(),
            out_len: len.word(),
            capacity: self.capacity as u32,
            is_exact: self.is_exact(operands.iter().map(|operand| &operand.spec)),
            start: Given::of(&operands[0]),
            stop: Given::of(&operands[1]),
            step: Given::of(&operands[operands.len() - 1]),
        };
        node.launch(if self.has_step { kernels::ARANGE } else { kernels::LINSPACE }, grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        if self.has_step { self.by_step(node) } else { self.by_count(node) }
    }
}
