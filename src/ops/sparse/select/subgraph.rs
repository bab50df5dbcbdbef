//! The subgraph that some vertices induce.

use rustc_hash::FxHashMap;

use super::measure::{ENTRIES, Measure};
use crate::abi;
use crate::data::{Array, Compressed, Kind};
use crate::error::Fault;
use crate::graph::{Agree, Uncounted};
use crate::kernels::{
    self, Chosen, Compaction, CountedLines, InducedEntries, KeepInducedArgs, Keys, Move, NumberEndsArgs,
};
use crate::ops::array::Sort;
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::formats::convert::{Convert, Reorder};
use crate::ops::sparse::live::HostLayers;
use crate::ops::support::prelude::*;

impl Graph {
    /// The entries of a square matrix whose row and column are both among `vertices`, renumbered by their places in that
    /// list. A vertex that is out of range or repeated fails the run.
    ///
    /// Its cost, its size and its shape are as for [`select_rows`](Self::select_rows).
    #[doc(alias("induced", "extract"))]
    pub fn subgraph<M: Compressed>(
        &mut self,
        matrix: impl Source<Data = M>,
        vertices: impl IntoExpr<Data = Array<u32>>,
    ) -> Result<Node<M>> {
        self.apply(Op::subgraph(), (matrix, vertices))
    }
}

declare_ops! {
    subgraph(), arity 2 => Decomposition::new(subgraph);
}

fn subgraph(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let (spec, vertices) = (steps.spec(operands[0]), operands[1]);
    spec.expect_compressed()?;
    let matrix = steps.uncount(operands[0])?;
    let sides = steps.counts_of(matrix)?;
    let order = steps.step(Agree(2), &sides)?;
    let measured = Measure::WHOLE.add(steps, matrix.value, vertices, order)?;
    let entries = steps.step(Induce, &measured)?;
    let value = steps.step(Convert::Compress(spec.kind, Reorder::Nothing), &[entries])?;
    Ok(smallvec![steps.recount(Uncounted { value, counts: [Some(vertices); 2] })?])
}

/// It follows a [`Measure`], and gives sorted triplets whose rows are the lines.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Induce;

impl Operation for Induce {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn sizing(&self, inputs: &[Spec]) -> Sizing {
        Sizing::Reserved(inputs[ENTRIES].capacity)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let order = inputs[1].capacity as u32;
        let entries = inputs[0].with_kind(Kind::Triplets).with_shape((order, order));
        Ok(smallvec![entries.with_capacity(inputs[ENTRIES].capacity).without_repeats()])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (list, entries, len) = (&node.inputs[1], &node.inputs[ENTRIES], node.counted_length());
        let (counted, chosen, kept) = (CountedLines::of(node.inputs), Chosen::of(node.inputs), node.allocate(len));
        let vertices = node.key_table(None, (list.values(), list), u64::MAX);
        let (numbers, is_shuffled) = (node.scratch(entries.spec.capacity * size_of::<u32>()), node.counters(1));
        let grid = node.entries_grid(entries.spec.capacity.max(list.spec.capacity), abi::NUMBER_ENDS_BLOCKS_PER_SM);
        let kernel = if node.inputs[0].is_live() { kernels::NUMBER_LIVE_ENDS } else { kernels::NUMBER_ENDS };
        node.launch(kernel, grid, NumberEndsArgs { counted, chosen, vertices, numbers, is_shuffled });

        let shuffled_len = node.counted_length();
        let unsorted = node.scratch_value(kept.spec, shuffled_len);
        let [sorted, shuffled] = [&kept, &unsorted].map(|out| InducedEntries {
            lines: out.parts[0],
            numbers: out.parts[1],
            values: Move::values(&node.inputs[0], out),
        });
        let (compaction, grid) = Compaction::counting(node, entries.len, entries.spec.capacity, len);
        let (compaction, shuffled_len) = (Compaction { room: node.room(), ..compaction }, shuffled_len.counted_word());
        let args =
            KeepInducedArgs { compaction, counted, chosen, numbers, is_shuffled, sorted, shuffled, shuffled_len };
        node.launch(
            if node.inputs[0].is_live() { kernels::KEEP_LIVE_INDUCED } else { kernels::KEEP_INDUCED },
            grid,
            args,
        );

        let sort = Sort::of_entries(&unsorted);
        let spare = sort.scratch(node);
        sort.lower(node, (Keys::of(&kept), kept.values()), spare);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (mut places, matrix) = (FxHashMap::default(), HostLayers::of(&node.inputs[0]));
        for (&vertex, place) in node.column(1).as_slice::<u32>().iter().zip(0u32..) {
            if places.insert(vertex, place).is_some() {
                return Err(Fault::RepeatedVertex.at(place as usize));
            }
        }
        let entries =
            node.chosen_lines().zip(0u32..).flat_map(|(sources, line)| sources.map(move |source| (line, source)));
        let kept = entries.filter_map(|(line, source)| Some((line, *places.get(&matrix.index_at(source))?, source)));
        let mut kept = Vec::from_iter(kept);
        kept.sort_unstable();
        let (lines, numbers, sources): (Vec<_>, Vec<_>, Vec<_>) = kept.into_iter().collect();
        node.results([lines.into(), numbers.into(), matrix.pick_values(&sources)])
    }
}
