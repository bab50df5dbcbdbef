//! Checking that offsets and indices from elsewhere form a CSR matrix.

use crate::data::check_lines;
use crate::error::{Fault, Rule};
use crate::kernels::{self, CheckLinesArgs};
use crate::ops::support::prelude::*;

/// Takes at least one offset, the indices and the width of a line, and gives the indices back.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CheckLines;

impl Operation for CheckLines {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[1]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (offsets, indices, width) = (&node.inputs[0], &node.inputs[1], node.inputs[2].scalar());
        let (offsets_len, len) = (offsets.len, indices.len);
        let args = CheckLinesArgs { offsets: offsets.values(), indices: indices.values(), offsets_len, len, width };
        node.alias(indices.parts.clone(), len);
        node.launch(kernels::CHECK_OFFSETS, node.index_grid(offsets.spec.capacity), args);
        node.launch(kernels::CHECK_LINE_INDICES, node.index_grid(indices.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let [offsets, indices, width] = [0, 1, 2].map(|port| node.column(port).as_slice::<u32>());
        for (at, &offset) in offsets.iter().enumerate() {
            let excess = match at {
                0 if offset != 0 => Rule::Equal.broken_by(offset, 0),
                1.. if offset < offsets[at - 1] => Rule::AtLeast.broken_by(offset, offsets[at - 1]),
                _ if at + 1 == offsets.len() && offset as usize != indices.len() => {
                    Rule::Equal.broken_by(offset, indices.len())
                }
                _ => continue,
            };
            return Err(Fault::BadOffset.with(at, excess));
        }
        check_lines(Rule::Column, width[0], offsets, indices)?;
        node.results([node.column(1).clone()])
    }
}
