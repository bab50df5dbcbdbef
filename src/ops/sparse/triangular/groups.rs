//! Rows grouped by level.

use crate::data::{Array, DType, Order, Scalar};
use crate::error::Rule;
use crate::kernels::{self, Keys, LevelOffsetsArgs, LevelRowsArgs, MatrixShape};
use crate::ops::array::Sort;
use crate::ops::expression::IntoExpr;
use crate::ops::support::check_below;
use crate::ops::support::prelude::*;

/// What [`Graph::group_by_level`] makes. Its fields are in the order of the op's output ports.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LevelGroups {
    /// The number of levels: one more than the highest, or 0 if there are no rows.
    pub count: Node<Scalar<u32>>,
    /// Where each level starts in `rows`, and then where the last one ends.
    pub offsets: Node<Array<u32>>,
    /// The rows, one level after another, and ascending within each.
    pub rows: Node<Array<u32>>,
}

impl Graph {
    /// Groups the rows by their [`levels`](Self::levels), or by any other labels. One that is not less than the
    /// number of rows fails the run.
    pub fn group_by_level(&mut self, levels: impl IntoExpr<Data = Array<u32>>) -> Result<LevelGroups> {
        let (count, offsets, rows) = self.apply(Op::group_by_level(), levels)?;
        Ok(LevelGroups { count, offsets, rows })
    }
}

declare_ops! {
    group_by_level(), arity 1 => GroupByLevel;
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct GroupByLevel;

impl Operation for GroupByLevel {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_indices()?;
        let rows = Spec::array(DType::U32, inputs[0].capacity);
        Ok(smallvec![Spec::scalar(DType::U32), rows.with_capacity(rows.capacity + 1).with_order(Order::Sorted), rows])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (levels, offsets_len) = (&node.inputs[0], node.counted_length());
        let [count, offsets, rows] = [Length::Known(1), offsets_len, levels.len].map(|len| node.allocate(len).values());
        let (capacity, width) = (levels.spec.capacity, size_of::<u32>());
        let (numbers, sorted_levels) = (node.scratch(capacity * width), node.scratch(capacity * width));
        let grid = node.map_grid(capacity);
        node.launch(
            kernels::LEVEL_ROWS,
            grid,
            LevelRowsArgs { levels: levels.values(), len: levels.len, rows: numbers },
        );

        let sort = Sort {
            keys: Keys::of(levels),
            values: numbers,
            value_bytes: width,
            len: levels.len,
            capacity,
            bits: 0..usize::BITS - capacity.saturating_sub(1).leading_zeros(),
            limits: (1, u64::MAX),
            shape: MatrixShape::default(),
            is_tagged: false,
            idle_bits: 0,
        };
        let spare = sort.scratch(node);
        sort.lower(node, (Keys::unsigned(sorted_levels, width), rows), spare);
        let offsets_len = offsets_len.counted_word();
        let args = LevelOffsetsArgs { sorted_levels, len: levels.len, count, offsets, offsets_len };
        node.launch(kernels::LEVEL_OFFSETS, grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let levels: &[u32] = node.column(0).as_slice();
        check_below(Rule::Value, levels, levels.len())?;
        let count = levels.iter().max().map_or(0, |highest| highest + 1);

        // Each offset starts at its level's end, and moves down as the level is filled from the back.
        let mut offsets = vec![0u32; count as usize + 1];
        levels.iter().for_each(|&level| offsets[level as usize] += 1);
        (1..offsets.len()).for_each(|level| offsets[level] += offsets[level - 1]);
        let mut rows = vec![0u32; levels.len()];
        for (row, &level) in levels.iter().enumerate().rev() {
            offsets[level as usize] -= 1;
            rows[offsets[level as usize] as usize] = row as u32;
        }
        node.results([vec![count].into(), offsets.into(), rows.into()])
    }
}
