//! The maximum and the histogram of an array.

use bytemuck::Pod;
use half::{bf16, f16};
use rayon::prelude::*;
use smallvec::smallvec;

use crate::data::{Array, Column, DType, Element, Kind, Scalar, Spec};
use crate::error::{Cause, Fault, Result};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Source, Specs, Values};
use crate::kernels::{self, HistogramArgs, MaxArgs, Move, Ranking};
use crate::launch::{Length, Lowering};
use crate::ops::support::{GRAIN, InGrains, check_each};

impl Graph {
    /// The greatest of some integers or floats, or NaN if any is. −0 is less than 0. An empty array fails the run.
    pub fn reduce_max<T: Element + PartialOrd>(
        &mut self,
        array: impl Source<Data = Array<T>>,
    ) -> Result<Node<Scalar<T>>> {
        self.apply(Op::reduce_max(), &[array.port()])
    }

    /// How often each number below `bins` occurs. Any other number fails the run.
    pub fn histogram(&mut self, array: impl Source<Data = Array<u32>>, bins: u32) -> Result<Node<Array<u32>>> {
        self.apply(Op::histogram(bins), &[array.port()])
    }
}

impl Op {
    /// See [`Graph::reduce_max`].
    pub fn reduce_max() -> Self {
        Self::new(ReduceMax)
    }

    /// See [`Graph::histogram`].
    pub fn histogram(bins: u32) -> Self {
        Self::new(Histogram { bins })
    }
}

/// Maps the bits of any integer or float to an unsigned integer of the same order, in which NaN is the greatest.
impl Ranking {
    fn of(array: &Spec) -> Result<Self, Cause> {
        let infinity = match array.dtype {
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => return Ok(Self { sign: 0, infinity: 0 }),
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
            DType::F16 => f16::INFINITY.to_bits().into(),
            DType::BF16 => bf16::INFINITY.to_bits().into(),
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
            _ => return Err(array.mismatch("an Array of integers, f16, bf16, f32 or f64")),
        };
        Ok(Self { sign: 1 << (8 * array.dtype.size() - 1), infinity })
    }

    fn rank(&self, bits: u64) -> u64 {
        let all_bits = self.sign | self.sign.wrapping_sub(1);
        match self.infinity {
            0 => bits ^ self.sign,
            infinity if bits & !self.sign > infinity => all_bits,
            _ => bits ^ if bits & self.sign != 0 { all_bits } else { self.sign },
        }
    }

    fn greatest<B: Pod + Into<u64> + Sync>(&self, column: &Column) -> Option<Column> {
        let elements = column.bits::<B>().par_iter().in_grains(GRAIN);
        Some(Column::from_bits(column.dtype(), vec![*elements.max_by_key(|&&bits| self.rank(bits.into()))?]))
    }
}

#[derive(Debug)]
struct ReduceMax;

impl Operation for ReduceMax {
    fn name(&self) -> &str {
        "reduce_max"
    }

    fn arity(&self) -> usize {
        1
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_array()?;
        Ranking::of(&inputs[0])?;
        Ok(smallvec![Spec::scalar(inputs[0].dtype)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let array = &node.inputs[0];
        let ranking = Ranking::of(&array.spec).expect("`infer` checked the type");
        let elements = Move::values(array, &node.allocate(Length::Known(1)));
        let (greatest, finished, grid) = (node.counters(2), node.counters(1), node.map_grid(array.spec.capacity));
        node.launch(kernels::REDUCE_MAX, grid, MaxArgs { elements, len: array.len, ranking, greatest, finished });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (array, ranking) = (node.column(0), Ranking::of(&node.input_specs[0])?);
        let greatest = match array.dtype().size() {
            1 => ranking.greatest::<u8>(array),
            2 => ranking.greatest::<u16>(array),
            4 => ranking.greatest::<u32>(array),
            _ => ranking.greatest::<u64>(array),
        };
        node.results([greatest.ok_or(Fault::Empty.at(0))?])
    }
}

#[derive(Debug)]
struct Histogram {
    bins: u32,
}

impl Operation for Histogram {
    fn name(&self) -> &str {
        "histogram"
    }

    fn arity(&self) -> usize {
        1
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect(Kind::Array, DType::U32)?;
        Ok(smallvec![Spec::array(DType::U32, self.bins as usize)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (array, counts) = (&node.inputs[0], node.allocate(Length::Known(self.bins as usize)).values());
        node.fill_words(counts, self.bins as usize, 0);
        let args = HistogramArgs { values: array.values(), len: array.len, counts, bins: self.bins };
        node.launch(kernels::HISTOGRAM, node.map_grid(array.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let numbers: &[u32] = node.column(0).as_slice();
        check_each(numbers.len(), |i| (numbers[i] >= self.bins).then_some(Fault::OutOfRange))?;
        let mut counts = vec![0u32; self.bins as usize];
        numbers.iter().for_each(|&number| counts[number as usize] += 1);
        node.results([counts.into()])
    }
}
