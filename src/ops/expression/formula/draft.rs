//! Putting a formula together, from single operators or from other formulas.

use super::{Check, Code, Formula, Function, Phase, Term, Work};
use crate::data::{DType, Kind, Spec};
use crate::ops::expression::Size;

/// What an operand of a formula is to the draft that takes the formula in.
#[derive(Clone, Copy)]
pub(crate) enum Binding<W> {
    Outside(W),
    Term(usize),
}

/// A formula in the making, whose operands are known as `W`s. Equal terms and equal operands are kept once.
pub(crate) struct Draft<W> {
    operands: Vec<W>,
    has_extent: bool,
    terms: Vec<Term>,
    checks: Vec<usize>,
}

fn place_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|other| *other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl<W: Copy + PartialEq> Draft<W> {
    pub fn new(extent: Option<W>) -> Self {
        Self { operands: Vec::from_iter(extent), has_extent: extent.is_some(), terms: Vec::new(), checks: Vec::new() }
    }

    pub fn port(&mut self, operand: W) -> usize {
        place_in(&mut self.operands, operand)
    }

    fn term(&mut self, work: Work, dtype: DType, phase: Phase) -> usize {
        match work {
            Work::Apply(Function::Copy, [copied, ..]) if self.terms[copied].phase == phase => copied,
            _ => place_in(&mut self.terms, Term { work, dtype, phase }),
        }
    }

    pub fn operand(&mut self, operand: W, spec: &Spec) -> usize {
        let work = Work::Operand(self.port(operand));
        self.term(work, spec.dtype, if spec.kind == Kind::Scalar { Phase::First } else { Phase::Each })
    }

    pub fn literal(&mut self, dtype: DType, bits: u64) -> usize {
        self.term(Work::Literal(bits), dtype, Phase::First)
    }

    pub fn size(&mut self, of: W, size: Size) -> usize {
        let work = Work::Size(self.port(of), size);
        self.term(work, DType::U32, Phase::First)
    }

    pub fn index(&mut self) -> usize {
        self.term(Work::Index, DType::U32, Phase::Each)
    }

    /// It is done for each element, if the draft has an extent.
    pub fn operator(&mut self, work: Work, dtype: DType) -> usize {
        let phase = match work {
            Work::Total(..) => Phase::Last,
            _ if self.has_extent => Phase::Each,
            _ => Phase::First,
        };
        self.term(work, dtype, phase)
    }

    pub fn copy(&mut self, term: usize) -> usize {
        self.operator(Work::Apply(Function::Copy, [term; 3]), self.terms[term].dtype)
    }

    /// Returns a scalar for whatever must not run without the check.
    pub fn check(&mut self, check: Check, arguments: [usize; 3]) -> usize {
        let term = self.operator(Work::Check(check, arguments), DType::Bool);
        self.checks.push(term);
        self.literal(DType::Bool, 0)
    }

    /// Takes in a formula of the same extent, and returns its results' terms. It fails if elements would have to wait
    /// for a total, or for other elements.
    pub fn absorb(&mut self, formula: &Formula, operands: &[Binding<W>]) -> Option<Vec<usize>> {
        let mut own = Vec::<usize>::with_capacity(formula.terms.len());
        for &Term { work, dtype, phase } in &formula.terms {
            let mut outside = |port: usize| {
                if let Binding::Outside(operand) = operands[port] { Some(self.port(operand)) } else { None }
            };
            let work = match work {
                Work::Operand(port) => match operands[port] {
                    Binding::Term(term) => {
                        own.push(term);
                        continue;
                    }
                    Binding::Outside(operand) => Work::Operand(self.port(operand)),
                },
                Work::Literal(_) | Work::Index => work,
                Work::Size(port, size) => Work::Size(outside(port)?, size),
                Work::LookUp(port, arguments) => Work::LookUp(outside(port)?, arguments.map(|term| own[term])),
                Work::Apply(function, arguments) => Work::Apply(function, arguments.map(|term| own[term])),
                Work::Check(check, arguments) => Work::Check(check, arguments.map(|term| own[term])),
                Work::Total(total, arguments) => Work::Total(total, arguments.map(|term| own[term])),
            };
            let waits = work.arguments().iter().any(|&term| self.terms[term].phase == Phase::Last);
            if waits && phase != Phase::First {
                return None;
            }
            own.push(self.term(work, dtype, if waits { Phase::Last } else { phase }));
        }
        for &operand in &operands[usize::from(formula.has_extent)..] {
            if let Binding::Outside(operand) = operand {
                self.port(operand);
            }
        }
        self.checks.extend(formula.checks.iter().map(|&term| own[term]));
        Some(formula.results.iter().map(|&term| own[term]).collect())
    }

    /// The formula with these results, and its operands, unless it is too large for one kernel.
    pub fn finish(self, results: Vec<usize>) -> Option<(Formula, Vec<W>)> {
        let Self { operands, has_extent, terms, checks } = self;
        let code = Code::of(&terms, &results, &checks)?;
        Some((Formula { arity: operands.len(), has_extent, terms, results, checks, code }, operands))
    }
}
