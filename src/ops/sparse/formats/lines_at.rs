//! The lines of some entries of a compressed matrix, at a cost that follows those entries.

use rayon::prelude::*;

use crate::data::DType;
use crate::kernels::{self, CountedLines, LinesAtArgs};
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, InGrains};

/// About how many entries' lines can be written in the time that one is searched for.
const SEARCH_COST: usize = 8;

/// Its operands are the matrix and the entries. An entry out of range gets any line.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct LinesAt;

impl LinesAt {
    pub fn op() -> Op {
        let padded = |steps: &mut Graph, operands: &[Port]| {
            let matrix = steps.uncount(operands[0])?.value;
            steps.push(Op::step(2, Self), &[matrix, operands[1]])
        };
        Op::new("lines_at", 2, Decomposition::new(padded))
    }
}

impl Operation for LinesAt {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(DType::U32, inputs[1].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, entries) = (&node.inputs[0], &node.inputs[1]);
        // The room is taken even if it goes unused, or a smaller matrix could need more memory than the bounds do.
        let room = matrix.spec.capacity.min(entries.spec.capacity * SEARCH_COST);
        let all_lines = Some(node.scratch(room * size_of::<u32>())).filter(|_| room == matrix.spec.capacity);
        if let Some(all_lines) = all_lines {
            node.write_lines(matrix, all_lines);
        }
        let lines = Length::Known(matrix.spec.lines().0 as usize);
        let args = LinesAtArgs {
            matrix: CountedLines { lines, entries: matrix.len, offsets: matrix.parts[0] },
            all_lines,
            entries: entries.values(),
            len: entries.len,
            lines: node.allocate(entries.len).values(),
        };
        node.launch(kernels::LINES_AT, node.index_grid(entries.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let ends = &node.inputs[0].columns()[0].as_slice::<u32>()[1..];
        let entries = node.column(1).as_slice::<u32>().par_iter().in_grains(GRAIN);
        node.results([entries.map(|entry| ends.partition_point(|end| end <= entry) as u32).collect::<Vec<_>>().into()])
    }
}
