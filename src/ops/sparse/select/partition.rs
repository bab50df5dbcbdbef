//! Grouping a matrix's entries by the range of positions that each lies in.

use rayon::prelude::*;

use crate::data::{Array, DType, Entries, Kind, Order, Value};
use crate::kernels::{self, FindCutsArgs, FindPartsArgs, Keys, Move, SplitMatrix};
use crate::ops::array::{Sort, sorted_order};
use crate::ops::dense::lower_permutation;
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, HostKeys, InGrains, check_range, partition_point, pick};

impl Graph {
    /// Groups the entries into the ranges of positions between `splitters`, and says where each range but the first
    /// starts: for each splitter, the number of entries below it.
    ///
    /// A splitter is `row << 32 | column`. Entries keep their order within a range, so a [`Coo`](crate::Coo) is not
    /// copied. A splitter less than the one before, or an entry out of range, fails the run.
    pub fn partition<M: Entries>(
        &mut self,
        matrix: impl Source<Data = M>,
        splitters: impl IntoExpr<Data = Array<u64>>,
    ) -> Result<(Node<M>, Node<Array<u32>>)> {
        self.apply(Op::partition(), (matrix, splitters))
    }
}

declare_ops! {
    partition(), arity 2 => Partition;
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Partition;

impl Operation for Partition {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_entries()?;
        inputs[1].expect(Kind::Array, DType::U64)?;
        Ok(smallvec![inputs[0], Spec::array(DType::U32, inputs[1].capacity).with_order(Order::Sorted)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, splitters) = (&node.inputs[0], &node.inputs[1]);
        node.require_order(splitters, Order::Sorted, None);
        let grouped = match matrix.spec.kind {
            Kind::Coo => node.alias(matrix.parts.clone(), matrix.len),
            _ => group(node, matrix, splitters),
        };
        let cuts = node.allocate(splitters.len).values();
        let args = FindCutsArgs { split: SplitMatrix::new(&grouped, splitters), cuts };
        node.launch(kernels::FIND_CUTS, node.map_grid(splitters.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (matrix, splitters) = (&node.inputs[0], node.column(1).as_slice::<u64>());
        node.require_order(1, Order::Sorted, None)?;
        let grouped = match matrix.spec().kind {
            Kind::Coo => matrix.clone(),
            _ => group_on_cpu(matrix, splitters)?,
        };
        let positions = HostKeys::of(&grouped);
        let cut = |&splitter| partition_point(0..grouped.len(), |i| positions.get(i) < splitter) as u32;
        node.results(grouped.columns().iter().cloned().chain([Vec::from_iter(splitters.iter().map(cut)).into()]))
    }
}

impl SplitMatrix {
    fn new(DeviceValue { parts, len, .. }: &DeviceValue, splitters: &DeviceValue) -> Self {
        Self { rows: parts[0], cols: parts[1], len: *len, splitters: splitters.values(), splitter_count: splitters.len }
    }
}

/// Sorts the entries' indices by the number of their range, which takes one pass for up to 256, and gathers by those.
fn group(node: &mut Lowering<'_>, matrix: &DeviceValue, splitters: &DeviceValue) -> DeviceValue {
    const WORD: usize = size_of::<u32>();
    let (len, capacity, (row_count, col_count)) = (matrix.len, matrix.spec.capacity, matrix.spec.shape.matrix());
    let (grouped, grid) = (node.allocate(len), node.map_grid(capacity));
    let (parts, indices) = (node.scratch(capacity * WORD), node.scratch(capacity * WORD));
    let split = SplitMatrix::new(matrix, splitters);
    node.launch(kernels::FIND_PARTS, grid, FindPartsArgs { split, parts, indices, row_count, col_count });

    let sort = Sort::of_words(parts, (indices, WORD), len, capacity, splitters.spec.capacity.max(1).ilog2() + 1);
    let sorted @ (_, order) = sort.scratch(node);
    sort.lower(node, sorted, (Keys::unsigned(grouped.parts[0], WORD), grouped.parts[1]));
    for ((&from, &to), (dtype, _)) in matrix.parts.iter().zip(&grouped.parts).zip(matrix.spec.parts()) {
        lower_permutation(node, Move::new(from, to, dtype.size()), order, len, capacity);
    }
    grouped
}

fn group_on_cpu(matrix: &Value, splitters: &[u64]) -> Result<Value, Cause> {
    check_range(matrix)?;
    let positions = HostKeys::of(matrix);
    let part = |i| splitters.partition_point(|&splitter| splitter <= positions.get(i)) as u32;
    let parts: Vec<_> = (0..matrix.len()).into_par_iter().in_grains(GRAIN).map(part).collect();
    let order = sorted_order(HostKeys::Narrow(&parts, 0));
    Ok(Value::from_columns(*matrix.spec(), matrix.columns().iter().map(|column| pick(column, &order))))
}
