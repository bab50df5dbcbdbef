//! Reducing each row, or each column, of a dense array.

use rayon::prelude::*;

use super::Axis;
use super::formula::Total;
use crate::abi;
use crate::data::Encoding;
use crate::kernels::{self, LineTotalsArgs};
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, InGrains, column_of_bits};

const GROUP: usize = abi::LINE_GROUP as usize;

/// Its operands are the total's two arguments, and their extent.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct LineTotals {
    pub total: Total,
    pub each: Axis,
}

impl LineTotals {
    /// How many lines an array of this size has, and how many members each.
    fn lines_and_members(&self, dense: &Spec) -> (usize, usize) {
        if self.each == Axis::Rows { (dense.capacity, dense.row_len()) } else { (dense.row_len(), dense.capacity) }
    }
}

impl Operation for LineTotals {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(self.total.result_type(inputs[0].dtype), self.lines_and_members(&inputs[2]).0)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (dtype, extent) = (node.inputs[0].spec.dtype, &node.inputs[2]);
        let (lines, mut members) = self.lines_and_members(&extent.spec);
        let along_rows = self.each == Axis::Rows;
        let result = node.allocate(if along_rows { extent.len } else { Length::Known(lines) });
        let (mut a, mut b, mut width) = (node.inputs[0].values(), node.inputs[1].values(), dtype.size());
        for level in 0.. {
            members = members.div_ceil(GROUP).max(1);
            let is_last = members == 1;
            let out_width = if is_last { result.spec.dtype.size() } else { size_of::<u64>() };
            let out = if is_last { result.values() } else { node.scratch(lines * members * out_width) };
            let args = LineTotalsArgs {
                a,
                b,
                out,
                rows: extent.len,
                total: kernels::Total { kind: self.total as u32, dtype: dtype as u32 },
                cols: extent.spec.row_len() as u32,
                width: width as u32,
                out_width: out_width as u32,
                level,
                along_rows,
                is_last,
            };
            node.launch(kernels::LINE_TOTALS, node.index_grid(lines * members), args);
            if is_last {
                break;
            }
            (a, b, width) = (out, out, out_width);
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (dtype, (lines, members)) = (node.column(0).dtype(), self.lines_and_members(node.inputs[2].spec()));
        let (encoding, [a, b], term) =
            (Encoding::of(dtype), [0, 1].map(|port| node.column(port).bytes()), self.total.of(dtype));
        let join = |group: &[u64]| group.iter().fold(0, |total, &member| self.total.joined(total, member));
        let totals = (0..lines).into_par_iter().in_grains(GRAIN.div_ceil(members.max(1))).map(|line| {
            let places =
                (0..members).map(|at| if self.each == Axis::Rows { line * members + at } else { at * lines + line });
            let mut level = Vec::from_iter(places.map(|at| term(encoding.read(a, at), encoding.read(b, at))));
            while level.len() > GROUP {
                level = level.chunks(GROUP).map(join).collect();
            }
            self.total.finished(dtype, join(&level))
        });
        node.results([column_of_bits(node.output_specs[0].dtype, &totals.collect::<Vec<_>>())])
    }
}
