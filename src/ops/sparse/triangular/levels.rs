//! The level of each row.

use super::{HostTriangle, order_of};
use crate::abi;
use crate::data::{Array, DType, Kind, Sparse, Triangle};
use crate::kernels::{self, DeviceTriangle, LevelsArgs};
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::support::prelude::*;

impl Graph {
    /// The level of each row of a square matrix: one more than the highest level among the rows that it depends on,
    /// or 0 if there are none. Rows of one level can be solved together.
    ///
    /// A row depends on the column of each entry that it stores in `triangle`, whatever the value. Any format but
    /// [`Csr`](crate::Csr) is first [converted](Self::to_csr).
    pub fn levels(&mut self, matrix: impl Source<Data: Sparse>, triangle: Triangle) -> Result<Node<Array<u32>>> {
        self.apply(Op::levels(triangle), matrix)
    }
}

declare_ops! {
    levels(triangle: Triangle), arity 1 => Levels(triangle);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Levels(Triangle);

impl Operation for Levels {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        Some("nn->n")
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(DType::U32, order_of(&inputs[0])?)])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Convert::before(*self, inputs, Kind::Csr)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let triangle = DeviceTriangle::of(&node.inputs[0], self.0);
        let (levels, ticket) = (node.allocate(Length::Known(triangle.rows as usize)).values(), node.counters(1));
        node.fill_words(levels, triangle.rows as usize, u32::MAX);
        let (long_rows, grid) = triangle.share_out(node, None, abi::LEVELS_PIECE, abi::LEVELS_BLOCKS_PER_SM);
        node.launch(kernels::LEVELS, grid, LevelsArgs { triangle, levels, ticket, long_rows });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let triangle = HostTriangle::new(&node.inputs[0], self.0);
        let mut levels = vec![0u32; triangle.rows().len()];
        for row in triangle.rows() {
            levels[row] = triangle.dependencies(row).map(|(_, col)| levels[col] + 1).max().unwrap_or(0);
        }
        node.results([levels.into()])
    }
}
