//! A straight-line program over arrays of one size and over scalars, which becomes one generated kernel.

mod check;
mod cpu;
mod draft;
mod element;
mod epilogue;
mod function;
mod gpu;
mod inline;
mod order;
mod term;
mod total;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub(crate) use self::check::Check;
pub(crate) use self::draft::{Binding, Draft};
pub(crate) use self::epilogue::{Epilogue, Spread};
pub(crate) use self::function::Function;
pub(crate) use self::inline::{Inline, InlineTerm};
use self::term::{Phase, Term};
pub(crate) use self::term::{Product, Work};
pub(crate) use self::total::Total;
use super::Axis;
use crate::graph::Generates;
use crate::launch::{Derived, GeneratedKernel, Target};
use crate::ops::support::prelude::*;

/// If it has arrays, its first operand is their [`Extent`](super::Extent). If it reduces lines, the second is the extent
/// of those. An operand that no term reads is only a dependency, such as a check that must pass first.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    has_extent: bool,
    /// Whether it reduces each row or each column. It then has no total of the whole array, and no product.
    lines: Option<Axis>,
    terms: Vec<Term>,
    results: Vec<usize>,
    /// The terms that are checks. Of two that fail, the earlier is reported.
    checks: Vec<usize>,
    /// The ops that compute its products where its own kernel does not.
    product_ops: Vec<Arc<dyn Operation>>,
    /// Whether it is the last work in a loop's body, and its kernel can do that of `end_pass`.
    ends_passes: bool,
    code: Derived<Code>,
}

#[derive(Default)]
struct Code {
    kernel: GeneratedKernel,
    launcher: OnceLock<gpu::Launcher>,
    passes: OnceLock<Vec<cpu::Pass>>,
}

impl Formula {
    /// A copy of a scalar.
    pub fn copy_of(scalar: &Spec) -> Self {
        let mut draft = Draft::new(None, None);
        let operand = draft.operand((), scalar);
        draft.finish(vec![operand]).expect("one operand always fits").0
    }

    pub fn has_extent(&self) -> bool {
        self.has_extent
    }

    pub fn lines(&self) -> Option<Axis> {
        self.lines
    }

    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }

    /// Whether it reads no array, and cannot fail.
    pub fn is_scalar_arithmetic(&self) -> bool {
        !self.has_extent && !self.has_checks()
    }

    /// The weight of the terms that are computed for each element.
    fn weight_of_an_element(&self) -> usize {
        let is_repeated =
            |&term: &usize| self.terms[term].phase == Phase::Each || matches!(self.terms[term].work, Work::Total(..));
        self.weight_of((0..self.terms.len()).filter(is_repeated))
    }

    /// The port of the extent that an array result has.
    pub fn extent_port(&self, result: usize) -> usize {
        usize::from(self.terms[self.results[result]].phase == Phase::Line)
    }

    /// The same, as the last work in a loop's body, if its kernel can end a pass.
    pub fn ending_passes(&self) -> Option<Self> {
        self.lines.is_none().then(|| Self {
            terms: self.terms.clone(),
            results: self.results.clone(),
            checks: self.checks.clone(),
            product_ops: self.product_ops.clone(),
            ends_passes: true,
            code: Derived::default(),
            ..*self
        })
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.has_extent, self.lines, &self.terms, &self.results, &self.checks).fmt(f)
    }
}

impl Operation for Formula {
    /// A thread reads its elements of every array before it writes any. A product's operands are left to `lower`, since
    /// only the matrix tells which kernel reads them.
    fn may_overwrite(&self, result: usize, port: usize) -> bool {
        let looks_up = |term: &Term| matches!(term.work, Work::LookUp(array, _) if array == port);
        let Term { work, phase, .. } = self.terms[self.results[result]];
        phase == Phase::Each && !matches!(work, Work::Product(_)) && !self.terms.iter().any(looks_up)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let spec = |Term { dtype, phase, .. }| match phase {
            Phase::Each => inputs[0].with_dtype(dtype),
            Phase::Line => inputs[1].with_dtype(dtype),
            Phase::First | Phase::Last => Spec::scalar(dtype),
        };
        Ok(self.results.iter().map(|&result| spec(self.terms[result])).collect())
    }

    /// Only for its sizes. A product becomes a formula after its own op has chosen the form.
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    /// Only for its sizes, or in a product.
    fn takes_prepared(&self) -> bool {
        true
    }

    fn is_light(&self) -> bool {
        const MOST_WEIGHT: usize = 16;
        if self.lines.is_some() { cpu::has_only_products(self) } else { self.weight_of_an_element() <= MOST_WEIGHT }
    }

    fn as_generating(self: Arc<Self>) -> Option<Arc<dyn Generates>> {
        Some(self)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        gpu::lower(self, node);
    }

    fn takes_csc_on_cpu(&self, port: usize) -> bool {
        self.terms.iter().all(|term| match term.work {
            Work::Operand(read) | Work::LookUp(read, _) | Work::Size(read, _) => read != port,
            Work::Product(product) => {
                let op = &self.product_ops[product.op];
                product.ports().enumerate().all(|(own, read)| read != port || op.takes_csc_on_cpu(own))
            }
            _ => true,
        })
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        cpu::run(self, node)
    }
}

impl Generates for Formula {
    fn kernel(&self) -> &GeneratedKernel {
        &self.code.kernel
    }

    fn ptx(&self, target: Target) -> String {
        gpu::write(self, target)
    }
}
