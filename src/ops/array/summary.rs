//! The maximum and the histogram of an array.

use crate::data::{Array, DType, Element, Scalar};
use crate::error::Rule;
use crate::kernels::{self, HistogramArgs};
use crate::ops::expression::{IntoExpr, Reduced};
use crate::ops::support::check_below;
use crate::ops::support::prelude::*;

impl Graph {
    /// [`array.max()`](crate::Expr::max) as a node. An empty array fails the run.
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
    reduce_max(), arity 1 => Decomposition::new(reduce_max);
    histogram(bins: u32), arity 1 => Histogram { bins };
}

fn reduce_max(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    steps.spec(operands[0]).expect_array()?;
    steps.spec(operands[0]).expect_numeric_values()?;
    steps.ports_of(Reduced::whole(steps.tree_of(operands[0])).max())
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
