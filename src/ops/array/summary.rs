//! The maximum and the histogram of an array.

use bytemuck::Pod;
use rayon::prelude::*;
use smallvec::smallvec;

use crate::data::{Array, Column, DType, Element, Scalar, Spec};
use crate::error::{Cause, Fault, Result, Rule};
use crate::graph::{CpuNode, Graph, Node, Op, Operation, Specs, Values, declare_ops};
use crate::kernels::{self, HistogramArgs, MaxArgs, Move};
use crate::launch::{Length, Lowering};
use crate::ops::expression::IntoExpr;
use crate::ops::support::{GRAIN, InGrains, Ranking, check_below};

impl Graph {
    /// The greatest of some integers or floats, or NaN if any is. −0 is less than 0. An empty array fails the run.
    pub fn reduce_max<T: Element + PartialOrd>(
        &mut self,
        array: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Node<Scalar<T>>> {
        self.apply(Op::reduce_max(), array)
    }

    /// How often each number below `bins` occurs. Any other number fails the run.
    pub fn histogram(&mut self, array: impl IntoExpr<Data = Array<u32>>, bins: u32) -> Result<Node<Array<u32>>> {
        self.apply(Op::histogram(bins), array)
    }
}

declare_ops! {
    reduce_max(), arity 1 => ReduceMax;
    histogram(bins: u32), arity 1 => Histogram { bins };
}

fn greatest<B: Pod + Into<u64> + Sync>(column: &Column) -> Option<Column> {
    let (elements, ranking) = (column.bits::<B>().par_iter().in_grains(GRAIN), Ranking::of(column.dtype()));
    Some(Column::from_bits(column.dtype(), vec![*elements.max_by_key(|&&bits| ranking.rank(bits.into()))?]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ReduceMax;

impl Operation for ReduceMax {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_array()?;
        inputs[0].expect_numeric_values()?;
        Ok(smallvec![Spec::scalar(inputs[0].dtype)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let array = &node.inputs[0];
        let dtype = array.spec.dtype as u32;
        let elements = Move::values(array, &node.allocate(Length::Known(1)));
        let (greatest, finished, grid) = (node.counters(2), node.counters(1), node.map_grid(array.spec.capacity));
        node.launch(kernels::REDUCE_MAX, grid, MaxArgs { elements, len: array.len, dtype, greatest, finished });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let array = node.column(0);
        let greatest = match array.dtype().size() {
            1 => greatest::<u8>(array),
            2 => greatest::<u16>(array),
            4 => greatest::<u32>(array),
            _ => greatest::<u64>(array),
        };
        node.results([greatest.ok_or(Fault::Empty.at(0))?])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Histogram {
    bins: u32,
}

impl Operation for Histogram {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_indices()?;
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
        check_below(Rule::Value, numbers, self.bins as usize)?;
        let mut counts = vec![0u32; self.bins as usize];
        numbers.iter().for_each(|&number| counts[number as usize] += 1);
        node.results([counts.into()])
    }
}
