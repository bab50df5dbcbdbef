//! Flagging the greatest elements of each run of equal rows.

use super::SortOrder;
use crate::abi;
use crate::data::DType;
use crate::kernels::{BestArgs, Ranked, by_width};
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, join_pieces};

/// Its operands are ascending rows, as many integers or floats, and how many of each row's to flag. It ranks them as
/// `top_k` does.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct FlagBest;

impl Operation for FlagBest {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(DType::Bool, inputs[1].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let [rows, values, k] = node.inputs else { unreachable!("it has three operands") };
        let (capacity, width) = (values.spec.capacity, values.spec.dtype.size());
        // Only a run of more than one chunk is cut up, so each chunk is half full on average.
        let most_runs = capacity / (abi::BEST_CHUNK as usize + 1);
        let most_chunks = 2 * most_runs + 1;
        let args = BestArgs {
            array: Ranked::of(values, SortOrder::Descending),
            rows: rows.values(),
            k: k.scalar(),
            flags: node.allocate(values.len).values(),
            selections: node.scratch(most_runs * abi::BEST_SELECTION_BYTES as usize),
            owners: node.scratch(most_chunks * size_of::<u32>()),
            totals: node.counters(2),
        };
        let tiles = Grid::new(capacity.div_ceil(abi::BEST_TILE as usize), abi::BEST_THREADS);
        node.launch(by_width!(flag_best, width), tiles, args);
        if most_runs > 0 {
            let grid = node.resident_grid(most_chunks.div_ceil(4), abi::BEST_BLOCKS_PER_SM, abi::BEST_THREADS);
            for _digit in 0..=width + capacity.ilog2() as usize / 8 {
                node.launch(by_width!(narrow_best, width), grid, args);
            }
            node.launch(by_width!(flag_best_chunks, width), grid, args);
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (rows, values, k) = (HostKeys::of(&node.inputs[0]), node.column(1), node.column(2).as_slice::<u32>()[0]);
        let flags = join_pieces(rows.len(), rows.len(), &|range| {
            // A piece has the runs that start in it.
            let [first, end] = [range.start, range.end].map(|i| if i == 0 { 0 } else { rows.run_end(i - 1) });
            let (mut ranks, mut flags, mut keyed) = (vec![0; end - first], vec![false; end - first], Vec::new());
            SortOrder::Descending.read_ranks(values, first, &mut ranks);
            let mut start = 0;
            while start < ranks.len() {
                let run = start..rows.run_end(first + start) - first;
                keyed.clear();
                keyed.extend(ranks[run.clone()].iter().copied().zip(run.clone()));
                if run.len() > k as usize {
                    keyed.select_nth_unstable(k as usize);
                }
                keyed.iter().take(k as usize).for_each(|&(_, place)| flags[place] = true);
                start = run.end;
            }
            Ok(smallvec![flags.into()])
        });
        node.results(flags?)
    }
}
