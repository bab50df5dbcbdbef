//! A formula's terms, and emitting the code for those that a backend wants.

use std::ops::Index;

use smallvec::{SmallVec, smallvec};

use super::{Check, Formula, Function, Total, element};
use crate::codegen::{Emitter, Register, Type};
use crate::data::DType;
use crate::ops::expression::{Axis, Size};

/// How often a term is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// Once, from scalar operands.
    First,
    /// For each row, or each column, of a formula that reduces those.
    Line,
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
    /// The row or the column of an element of a `Dense`.
    Coordinate(Axis),
    /// A function of fewer arguments repeats its last.
    Apply(Function, [usize; 3]),
    /// The element at an index, or zero unless that is below a length.
    LookUp(usize, [usize; 2]),
    Product(Product),
    /// Of all the elements, or of each line.
    Total(Total, [usize; 2]),
    /// Fails the run where the first is true, and reports the others as the value and the limit. It has no result.
    Check(Check, [usize; 3]),
}

/// An element of a `Csr` of `f32` or `f64` times a vector, by the ports of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Product {
    /// Its index among the formula's `product_ops`.
    pub op: usize,
    pub matrix: usize,
    pub x: usize,
    /// A scalar that every entry has in place of its own value.
    pub uniform: Option<usize>,
}

impl Product {
    pub(super) fn ports(self) -> impl Iterator<Item = usize> {
        [self.matrix, self.x].into_iter().chain(self.uniform)
    }
}

impl Work {
    /// Whether the CPU has its values before any pass runs.
    pub(super) fn is_in_memory(&self) -> bool {
        matches!(self, Self::Operand(_) | Self::Size(..) | Self::Product(_))
    }

    pub(super) fn arguments(&self) -> &[usize] {
        match self {
            Self::Apply(_, arguments) | Self::Check(_, arguments) => arguments,
            Self::LookUp(_, arguments) | Self::Total(_, arguments) => arguments,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Term {
    pub work: Work,
    pub dtype: DType,
    pub phase: Phase,
}

/// A term that is a total.
#[derive(Clone, Copy, Debug)]
pub(super) struct TotalTerm {
    pub term: usize,
    pub total: Total,
    pub arguments: [usize; 2],
    /// The type of the elements.
    pub dtype: DType,
}

impl Formula {
    pub(super) fn products(&self) -> impl Iterator<Item = (usize, Product)> {
        let terms = self.terms.iter().enumerate();
        terms.filter_map(
            |(number, term)| if let Work::Product(product) = term.work { Some((number, product)) } else { None },
        )
    }

    /// The totals, in stages. Each needs only those of earlier stages, so a stage takes one pass over the elements.
    pub(super) fn stages(&self) -> Vec<Vec<TotalTerm>> {
        let (mut stages, mut stages_needed) = (Vec::<Vec<_>>::new(), Vec::with_capacity(self.terms.len()));
        for (term, Term { work, .. }) in self.terms.iter().enumerate() {
            let mut needed = work.arguments().iter().map(|&argument| stages_needed[argument]).max().unwrap_or(0);
            if let &Work::Total(total, arguments) = work {
                stages.resize(stages.len().max(needed + 1), Vec::new());
                stages[needed].push(TotalTerm { term, total, arguments, dtype: self.terms[arguments[0]].dtype });
                needed += 1;
            }
            stages_needed.push(needed);
        }
        stages
    }

    /// The results and the checks of these phases, each with its number among its kind.
    pub(super) fn outputs(&self, phases: &[Phase]) -> Outputs {
        let of_phases = |terms: &[usize]| {
            terms.iter().copied().enumerate().filter(|&(_, term)| phases.contains(&self.terms[term].phase)).collect()
        };
        Outputs { results: of_phases(&self.results), checks: of_phases(&self.checks) }
    }

    /// Roughly the instructions that its terms take.
    pub(super) fn weight(&self) -> usize {
        self.weight_of(0..self.terms.len())
    }

    pub(super) fn weight_of(&self, terms: impl IntoIterator<Item = usize>) -> usize {
        let weight = |term: usize| match self.terms[term].work {
            Work::Apply(function, _) => function.weight(),
            Work::Product(_) | Work::Check(..) => 40,
            Work::Coordinate(_) | Work::Total(..) => 8,
            _ => 1,
        };
        terms.into_iter().map(weight).sum()
    }
}

/// Pairs of a number and a term.
#[derive(Clone, Debug, Default)]
pub(super) struct Outputs {
    pub results: Vec<(usize, usize)>,
    pub checks: Vec<(usize, usize)>,
}

impl Outputs {
    pub fn terms(&self) -> Vec<usize> {
        self.results.iter().chain(&self.checks).map(|&(_, term)| term).collect()
    }
}

/// The registers of the terms that code has been emitted for.
#[derive(Clone)]
pub(super) struct Emitted<'a> {
    terms: &'a [Term],
    registers: Vec<Option<Register<'a>>>,
}

impl<'a> Emitted<'a> {
    pub fn new(formula: &'a Formula) -> Self {
        Self { terms: &formula.terms, registers: vec![None; formula.terms.len()] }
    }

    /// Gives a term the bits that were loaded for it.
    pub fn set_loaded(&mut self, term: usize, bits: Register<'a>) {
        self.registers[term] = Some(element::from_bits(self.terms[term].dtype, bits));
    }

    /// Gives a total its value, from the first word of its last running total.
    pub fn set_total(&mut self, TotalTerm { term, total, dtype, .. }: TotalTerm, word: Register<'a>) {
        self.registers[term] = Some(total.finished(dtype, word));
    }

    /// A term's bits, to store.
    pub fn bits(&self, term: usize) -> Register<'a> {
        element::to_bits(self[term])
    }

    /// What the element at hand adds to a total.
    pub fn member(&self, TotalTerm { total, arguments, dtype, .. }: TotalTerm) -> SmallVec<[Register<'a>; 2]> {
        total.member(dtype, arguments.map(|argument| self[argument]))
    }

    /// The terms that must still be emitted for these, in order. A total's arguments are not among them.
    pub fn missing(&self, wanted: &[usize]) -> Vec<usize> {
        let mut is_wanted: SmallVec<[_; 64]> = smallvec![false; self.terms.len()];
        wanted.iter().for_each(|&term| is_wanted[term] = true);
        let mut missing = Vec::new();
        for (number, term) in self.terms.iter().enumerate().rev() {
            if is_wanted[number] && self.registers[number].is_none() && !matches!(term.work, Work::Total(..)) {
                term.work.arguments().iter().for_each(|&argument| is_wanted[argument] = true);
                missing.push(number);
            }
        }
        missing.reverse();
        missing
    }

    /// Emits what is missing for these terms. `fetch` gives the bits of those that differ by backend: what is in memory,
    /// and positions.
    pub fn emit(&mut self, emitter: &'a impl Emitter, wanted: &[usize], fetch: impl Fn(usize, &Self) -> Register<'a>) {
        for number in self.missing(wanted) {
            let Term { work, dtype, .. } = self.terms[number];
            match work {
                Work::Literal(bits) => self.set_loaded(number, emitter.literal(Type::holding(dtype.size()), bits)),
                Work::Apply(function, arguments) => {
                    let types = [self.terms[arguments[0]].dtype, dtype];
                    self.registers[number] = Some(function.emit(types, arguments.map(|argument| self[argument])));
                }
                Work::Check(..) => {}
                _ => self.set_loaded(number, fetch(number, self)),
            }
        }
    }
}

impl<'a> Index<usize> for Emitted<'a> {
    type Output = Register<'a>;

    fn index(&self, term: usize) -> &Register<'a> {
        self.registers[term].as_ref().expect("a term is emitted before its readers")
    }
}
