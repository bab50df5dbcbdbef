//! Copying an input into memory of its own size.

use smallvec::smallvec;

use crate::data::{Kind, Spec};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Operation, Specs, Values};
use crate::kernels::{self, CopyArgs, Move};
use crate::launch::Lowering;

/// Its operand must be an input, whose capacity in a run is its length.
#[derive(Debug)]
pub(crate) struct Shrink;

impl Operation for Shrink {
    fn name(&self) -> &str {
        "shrink"
    }

    fn arity(&self) -> usize {
        1
    }

    fn needs_exact_sizes(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let input = &node.inputs[0];
        if input.spec.kind == Kind::Scalar {
            node.alias(input.parts.clone(), input.len);
            return;
        }
        let copy = node.allocate(input.len);
        for (((dtype, count), &from), &to) in input.spec.parts().into_iter().zip(&input.parts).zip(&copy.parts) {
            let args = CopyArgs { elements: Move::new(from, to, dtype.size()), count };
            node.launch(kernels::COPY_ELEMENTS, node.map_grid(count), args);
        }
    }

    /// The CPU backend's results have no room to spare.
    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![node.inputs[0].clone()])
    }
}
