//! Reading dense arrays at indices.

mod addressing;
mod cpu;

use self::addressing::Addressing;
use self::cpu::Reader;
use crate::abi;
use crate::data::{Array, DType, Dense, Element, IndexType, Kind, Order, Value};
use crate::error::{Fault, Number, Rule};
use crate::kernels::{self, Divisor, GatherArgs, Indexed, Move, Walked, by_width};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{Full, check_limits, common_capacity};

/// How a gather reads its source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct GatherOptions {
    zero_fill: bool,
    view: Option<View>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct View {
    origin: u32,
    /// The size and the stride of each.
    dimensions: Vec<(u32, i64)>,
}

impl GatherOptions {
    /// The source as it is, and a failed run for an index out of range.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether an index out of range, as every negative one is, gives zeros rather than a failed run.
    pub fn zero_fill(self, zero_fill: bool) -> Self {
        Self { zero_fill, ..self }
    }

    /// Reads the source's elements, whatever its shape, as an array with these `(size, stride)` dimensions: position
    /// `(i, j, …)` is element `origin + i · stride₀ + j · stride₁ + …`. Nothing is copied.
    ///
    /// A stride may be zero or negative. A view that leaves the source fails the call, or the run if only that knows
    /// the source's size. The transpose of a 2×3 matrix is `strided(0, &[(3, 1), (2, 3)])`.
    pub fn strided(self, origin: u32, dimensions: &[(u32, i64)]) -> Self {
        Self { view: Some(View { origin, dimensions: dimensions.into() }), ..self }
    }
}

impl Graph {
    /// `source[i]` for each `i` of `indices`, such as a sort's permutation. It is [`gather_along`](Self::gather_along)
    /// the first dimension, with the default options.
    pub fn gather<S: Full, I: Full<Element: IndexType>>(
        &mut self,
        source: impl IntoExpr<Data = S>,
        indices: impl IntoExpr<Data = I>,
    ) -> Result<Node<I::Of<S::Element>>> {
        self.apply(Op::gather(), (source, indices))
    }

    /// One element for each index, which replaces one of its own coordinates: along dimension 1,
    /// `result[i][j][k] = source[i][indices[i][j][k]][k]`.
    ///
    /// The result has the shape of `indices`. They must have the source's rank, and be no larger in any other
    /// dimension. The first index that is out of range fails the run, unless `options` say otherwise.
    pub fn gather_along<S: Full, I: Full<Element: IndexType>>(
        &mut self,
        source: impl IntoExpr<Data = S>,
        indices: impl IntoExpr<Data = I>,
        dimension: usize,
        options: GatherOptions,
    ) -> Result<Node<I::Of<S::Element>>> {
        self.apply(Op::gather_along(dimension, options), (source, indices))
    }

    /// One slice for each tuple of `depth` indices into the source's first dimensions: at depth 2,
    /// `result[t] = source[tuples[t][0]][tuples[t][1]]`.
    ///
    /// The last dimension of `tuples` must be `depth`, and the source's remaining dimensions replace it in the result.
    /// A plain list of indices has depth 1, and picks rows. The first tuple that is out of range fails the run, unless
    /// `options` say otherwise.
    pub fn gather_nd<S: Full>(
        &mut self,
        source: impl IntoExpr<Data = S>,
        tuples: impl IntoExpr<Data: Full<Element: IndexType>>,
        depth: usize,
        options: GatherOptions,
    ) -> Result<Node<Dense<S::Element>>> {
        self.apply(Op::gather_nd(depth, options), (source, tuples))
    }

    /// `source[rows[i]][cols[i]]` for each `i`, from a source of two dimensions.
    ///
    /// Lists of different lengths fail the run. So does the first position that is out of range, unless `options` say
    /// otherwise.
    pub fn gather_2d<S: Full, I: Element + IndexType>(
        &mut self,
        source: impl IntoExpr<Data = S>,
        rows: impl IntoExpr<Data = Array<I>>,
        cols: impl IntoExpr<Data = Array<I>>,
        options: GatherOptions,
    ) -> Result<Node<Array<S::Element>>> {
        self.apply(Op::gather_2d(options), (source, rows, cols))
    }
}

declare_ops! {
    gather(), arity 2 => Gather { indexing: Indexing::Along(0), options: GatherOptions::new() };
    gather_nd(depth: usize, options: GatherOptions), arity 2 => Gather { indexing: Indexing::Tuples(depth), options };
    gather_2d(options: GatherOptions), arity 3 => Gather { indexing: Indexing::RowsAndCols, options };
}

impl Op {
    /// See [`Graph::gather_along`].
    pub fn gather_along(dimension: usize, options: GatherOptions) -> Self {
        Self::new("gather", 2, Gather { indexing: Indexing::Along(dimension), options })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Indexing {
    Along(usize),
    Tuples(usize),
    RowsAndCols,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gather {
    indexing: Indexing,
    options: GatherOptions,
}

impl Gather {
    /// Whether this is what [`Graph::gather`] adds.
    pub fn is_plain(&self) -> bool {
        self.indexing == Indexing::Along(0) && self.options == GatherOptions::new()
    }

    fn addressing(&self, source: &Spec, indices: &Spec) -> Result<Addressing, Cause> {
        Addressing::new(self.indexing, self.options.view.as_ref(), source, indices)
    }

    /// The operand that holds index `axis` of each tuple, and where in it the first tuple's is.
    fn list_of(&self, axis: usize) -> (usize, usize) {
        if self.indexing == Indexing::RowsAndCols { (1 + axis, 0) } else { (1, axis) }
    }

    /// What errors call index `axis` of a tuple.
    fn rule_of(&self, axis: usize) -> Rule {
        if self.indexing == Indexing::RowsAndCols { [Rule::Row, Rule::Column][axis] } else { Rule::Index }
    }

    /// Whether row `i` of the result comes from row `i` of the source, which a run may find to have fewer.
    fn pairs_rows(&self) -> bool {
        matches!(self.indexing, Indexing::Along(1..)) && self.options.view.is_none()
    }
}

impl Operation for Gather {
    fn needs_exact_sizes(&self) -> bool {
        !self.is_plain()
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (source, indices) = (inputs[0], inputs[1].with_capacity(common_capacity(&inputs[1..])));
        source.expect_full()?;
        indices.expect_full()?;
        if !indices.dtype.is_index() {
            return Err(indices.mismatch("indices of i32, i64, u32 or u64"));
        }
        if self.indexing == Indexing::RowsAndCols {
            inputs[1..].iter().try_for_each(|list| list.expect(Kind::Array, indices.dtype))?;
        }
        let addressing = self.addressing(&source, &indices)?;
        let is_array = indices.kind == Kind::Array && !matches!(self.indexing, Indexing::Tuples(_));
        if source.dtype != DType::Key {
            let dense = Spec::dense(source.dtype, &addressing.result_shape)?;
            return Ok(smallvec![if is_array { Spec::array(source.dtype, dense.capacity) } else { dense }]);
        }
        // Ops trust keys to lie within a shape, which only an array remembers, and which may not hold even zero.
        if !is_array || self.options.zero_fill {
            return Err(Cause::Invalid("keys can be gathered only into an Array, and without zero-fill".into()));
        }
        Ok(smallvec![source.with_capacity(indices.capacity).with_order(Order::Unknown)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (operands, rows) = (node.inputs, node.common_length(&node.inputs[1..]));
        let (source, result) = (&operands[0], node.allocate(rows));
        let indices = operands[1].spec.with_capacity(result.spec.capacity);
        let mut addressing = self.addressing(&source.spec, &indices).expect("`infer` found the addressing");
        let elements = Move::new(source.values(), result.values(), addressing.widen(source.spec.dtype.size()));
        let rows_needed = if self.pairs_rows() { rows } else { Length::Known(addressing.rows_viewed) };
        let greatest_index = if indices.dtype == DType::I32 { i32::MAX as u32 } else { u32::MAX };

        let walked = |axis: usize| {
            let (size, stride) = addressing.walked.get(axis).copied().unwrap_or_default();
            Walked { by_size: Divisor::of(size), size, stride: stride as u32 }
        };
        let indexed = |axis: usize| {
            let Some(&(size, stride)) = addressing.indexed.get(axis) else { return Indexed::default() };
            let size = if axis == 0 && addressing.indexes_rows { source.len } else { Length::Known(size as usize) };
            let (port, first) = self.list_of(axis);
            let list = operands[port].values().plus(first * indices.dtype.size());
            Indexed { indices: Some(list), size, stride: stride as u32, rule: self.rule_of(axis) as u32 }
        };
        let args = GatherArgs {
            elements,
            source_rows: source.len,
            rows_needed,
            rows,
            by_slice_len: Divisor::of(addressing.slice_len),
            slice_len: addressing.slice_len,
            tuples_per_row: addressing.tuples_per_row,
            tuple_stride: addressing.tuple_stride,
            greatest_index,
            index_type: indices.dtype as u32,
            origin: addressing.origin,
            zero_fills: self.options.zero_fill,
            walked_count: addressing.walked.len() as u32,
            indexed_count: addressing.indexed.len() as u32,
            walked: std::array::from_fn(walked),
            indexed: std::array::from_fn(indexed),
        };
        let work = indices.capacity * addressing.tuples_per_row as usize * addressing.slice_len.max(1) as usize;
        node.launch(by_width!(gather, indices.dtype.size()), grid_for(work), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (source, rows) = (&node.inputs[0], node.common_length(1..node.inputs.len())?);
        // Capacities shape the addressing, as they do the kernel's. Only the lengths are this run's.
        let indices = node.input_specs[1].with_capacity(node.output_specs[0].capacity);
        let mut addressing = self.addressing(&node.input_specs[0], &indices)?;
        let needed = if self.pairs_rows() { rows } else { addressing.rows_viewed };
        if source.len() < needed {
            return Err(Fault::BeyondSource.with(source.len(), Rule::RowsNeeded.broken_by(needed, source.len())));
        }
        if addressing.indexes_rows {
            addressing.indexed[0].0 = source.len() as u32;
        }

        let lists = (0..addressing.indexed.len()).map(|axis| self.list_of(axis));
        let reader = Reader::new(&addressing, lists.map(|(port, first)| (node.column(port), first)));
        let tuples = rows * addressing.tuples_per_row as usize;
        let (gathered, is_in_range) = reader.gather(source.values(), tuples);
        if !self.options.zero_fill && !is_in_range {
            check_limits(tuples, |tuple| {
                let (axis, index, size) = reader.first_outside(tuple)?;
                Some(self.rule_of(axis).broken_by(Number::of_bits(indices.dtype, index as u64), size))
            })?;
        }
        Ok(smallvec![Value::from_columns(node.output_specs[0].with_capacity(rows), [gathered])])
    }
}

/// Moves each of `len` elements, of at most `capacity`, from the place that `order` gives it. It is one step of an op.
pub(crate) fn lower_permutation(node: &mut Lowering<'_>, elements: Move, order: Pointer, len: Length, capacity: usize) {
    let mut args = GatherArgs {
        elements,
        rows: len,
        by_slice_len: Divisor::of(1),
        slice_len: 1,
        tuples_per_row: 1,
        tuple_stride: 1,
        greatest_index: u32::MAX,
        index_type: DType::U32 as u32,
        indexed_count: 1,
        ..GatherArgs::default()
    };
    args.indexed[0] = Indexed { indices: Some(order), size: len, stride: 1, rule: Rule::Index as u32 };
    node.launch(kernels::gather::U32, grid_for(capacity), args);
}

fn grid_for(elements: usize) -> Grid {
    Grid::new(elements.div_ceil((abi::GATHER_THREADS * abi::GATHER_ITEMS) as usize), abi::GATHER_THREADS)
}

impl Divisor {
    fn of(divisor: u32) -> Self {
        Self { reciprocal: u64::MAX / u64::from(divisor.max(1)) }
    }
}
