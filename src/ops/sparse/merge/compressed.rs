//! Merging two matrices that are compressed along the same lines, and counting what such a merge would make.

use rayon::prelude::*;

use super::tiling::{Tiling, Tuning};
use super::{Merge, lookup};
use crate::data::{Array, DType, Kind, Sparse, Value};
use crate::kernels::{self, Combiner, LineMergeArgs, LineOperand, LineOperands, Move};
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::sparse::formats::offsets::{compress_on_cpu, expand_on_cpu};
use crate::ops::support::prelude::*;
use crate::ops::support::{Binary, InGrains};

impl Graph {
    /// For each row, the number of positions where either matrix has an entry. If A is a [`Csc`](crate::Csc), it counts
    /// each column instead. No value is read.
    pub fn count_union<M: Sparse>(
        &mut self,
        a: impl Source<Data = M>,
        b: impl Source<Data: Sparse<Element = M::Element>>,
    ) -> Result<Node<Array<u32>>> {
        self.apply(Op::count_union(), (a, b))
    }

    /// As [`count_union`](Self::count_union), for the positions where both have an entry.
    pub fn count_intersection<M: Sparse>(
        &mut self,
        a: impl Source<Data = M>,
        b: impl Source<Data: Sparse<Element = M::Element>>,
    ) -> Result<Node<Array<u32>>> {
        self.apply(Op::count_intersection(), (a, b))
    }
}

declare_ops! {
    count_union(), arity 2 => CountPattern(Binary::Add);
    count_intersection(), arity 2 => CountPattern(Binary::Mul);
}

fn check_operands(a: &Spec, b: &Spec) -> Result<(), Cause> {
    a.expect_sparse()?;
    b.expect(a.kind, a.dtype)?;
    a.expect_same_shape(b)
}

/// Merges the node's operands. It writes `offsets`, and unless only they are wanted, the rest of `result`.
fn launch(node: &mut Lowering<'_>, merge: &Merge, offsets: Pointer, result: Option<&DeviceValue>) {
    let (a, b) = (&node.inputs[0], &node.inputs[1]);
    let values = result.map_or_else(Move::default, |result| Move::values(a, result));
    let (lines, place_bytes) = (a.spec.lines().0, size_of::<u32>() + size_of::<u16>() + values.width);
    let steps = a.spec.capacity + b.spec.capacity + lines as usize;
    let Tiling { items, grid, scouts } = Tiling::new(node, &Tuning::COMPRESSED, steps, place_bytes);

    let side = |side: &DeviceValue| LineOperand { offsets: side.parts[0], indices: side.parts[1], len: side.len };
    let operands = LineOperands { a: side(a), b: side(b), scouts, lines, items };
    let args = LineMergeArgs {
        operands,
        tiles: node.tiles(grid.blocks as usize),
        out_offsets: offsets,
        out_indices: result.map(|result| result.parts[1]),
        values,
        b_values: b.values(),
        out_len: result.and_then(|result| result.len.word()),
        combiner: Combiner::of(merge, node.inputs, result.is_some()),
    };
    node.launch(kernels::MERGE_LINES, grid, args);
}

/// What a [`Merge`] of compressed operands does.
#[derive(Debug)]
pub(super) struct CompressedMerge(pub Merge);

impl CompressedMerge {
    pub fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        check_operands(&inputs[0], &inputs[1])?;
        inputs[0].expect_number_values()?;
        let expanded = self.0.infer(&[&[inputs[0].expanded(), inputs[1].expanded()], &inputs[2..]].concat())?;
        Ok(smallvec![inputs[0].with_capacity(expanded[0].capacity)])
    }

    pub fn lower(&self, node: &mut Lowering<'_>) {
        let len = node.counted_length();
        let result = node.allocate(len);
        match lookup::small_operand(&self.0, node.inputs) {
            Some(small) => lookup::launch(&self.0, node, small, &result, &result),
            None => launch(node, &self.0, result.parts[0], Some(&result)),
        }
    }

    pub fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (sides, factors) = node.inputs.split_at(2);
        let (inputs, spec) =
            (Vec::from_iter(sides.iter().map(expand_on_cpu).chain(factors.iter().cloned())), node.output_specs[0]);
        let input_specs = &Vec::from_iter(inputs.iter().map(|operand| *operand.spec()));
        let expanded = CpuNode { inputs: &inputs, input_specs, output_specs: &[spec.expanded()] };
        Ok(smallvec![compress_on_cpu(spec, self.0.run_on_cpu(&expanded)?[0].columns())])
    }
}

/// The length of each line of what this op would make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct CountPattern(Binary);

impl Operation for CountPattern {
    fn dimensions(&self, inputs: &[Spec]) -> Option<&'static str> {
        Some(if inputs[0].kind == Kind::Csc { "rc->c" } else { "rc->r" })
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        check_operands(&inputs[0], &inputs[1])?;
        Ok(smallvec![Spec::array(DType::U32, inputs[0].lines().0 as usize)])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Convert::before(*self, inputs, if inputs[0].kind == Kind::Csc { Kind::Csc } else { Kind::Csr })
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let offsets = node.scratch((node.output_specs[0].capacity + 1) * size_of::<u32>());
        // These offsets may wrap around, which leaves their differences right.
        launch(node, &Merge::of_matrices(self.0), offsets, None);
        node.line_lengths(offsets);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let count = |(a, b): (&[u32], &[u32])| {
            let shared = count_shared(a, b);
            (if self.0.is_intersection() { shared } else { a.len() + b.len() - shared }) as u32
        };
        let lines = lines_of(&node.inputs[0]).zip(lines_of(&node.inputs[1]));
        node.results([lines.in_grains(1).map(count).collect::<Vec<_>>().into()])
    }
}

/// The indices in each line of a compressed matrix on the host.
fn lines_of(matrix: &Value) -> impl IndexedParallelIterator<Item = &[u32]> {
    let [offsets, indices] = [0, 1].map(|part| matrix.columns()[part].as_slice::<u32>());
    offsets.par_windows(2).map(|ends| &indices[ends[0] as usize..ends[1] as usize])
}

fn count_shared(a: &[u32], b: &[u32]) -> usize {
    let (mut i, mut j, mut shared) = (0, 0, 0);
    while let (Some(a), Some(b)) = (a.get(i), b.get(j)) {
        (i, j, shared) = (i + usize::from(a <= b), j + usize::from(b <= a), shared + usize::from(a == b));
    }
    shared
}
