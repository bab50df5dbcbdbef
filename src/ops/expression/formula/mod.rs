//! A short straight-line program over arrays of one size and over scalars, which one kernel runs.

mod check;
mod code;
mod cpu;
mod draft;
mod elementary;
mod function;
mod total;

use std::fmt;

pub(crate) use self::check::Check;
use self::code::Code;
pub(crate) use self::draft::{Binding, Draft};
pub(crate) use self::function::{Function, float_bits, float_in};
pub(crate) use self::total::Total;
use super::Size;
use crate::data::DType;
use crate::ops::support::prelude::*;

/// When a term is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Phase {
    /// Once, before the elements.
    First,
    Each,
    /// Once, from totals.
    Last,
}

/// A port comes first, and an array holds the numbers of earlier terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    Literal(u64),
    Operand(usize),
    Size(usize, Size),
    Index,
    /// A function of fewer arguments repeats its last.
    Apply(Function, [usize; 3]),
    /// The element at an index, or zero unless that is below a length.
    LookUp(usize, [usize; 2]),
    Total(Total, [usize; 2]),
    /// Fails the run where the first is true, and reports the others as the value and the limit. It has no result.
    Check(Check, [usize; 3]),
}

impl Work {
    fn arguments(&self) -> &[usize] {
        match self {
            Self::Apply(_, arguments) | Self::Check(_, arguments) => arguments,
            Self::LookUp(_, arguments) | Self::Total(_, arguments) => arguments,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Term {
    work: Work,
    dtype: DType,
    phase: Phase,
}

/// If it has arrays, its first operand is their [`Extent`](super::Extent). An operand that no term reads is only a
/// dependency, such as a check that must pass first.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    arity: usize,
    has_extent: bool,
    terms: Vec<Term>,
    results: Vec<usize>,
    /// The terms that are checks. Of two that fail, the earlier is reported.
    checks: Vec<usize>,
    code: Code,
}

impl Formula {
    /// A copy of a scalar.
    pub fn copy_of(scalar: &Spec) -> Self {
        let mut draft = Draft::new(None);
        let operand = draft.operand((), scalar);
        draft.finish(vec![operand]).expect("one operand always fits").0
    }

    pub fn has_extent(&self) -> bool {
        self.has_extent
    }

    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }

    /// Whether it reads no array, and cannot fail.
    pub fn is_scalar_arithmetic(&self) -> bool {
        !self.has_extent && !self.has_checks()
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.arity, self.has_extent, &self.terms, &self.results, &self.checks).fmt(f)
    }
}

impl Operation for Formula {
    /// A thread reads its elements of every array before it writes any.
    fn may_overwrite(&self, _: usize, port: usize) -> bool {
        !self.terms.iter().any(|term| matches!(term.work, Work::LookUp(array, _) if array == port))
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let spec = |term: Term| {
            if term.phase == Phase::Each { inputs[0].with_dtype(term.dtype) } else { Spec::scalar(term.dtype) }
        };
        Ok(self.results.iter().map(|&result| spec(self.terms[result])).collect())
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        self.code.lower(self, node);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        cpu::run(self, node)
    }
}
