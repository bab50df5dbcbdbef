//! A formula on the CPU, a tile at a time, with its totals in the kernel's order.

use std::ops::Range;

use rayon::prelude::*;
use smallvec::SmallVec;

use super::{Formula, Phase, Term, Total, Work};
use crate::abi;
use crate::data::{Column, Encoding, Value};
use crate::error::{Cause, Number};
use crate::graph::{CpuNode, Values};
use crate::ops::support::{GRAIN, InGrains, column_of_bits, read_bits, write_bits};

const TILE: usize = abi::FORMULA_TILE as usize;
const RUN: usize = abi::FORMULA_RUN as usize;
const THREADS: usize = abi::FORMULA_THREADS as usize;

/// Runs of members go to the running totals in turn. The upper half then joins the lower, until one is left.
#[derive(Clone)]
struct Running([u64; THREADS]);

impl Running {
    const ZERO: Self = Self([0; THREADS]);

    /// All calls but the last must bring each as many runs.
    fn add<const RUN: usize>(&mut self, total: Total, members: impl Iterator<Item = u64>) {
        for (index, member) in members.enumerate() {
            let running = &mut self.0[index / RUN % THREADS];
            *running = total.joined(*running, member);
        }
    }

    fn joined(mut self, total: Total) -> u64 {
        for half in (0..THREADS.ilog2()).rev().map(|level| 1 << level) {
            (0..half).for_each(|index| self.0[index] = total.joined(self.0[index], self.0[index + half]));
        }
        self.0[0]
    }
}

/// The values of a formula's terms: a row of `width` cells for each.
#[derive(Clone)]
struct Table<'a> {
    formula: &'a Formula,
    inputs: &'a [Value],
    width: usize,
    cells: Vec<u64>,
}

/// A check's number, and why it first fails.
type Failure = Option<(usize, Cause)>;

/// The failure of the earliest check. Those of one check must come in the order of their entries.
fn earliest(failures: impl IntoIterator<Item = (usize, Cause)>) -> Failure {
    failures.into_iter().min_by_key(|&(check, _)| check)
}

impl Table<'_> {
    fn row(&self, term: usize, len: usize) -> &[u64] {
        &self.cells[term * self.width..][..len]
    }

    /// Computes this phase's terms for these elements, apart from totals.
    fn compute(&mut self, phase: Phase, elements: Range<usize>) -> Failure {
        let (terms, width) = (&self.formula.terms, self.width);
        for (number, &Term { work, dtype, .. }) in terms.iter().enumerate().filter(|(_, term)| term.phase == phase) {
            let (earlier, rest) = self.cells.split_at_mut(number * width);
            let (row, cells) = (|term: usize| &earlier[term * width..][..elements.len()], &mut rest[..elements.len()]);
            match work {
                Work::Literal(bits) => cells.fill(bits),
                Work::Operand(port) => read_bits(self.inputs[port].values(), elements.start, cells),
                Work::Size(port, size) => {
                    let value = &self.inputs[port];
                    cells.fill(size.fixed_by(value.spec()).unwrap_or(value.len()) as u64);
                }
                Work::Index => cells.iter_mut().zip(elements.clone()).for_each(|(cell, index)| *cell = index as u64),
                Work::Apply(function, arguments) => {
                    function.on_rows([terms[arguments[0]].dtype, dtype], arguments.map(row), cells);
                }
                Work::LookUp(port, [indices, _]) => {
                    let (array, encoding) = (self.inputs[port].values(), Encoding::of(dtype));
                    let element = |index| if index < array.len() { encoding.read(array.bytes(), index) } else { 0 };
                    cells.iter_mut().zip(row(indices)).for_each(|(cell, &index)| *cell = element(index as usize));
                }
                Work::Total(..) | Work::Check(..) => {}
            }
        }
        let checks = self.formula.checks.iter().enumerate().filter(|&(_, &term)| terms[term].phase == phase);
        checks.filter_map(|(check, &term)| Some((check, self.check(term, elements.clone())?))).next()
    }

    /// Why this check fails first among these elements, if it does.
    fn check(&self, term: usize, elements: Range<usize>) -> Option<Cause> {
        let terms = &self.formula.terms;
        let Work::Check(check, [condition, value, limit]) = terms[term].work else { return None };
        let bad = self.row(condition, elements.len()).iter().position(|&flag| flag != 0)?;
        let number = |term: usize| Number::of_bits(terms[term].dtype, self.row(term, elements.len())[bad]);
        Some(check.cause(elements.start + bad, number(value), number(limit)))
    }

    /// The number of each term that is a total, with its kind and arguments.
    fn totals(&self) -> impl Iterator<Item = (usize, Total, [usize; 2])> {
        self.formula.terms.iter().enumerate().filter_map(|(number, term)| match term.work {
            Work::Total(total, arguments) => Some((number, total, arguments)),
            _ => None,
        })
    }

    /// Computes one chunk into its part of each array result, and returns its totals.
    fn chunk(&mut self, elements: Range<usize>, mut results: SmallVec<[(usize, &mut [u8]); 4]>) -> (Vec<u64>, Failure) {
        let (mut running, mut failures) = (vec![Running::ZERO; self.totals().count()], Vec::new());
        for first in elements.clone().step_by(TILE) {
            let len = TILE.min(elements.end - first);
            failures.extend(self.compute(Phase::Each, first..first + len));
            for (term, bytes) in &mut results {
                let width = self.formula.terms[*term].dtype.size();
                write_bits(&mut bytes[(first - elements.start) * width..], width, self.row(*term, len));
            }
            for ((_, total, [a, b]), running) in self.totals().zip(&mut running) {
                let member = total.of(self.formula.terms[a].dtype);
                running.add::<RUN>(total, self.row(a, len).iter().zip(self.row(b, len)).map(|(&a, &b)| member(a, b)));
            }
        }
        let totals = self.totals().zip(running).map(|((_, total, _), running)| running.joined(total));
        (totals.collect(), earliest(failures))
    }
}

pub(super) fn run(formula: &Formula, node: &CpuNode<'_>) -> Result<Values, Cause> {
    let (terms, inputs) = (&formula.terms, node.inputs);
    let (rows, len) = if formula.has_extent { (inputs[0].len(), inputs[0].spec().elements()) } else { (0, 0) };
    let mut scalars = Table { formula, inputs, width: 1, cells: vec![0; terms.len()] };
    let mut failures = Vec::from_iter(scalars.compute(Phase::First, 0..1));

    let is_array = |term: usize| terms[term].phase == Phase::Each;
    let blank = |&term: &usize| is_array(term).then(|| Column::blank(terms[term].dtype, len, None));
    let mut arrays = Vec::from_iter(formula.results.iter().map(blank));
    let chunk_len = len.div_ceil(TILE).div_ceil(abi::FORMULA_CHUNKS as usize).max(1) * TILE;
    let mut parts = Vec::from_iter((0..len.div_ceil(chunk_len)).map(|_| SmallVec::new()));
    for (&term, array) in formula.results.iter().zip(&mut arrays) {
        let chunks =
            array.iter_mut().flat_map(|array| array.bytes_mut().chunks_mut(chunk_len * terms[term].dtype.size()));
        parts.iter_mut().zip(chunks).for_each(|(part, bytes)| part.push((term, bytes)));
    }
    let width = len.min(TILE);
    let table = || Table {
        width,
        cells: scalars.cells.iter().flat_map(|&bits| std::iter::repeat_n(bits, width)).collect(),
        ..scalars
    };
    let chunks = parts.into_par_iter().enumerate().in_grains(GRAIN.div_ceil(chunk_len));
    let chunks = chunks
        .map_init(table, |table, (chunk, part)| table.chunk(chunk * chunk_len..len.min((chunk + 1) * chunk_len), part));
    let chunks: Vec<_> = chunks.collect();
    failures.extend(chunks.iter().filter_map(|(_, failure)| failure.clone()));

    for (index, (number, total, [a, _])) in Vec::from_iter(scalars.totals()).into_iter().enumerate() {
        let mut running = Running::ZERO;
        running.add::<1>(total, chunks.iter().map(|(totals, _)| totals[index]));
        scalars.cells[number] = total.finished(terms[a].dtype, running.joined(total));
    }
    failures.extend(scalars.compute(Phase::Last, 0..1));
    if let Some((_, cause)) = earliest(failures) {
        return Err(cause);
    }
    let results = formula.results.iter().zip(arrays).zip(node.output_specs).map(|((&term, array), spec)| match array {
        Some(array) => Value::from_columns(spec.with_capacity(rows), [array]),
        None => Value::from_columns(*spec, [column_of_bits(spec.dtype, scalars.row(term, 1))]),
    });
    Ok(results.collect())
}
