//! A dense product and the formula after it, as one kernel. `kernels/dense/epilogue.cuh` has that kernel's holes.

use std::sync::Arc;

use super::Gemm;
use crate::abi;
use crate::codegen::{Emitter, Type, fill_holes};
use crate::data::{DType, MAX_ENTRIES};
use crate::graph::Generates;
use crate::kernels::{EpilogueOperand, by_type};
use crate::launch::{Derived, GeneratedKernel, Kernel, Launch, ScalarArgument, Target};
use crate::ops::expression::{Axis, Epilogue, Formula, Spread};
use crate::ops::support::prelude::*;

const F32_TEMPLATE: &str = include_str!(concat!(env!("OUT_DIR"), "/gemm_f32.template.ptx"));
const F64_TEMPLATE: &str = include_str!(concat!(env!("OUT_DIR"), "/gemm_f64.template.ptx"));

/// Its operands are the product's and then the formula's, among which the product's extent stands in for the product.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct FusedGemm {
    gemm: Gemm,
    formula: Arc<Formula>,
    epilogue: Epilogue,
    kernel: Derived<GeneratedKernel>,
}

impl FusedGemm {
    /// `None` unless the formula, which reads the product at `port`, suits the product's kernel.
    pub fn new(gemm: Gemm, formula: &Arc<Formula>, port: usize) -> Option<Self> {
        let epilogue = formula.as_epilogue(port)?;
        let fits = epilogue.operands.len() <= abi::EPILOGUE_OPERANDS as usize;
        fits.then(|| Self { gemm, formula: formula.clone(), epilogue, kernel: Derived::default() })
    }
}

impl EpilogueOperand {
    fn of(operand: &DeviceValue, spread: Spread) -> Self {
        let (array, unchecked) = (ScalarArgument::At(operand.values()), Length::Known(MAX_ENTRIES));
        let (elements, len, row_stride, col_stride) = match spread {
            Spread::Scalar => (operand.scalar(), unchecked, 0, 0),
            Spread::Each => (array, unchecked, operand.spec.row_len() as u32, 1),
            Spread::PerLine(Axis::Rows) => (array, operand.len, 1, 0),
            Spread::PerLine(Axis::Cols) => (array, operand.len, 0, 1),
        };
        Self { elements, len, row_stride, col_stride }
    }
}

impl Operation for FusedGemm {
    fn needs_exact_sizes(&self) -> bool {
        self.gemm.needs_exact_sizes()
    }

    fn as_generating(self: Arc<Self>) -> Option<Arc<dyn Generates>> {
        Some(self)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        self.formula.infer(&inputs[Gemm::OPERANDS..])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let inputs = &node.inputs[Gemm::OPERANDS..];
        let template = by_type!(fused_gemm, node.output_specs[0].dtype, [F32, F64]);
        self.gemm.lower_by(node, |grid, mut args| {
            for (operand, &(port, spread, _)) in args.operands.iter_mut().zip(&self.epilogue.operands) {
                *operand = EpilogueOperand::of(&inputs[port], spread);
            }
            Launch { kernel: Kernel::Generated(self.kernel.0.clone()), ..Launch::new(template, grid, args) }
        });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let output_specs = &self.gemm.infer(node.input_specs)?;
        let product = self.gemm.run_on_cpu(&CpuNode { output_specs, ..*node })?.swap_remove(0);
        let mut inputs = node.inputs[Gemm::OPERANDS..].to_vec();
        let mut input_specs = node.input_specs[Gemm::OPERANDS..].to_vec();
        (inputs[self.epilogue.port], input_specs[self.epilogue.port]) = (product, output_specs[0]);
        self.formula.run_on_cpu(&CpuNode { inputs: &inputs, input_specs: &input_specs, ..*node })
    }
}

impl Generates for FusedGemm {
    fn kernel(&self) -> &GeneratedKernel {
        &self.kernel
    }

    fn ptx(&self, target: Target) -> String {
        let Epilogue { inline, operands, .. } = &self.epilogue;
        let template = if inline.type_of(0) == Some(DType::F32) { F32_TEMPLATE } else { F64_TEMPLATE };
        let widths = operands.iter().rfold(0, |widths, (.., dtype)| widths << 8 | dtype.size() as u64);
        fill_holes(template, target, |ptx, hole, inputs| match hole {
            "epilogue" => inline.emit(ptx, inputs),
            "widths" => ptx.literal(Type::U64, widths),
            _ => unreachable!("the kernel has no hole {hole}"),
        })
    }
}
