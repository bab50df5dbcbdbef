//! Changing each value alone. Positions are shared with the operand, not copied.

use rayon::prelude::*;
use smallvec::smallvec;

use super::Coalesce;
use super::checks::GRAIN;
use super::offsets::list;
use crate::abi;
use crate::data::{
    Arithmetic, Array, Column, Coo, Csc, Csr, DType, Data, Dense, Element, Kind, Number, Order, Scalar, Sparse, Spec,
    Value, with_number,
};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Prerequisite, Source, Specs, Values};
use crate::launch::{Argument, Arguments, DeviceValue, Lowering, Pointer};

/// A container with one value at each position that it stores: [`Array`], [`Dense`], [`Coo`], [`Csr`] or [`Csc`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Array`, `Dense`, `Coo`, `Csr` or `Csc`",
    note = "`Triplets` may repeat a position: `coalesce` them first"
)]
pub trait Valued: Data {}

macro_rules! valued {
    ($($name:ident),*) => {$(
        impl<T: Element> Valued for $name<T> {}
    )*};
}

valued!(Array, Dense, Coo, Csr, Csc);

/// A container with a value at every position: [`Dense`], or [`Array`], which has one dimension.
pub trait Full: Valued {}

impl<T: Element> Full for Array<T> {}
impl<T: Element> Full for Dense<T> {}

/// A function of one real float. Each is computed in `f64` and then rounded, and follows IEEE 754 at 0 and below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Unary {
    /// |x|.
    Abs = abi::UNARY_ABS,
    /// √x.
    Sqrt = abi::UNARY_SQRT,
    /// 1 ÷ x.
    Reciprocal = abi::UNARY_RECIPROCAL,
    /// 1 ÷ √x.
    #[doc(alias = "rsqrt")]
    ReciprocalSqrt = abi::UNARY_RECIPROCAL_SQRT,
}

impl Graph {
    /// Multiplies each stored value by `factor`. Next to a merge it costs no pass of its own.
    pub fn scale<T: Number, D: Valued<Element = T>>(
        &mut self,
        operand: impl Source<Data = D>,
        factor: impl Source<Data = Scalar<T>>,
    ) -> Result<Node<D>> {
        self.apply(Op::scale(), &[operand.port(), factor.port()])
    }

    /// Multiplies row `i` by `factors[i]`. The run fails unless there is one factor for each row.
    pub fn scale_rows<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        factors: impl Source<Data = Array<M::Element>>,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::scale_rows(), &[matrix.port(), factors.port()])
    }

    /// Multiplies column `j` by `factors[j]`. The run fails unless there is one factor for each column.
    pub fn scale_cols<M: Sparse<Element: Number>>(
        &mut self,
        matrix: impl Source<Data = M>,
        factors: impl Source<Data = Array<M::Element>>,
    ) -> Result<Node<M::Sorted>> {
        self.apply(Op::scale_cols(), &[matrix.port(), factors.port()])
    }

    /// Applies `function` to each stored value, which must be an `f16`, `bf16`, `f32` or `f64`.
    pub fn map<D: Valued<Element: Number>>(
        &mut self,
        operand: impl Source<Data = D>,
        function: Unary,
    ) -> Result<Node<D>> {
        self.apply(Op::map(function), &[operand.port()])
    }
}

impl Op {
    /// See [`Graph::scale`].
    pub fn scale() -> Self {
        Self::new(Scale)
    }

    /// See [`Graph::scale_rows`].
    pub fn scale_rows() -> Self {
        Self::new(ScaleLines::Rows)
    }

    /// See [`Graph::scale_cols`].
    pub fn scale_cols() -> Self {
        Self::new(ScaleLines::Cols)
    }

    /// See [`Graph::map`].
    pub fn map(function: Unary) -> Self {
        Self::new(Map(function))
    }
}

/// The result of changing the values of a [`Valued`] operand.
fn revalued(operand: Spec) -> Result<Specs, Cause> {
    if matches!(operand.kind, Kind::Scalar | Kind::Triplets) {
        return Err(operand.mismatch("an Array, Dense, Coo, Csr or Csc"));
    }
    operand.expect_number_values()?;
    Ok(smallvec![operand.with_order(Order::Unknown)])
}

/// The kernels' `Values`: the first operand's, and where the result's go.
struct Change<'a> {
    from: &'a DeviceValue,
    to: Pointer,
}

impl<'a> Change<'a> {
    fn new(node: &mut Lowering<'a>) -> Self {
        let from = &node.inputs[0];
        Self { from, to: node.allocate_values(from).values() }
    }
}

impl Argument for Change<'_> {
    fn write(&self, arguments: &mut Arguments) {
        let DeviceValue { spec, len, .. } = self.from;
        arguments.push_struct(&[&self.from.values(), &self.to, len, &(spec.row_len() as u32), &(spec.dtype as u32)]);
    }
}

impl CpuNode<'_> {
    /// The one result: the first operand's positions, with these values.
    pub(super) fn with_values(&self, values: Column) -> Result<Values, Cause> {
        let (operand, spec) = (&self.inputs[0], self.output_specs[0]);
        let positions = operand.columns()[..operand.columns().len() - 1].iter().cloned();
        Ok(smallvec![Value::from_columns(spec.with_capacity(operand.len()), positions.chain([values]))])
    }

    /// The same, with `change(index, value)` in place of each of the first operand's values.
    fn changing<T: Element>(&self, change: impl Fn(usize, T) -> T + Sync) -> Result<Values, Cause> {
        self.with_values(changed(self.column(0), change))
    }
}

fn changed<T: Element>(values: &Column, change: impl Fn(usize, T) -> T + Sync) -> Column {
    let values = values.as_slice::<T>().par_iter().with_min_len(GRAIN).enumerate();
    values.map(|(i, &value)| change(i, value)).collect::<Vec<_>>().into()
}

/// Multiplies value `i` by factor `lines[i]`, or without `lines` by the only factor.
pub(super) fn scale_on_cpu(values: &Column, factors: &Column, lines: Option<&[u32]>) -> Column {
    with_number!(values.dtype(), T => {
        let factors = factors.as_slice::<T>();
        changed(values, |i, value| factors[lines.map_or(0, |lines| lines[i] as usize)].times(value))
    })
}

#[derive(Debug)]
pub(crate) struct Scale;

impl Operation for Scale {
    fn name(&self) -> &str {
        "scale"
    }

    fn arity(&self) -> usize {
        2
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let scaled = revalued(inputs[0])?;
        inputs[1].expect(Kind::Scalar, inputs[0].dtype).map(|()| scaled)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (change, spec) = (Change::new(node), node.inputs[0].spec);
        let packs = spec.elements() * spec.dtype.size() / abi::PACK_BYTES as usize;
        node.launch("scale", node.map_grid(packs), &[&change, &node.inputs[1].scalar()]);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.with_values(scale_on_cpu(node.column(0), node.column(1), None))
    }
}

/// Each variant is the index of its dimension in a shape.
#[derive(Clone, Copy, Debug)]
enum ScaleLines {
    Rows,
    Cols,
}

impl ScaleLines {
    /// Whether the lines to scale are those that the matrix is sorted by, and not its indices.
    fn are_major(self, matrix: &Spec) -> bool {
        matches!(self, Self::Cols) == (matrix.kind == Kind::Csc)
    }
}

impl Operation for ScaleLines {
    fn name(&self) -> &str {
        ["scale_rows", "scale_cols"][*self as usize]
    }

    fn arity(&self) -> usize {
        2
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        let scaled = revalued(if inputs[0].is_compressed() { inputs[0] } else { inputs[0].with_kind(Kind::Coo) })?;
        inputs[1].expect(Kind::Array, inputs[0].dtype).map(|()| scaled)
    }

    fn prerequisite(&self, inputs: &[Spec]) -> Option<Prerequisite> {
        Coalesce::before(&inputs[..1])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, factors) = (&node.inputs[0], &node.inputs[1]);
        node.require_length(factors, matrix.spec.shape[*self as usize] as usize);
        let (change, grid) = (Change::new(node), node.map_grid(matrix.spec.capacity));
        let line_of_each = if self.are_major(&matrix.spec) { node.list(matrix).parts[0] } else { matrix.parts[1] };
        node.launch("scale_lines", grid, &[&change, &line_of_each, &factors.values()]);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        node.require_length(1, matrix.spec().shape[*self as usize] as usize)?;
        let line_of_each =
            if self.are_major(matrix.spec()) { list(matrix).columns()[0].clone() } else { matrix.columns()[1].clone() };
        node.with_values(scale_on_cpu(node.column(0), node.column(1), Some(line_of_each.as_slice())))
    }
}

#[derive(Debug)]
struct Map(Unary);

impl Map {
    fn evaluate(&self, x: impl Into<f64>) -> f64 {
        let x = x.into();
        match self.0 {
            Unary::Abs => x.abs(),
            Unary::Sqrt => x.sqrt(),
            Unary::Reciprocal => x.recip(),
            Unary::ReciprocalSqrt => x.sqrt().recip(),
        }
    }
}

impl Operation for Map {
    fn name(&self) -> &str {
        "map"
    }

    fn arity(&self) -> usize {
        1
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        match inputs[0].dtype {
            DType::F16 | DType::BF16 | DType::F32 | DType::F64 => revalued(inputs[0]),
            _ => Err(inputs[0].mismatch("values of f16, bf16, f32 or f64")),
        }
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let change = Change::new(node);
        node.launch("unary", node.map_grid(change.from.spec.elements()), &[&change, &(self.0 as u32)]);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        match node.column(0).dtype() {
            DType::F16 => node.changing(|_, x| half::f16::from_f32(self.evaluate(x) as f32)),
            DType::BF16 => node.changing(|_, x| half::bf16::from_f32(self.evaluate(x) as f32)),
            DType::F32 => node.changing(|_, x| self.evaluate(x) as f32),
            _ => node.changing(|_, x| self.evaluate(x)),
        }
    }
}
