//! Putting a formula together, from single operators or from other formulas.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Check, Formula, Function, Phase, Product, Term, Work, gpu};
use crate::data::{DType, Kind, Spec};
use crate::graph::Operation;
use crate::launch::Derived;
use crate::ops::expression::{Axis, Size};

/// Beyond this [weight](Formula::weight), a kernel takes too long to compile and has too few registers.
const MOST_WEIGHT: usize = 3000;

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
    lines: Option<Axis>,
    terms: Vec<Term>,
    checks: Vec<usize>,
    product_ops: Vec<Arc<dyn Operation>>,
}

fn place_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|other| *other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl<W: Copy + PartialEq> Draft<W> {
    /// `lines` are those that it reduces, with their extent.
    pub fn new(extent: Option<W>, lines: Option<(Axis, W)>) -> Self {
        let (axis, line_extent) = lines.unzip();
        let (terms, checks, product_ops) = Default::default();
        let operands = Vec::from_iter(extent.into_iter().chain(line_extent));
        Self { operands, has_extent: extent.is_some(), lines: axis, terms, checks, product_ops }
    }

    pub fn port(&mut self, operand: W) -> usize {
        place_in(&mut self.operands, operand)
    }

    fn term(&mut self, work: Work, dtype: DType, phase: Phase) -> usize {
        match work {
            Work::Apply(Function::Copy, [copied, ..]) if self.terms[copied].phase == phase => copied,
            _ => {
                // An equal term would come after its arguments.
                let (term, first) = (Term { work, dtype, phase }, work.arguments().iter().copied().max().unwrap_or(0));
                self.terms[first..].iter().position(|&other| other == term).map(|offset| first + offset).unwrap_or_else(
                    || {
                        self.terms.push(term);
                        self.terms.len() - 1
                    },
                )
            }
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

    /// It is done for each element, if the draft has an extent.
    pub fn operator(&mut self, work: Work, dtype: DType) -> usize {
        let phase = match work {
            Work::Total(..) if self.lines.is_some() => Phase::Line,
            Work::Total(..) => Phase::Last,
            _ if self.has_extent => Phase::Each,
            _ => Phase::First,
        };
        self.term(work, dtype, phase)
    }

    pub fn copy(&mut self, term: usize) -> usize {
        self.operator(Work::Apply(Function::Copy, [term; 3]), self.terms[term].dtype)
    }

    /// The product that `op` makes of a matrix, a vector, and perhaps one value for every entry.
    pub fn product(&mut self, op: Arc<dyn Operation>, operands: &[W], dtype: DType) -> usize {
        let (matrix, x) = (self.port(operands[0]), self.port(operands[1]));
        let uniform = operands.get(2).map(|&uniform| self.port(uniform));
        let product = Product { op: place_in(&mut self.product_ops, op), matrix, x, uniform };
        self.operator(Work::Product(product), dtype)
    }

    /// Returns a scalar for whatever must not run without the check.
    pub fn check(&mut self, check: Check, arguments: [usize; 3]) -> usize {
        let term = self.operator(Work::Check(check, arguments), DType::Bool);
        self.checks.push(term);
        self.literal(DType::Bool, 0)
    }

    /// Takes in a formula, and returns its results' terms. Its elements are the draft's, or with `is_over_lines` the
    /// lines that the draft reduces. It fails if they would have to wait for a total of the whole, or for other elements.
    pub fn absorb(
        &mut self,
        formula: &Formula,
        operands: &[Binding<W>],
        is_over_lines: bool,
    ) -> Option<SmallVec<[usize; 2]>> {
        let outside = |port: usize| if let Binding::Outside(operand) = operands[port] { Some(operand) } else { None };
        let mut own = SmallVec::<[usize; 8]>::with_capacity(formula.terms.len());
        for &Term { work, dtype, phase } in &formula.terms {
            let mut phase = if is_over_lines && phase == Phase::Each { Phase::Line } else { phase };
            let work = match work {
                Work::Operand(port) => match operands[port] {
                    Binding::Term(term) => {
                        own.push(term);
                        continue;
                    }
                    Binding::Outside(operand) => Work::Operand(self.port(operand)),
                },
                Work::Literal(_) | Work::Index | Work::Coordinate(_) => work,
                Work::Size(port, size) => Work::Size(self.port(outside(port)?), size),
                Work::LookUp(port, [index, len]) => match operands[port] {
                    Binding::Outside(array) => Work::LookUp(self.port(array), [own[index], own[len]]),
                    Binding::Term(array) => self.value_of_own_line(array, own[index])?,
                },
                Work::Apply(function, arguments) => Work::Apply(function, arguments.map(|term| own[term])),
                Work::Check(check, arguments) => Work::Check(check, arguments.map(|term| own[term])),
                Work::Total(..) | Work::Product(_) if formula.lines != self.lines => return None,
                Work::Total(total, arguments) => Work::Total(total, arguments.map(|term| own[term])),
                Work::Product(product) => {
                    let operands = product.ports().map(outside).collect::<Option<Vec<_>>>()?;
                    own.push(self.product(formula.product_ops[product.op].clone(), &operands, dtype));
                    continue;
                }
            };
            if work.arguments().iter().any(|&term| self.terms[term].phase == Phase::Last) {
                (phase == Phase::First).then_some(())?;
                phase = Phase::Last;
            }
            own.push(self.term(work, dtype, phase));
        }
        let extents = usize::from(formula.has_extent) + usize::from(formula.lines.is_some());
        (extents..operands.len()).filter_map(outside).for_each(|operand| _ = self.port(operand));
        self.checks.extend(formula.checks.iter().map(|&term| own[term]));
        Some(formula.results.iter().map(|&term| own[term]).collect())
    }

    /// What a look-up in one of the draft's own arrays comes to, if each element reads the value of its own line.
    fn value_of_own_line(&self, array: usize, index: usize) -> Option<Work> {
        let is_own = self.terms[array].phase == Phase::Line && self.terms[index].work == Work::Coordinate(self.lines?);
        is_own.then_some(Work::Apply(Function::Copy, [array; 3]))
    }

    /// The formula with these results, and its operands, unless it is too large for one kernel.
    pub fn finish(self, results: Vec<usize>) -> Option<(Formula, Vec<W>)> {
        let Self { operands, has_extent, lines, terms, checks, product_ops } = self;
        let (ends_passes, code) = (false, Derived::default());
        let formula = Formula { has_extent, lines, terms, results, checks, product_ops, ends_passes, code };
        (formula.weight() <= MOST_WEIGHT && gpu::fits(&formula)).then_some((formula, operands))
    }
}
