//! Dividing a formula into passes, each of which is one tape that runs over the elements, the lines, or once.

use super::direct;
use super::products::Factors;
use super::source::Source;
use crate::codegen::{Emitter, Machine, Position, Recorder, Register, Tape, Type};
use crate::data::DType;
use crate::error::{Cause, Number};
use crate::ops::expression::Axis;
use crate::ops::expression::formula::term::{Emitted, Outputs, TotalTerm};
use crate::ops::expression::formula::{Check, Formula, Phase, Term, Work};

pub(super) struct Failure {
    pub check: usize,
    pub entry: usize,
    pub cause: Cause,
}

/// Its tape's outputs are the terms to store, then the three arguments of each check, and then the words of its totals.
#[derive(Debug)]
pub(in super::super) struct Pass {
    pub(super) phase: Phase,
    pub(super) tape: Tape,
    pub(super) stores: Vec<(usize, DType)>,
    /// With each one's number, and the types of its value and its limit.
    checks: Vec<(usize, Check, [DType; 2])>,
    pub(super) totals: Vec<TotalTerm>,
    /// How many of the totals, from the first, are on the tape. The others are [direct], or are totals of lines with these
    /// `factors`.
    pub(super) taped: usize,
    pub(super) factors: Vec<Factors>,
}

impl Pass {
    pub(super) fn all_of(formula: &Formula) -> Vec<Self> {
        let (mut stages, mut passes) = (formula.stages(), Vec::new());
        let whole_totals = if formula.lines.is_none() { stages.pop().unwrap_or_default() } else { Vec::new() };
        let mut add = |phase, outputs, totals| passes.extend(Self::new(formula, phase, outputs, totals));
        // The pass that stores the values of lines that some elements' terms read.
        let spread = |wanted: &[usize]| {
            let terms = Emitted::new(formula).missing(wanted).into_iter().map(|term| &formula.terms[term]);
            let read = terms.filter(|term| term.phase == Phase::Each).flat_map(|term| term.work.arguments());
            let of_lines = read.filter(|&&term| formula.terms[term].phase == Phase::Line);
            Outputs { results: of_lines.copied().enumerate().collect(), checks: Vec::new() }
        };
        for totals in stages {
            add(Phase::Line, spread(&Vec::from_iter(totals.iter().flat_map(|total| total.arguments))), Vec::new());
            add(Phase::Each, Outputs::default(), totals);
        }
        let (mut of_lines, of_elements) = (formula.outputs(&[Phase::Line]), formula.outputs(&[Phase::Each]));
        of_lines.results.extend(spread(&of_elements.terms()).results);
        add(Phase::Line, of_lines, Vec::new());
        add(Phase::Each, of_elements, whole_totals);
        add(Phase::Last, formula.outputs(&[Phase::First, Phase::Last]), Vec::new());
        passes
    }

    /// `None` if it would have nothing to do.
    fn new(formula: &Formula, phase: Phase, outputs: Outputs, mut totals: Vec<TotalTerm>) -> Option<Self> {
        let needs_tape = |&total: &TotalTerm| !direct::suits(formula, total) && Factors::of(formula, total).is_none();
        totals.sort_by_key(|total| !needs_tape(total));
        let taped = totals.partition_point(needs_tape);
        let factors = totals.iter().filter_map(|&total| Factors::of(formula, total)).collect();
        let (terms, recorder) = (&formula.terms, Recorder::default());
        let stored = outputs.results.iter().map(|&(_, term)| term).filter(|&term| !terms[term].work.is_in_memory());
        let stores = Vec::from_iter(stored.map(|term| (term, terms[term].dtype)));
        let wanted =
            Vec::from_iter(outputs.terms().into_iter().chain(totals[..taped].iter().flat_map(|total| total.arguments)));
        let emitted = record(&recorder, formula, phase, &wanted);

        let mut registers = Vec::from_iter(stores.iter().map(|&(term, _)| emitted.bits(term)));
        let checks = Vec::from_iter(outputs.checks.iter().map(|&(number, term)| {
            let Work::Check(check, [is_bad, value, limit]) = terms[term].work else { unreachable!("it is a check") };
            registers.extend([emitted[is_bad], emitted.bits(value), emitted.bits(limit)]);
            (number, check, [terms[value].dtype, terms[limit].dtype])
        }));
        registers.extend(totals[..taped].iter().flat_map(|&total| emitted.member(total)));
        (!registers.is_empty() || !totals.is_empty()).then(|| Self {
            phase,
            tape: recorder.finish(&registers),
            stores,
            checks,
            totals,
            taped,
            factors,
        })
    }

    /// Whether any of its work is on the tape.
    pub(super) fn has_tape(&self) -> bool {
        self.stores.len() + self.checks.len() + self.taped > 0
    }

    /// The first failure among the elements that the machine has just run, which start at `first`.
    pub(super) fn failure(&self, machine: &Machine<'_>, first: usize) -> Option<Failure> {
        (self.stores.len()..).step_by(3).zip(&self.checks).find_map(|(output, &(number, check, types))| {
            let flags = machine.output::<u32>(output);
            // Unlike a search, this is vectorised.
            (flags.iter().fold(0, |any, flag| any | flag) != 0).then_some(())?;
            let bad = flags.iter().position(|&flag| flag != 0)?;
            let [value, limit] = [0, 1].map(|i| Number::of_bits(types[i], machine.bits(output + 1 + i, bad)));
            Some(Failure { check: number, entry: first + bad, cause: check.cause(first + bad, value, limit) })
        })
    }

    /// Calls `take` with each taped total's index, and with the running totals of the elements that the machine has just run.
    pub(super) fn each_total(&self, machine: &Machine<'_>, mut take: impl FnMut(usize, &[u64])) {
        let mut output = self.stores.len() + 3 * self.checks.len();
        for (index, total) in self.totals[..self.taped].iter().enumerate() {
            match total.join().words() {
                1 => take(index, machine.output(output)),
                _ => {
                    let pairs = machine.output::<u64>(output).iter().zip(machine.output::<u64>(output + 1));
                    take(index, Vec::from_iter(pairs.map(|(&first, &second)| [first, second])).as_flattened());
                }
            }
            output += total.join().words();
        }
    }
}

/// Records these terms, for a pass of this phase.
fn record<'a>(recorder: &'a Recorder, formula: &'a Formula, pass: Phase, wanted: &[usize]) -> Emitted<'a> {
    let coordinate = |axis| recorder.position(if axis == Axis::Rows { Position::Row } else { Position::Col });
    let read = |source: Source, width: usize, phase: Phase| -> Register<'a> {
        match (phase, formula.lines) {
            (Phase::First | Phase::Last, _) => recorder.gather(source.number(), width, recorder.literal(Type::U32, 0)),
            (Phase::Line, Some(axis)) if pass == Phase::Each => {
                recorder.gather(source.number(), width, coordinate(axis))
            }
            _ => recorder.load(source.number(), width),
        }
    };
    // What turns out not to be needed is left off the tape.
    let mut emitted = Emitted::new(formula);
    for total in formula.stages().concat() {
        emitted.set_total(total, read(Source::Total(total.term), size_of::<u64>(), formula.terms[total.term].phase));
    }
    for (number, term) in
        formula.terms.iter().enumerate().filter(|(_, term)| (term.phase, pass) == (Phase::Line, Phase::Each))
    {
        emitted.set_loaded(number, read(Source::Term(number), term.dtype.size(), term.phase));
    }
    emitted.emit(recorder, wanted, |number, emitted| {
        let Term { work, dtype, phase } = formula.terms[number];
        match work {
            Work::Index => recorder.position(Position::Index),
            Work::Coordinate(axis) => coordinate(axis),
            Work::LookUp(port, [index, _]) => {
                recorder.gather(Source::Table(port).number(), dtype.size(), emitted[index])
            }
            _ => read(Source::Term(number), dtype.size(), phase),
        }
    });
    emitted
}
