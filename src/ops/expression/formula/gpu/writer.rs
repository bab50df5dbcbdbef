//! What every formula's kernel does: read its arguments, compute terms, store results and report failures.

use super::THREADS;
use super::arguments::{Slot, Slots};
use crate::codegen::{Emitter, Memory, Ptx, Register, Step, Type};
use crate::ops::expression::Axis;
use crate::ops::expression::formula::term::{Emitted, Outputs};
use crate::ops::expression::formula::{Formula, Phase, Term, Work};

/// A kernel that is being written.
pub(super) struct Writer<'a> {
    pub ptx: &'a Ptx,
    pub formula: &'a Formula,
    slots: &'a Slots,
}

/// What a kernel loads first, while it finds out whether it must skip.
pub(super) struct Start<'a> {
    pub step: Step<'a>,
    /// The extent's rows and columns. An array has one column.
    pub shape: [Register<'a>; 2],
    pub scalars: Emitted<'a>,
}

/// The element, or the line, that terms are computed for.
#[derive(Clone, Copy)]
pub(super) struct At<'a> {
    pub index: Register<'a>,
    /// Its row and column, if they are known without dividing.
    pub coordinates: Option<[Register<'a>; 2]>,
}

impl<'a> At<'a> {
    pub fn index(index: Register<'a>) -> Self {
        Self { index, coordinates: None }
    }
}

impl<'a> Writer<'a> {
    pub fn new(ptx: &'a Ptx, formula: &'a Formula, slots: &'a Slots) -> Self {
        Self { ptx, formula, slots }
    }

    /// Waits for the kernel before, if this one may have started early. Nothing that a kernel writes can be loaded sooner.
    pub fn start(&self) -> Start<'a> {
        self.ptx.await_turn();
        let shape = [self.scalar(Slot::Len, size_of::<u32>()), self.number(Slot::RowLen)];
        Start { step: self.ptx.start_step(), shape, scalars: self.scalar_operands() }
    }

    pub fn literal(&self, number: usize) -> Register<'a> {
        self.ptx.literal(Type::U32, number as u64)
    }

    pub fn address(&self, slot: Slot) -> Register<'a> {
        self.ptx.argument(self.slots.offset(slot), size_of::<u64>())
    }

    pub fn array(&self, slot: Slot, width: usize) -> Memory<'a> {
        self.ptx.global(self.address(slot), width)
    }

    fn bits(&self, slot: Slot, width: usize) -> Register<'a> {
        self.ptx.argument(self.slots.offset(slot) + size_of::<u64>(), width)
    }

    /// A `u32` that the host always knows.
    pub fn number(&self, slot: Slot) -> Register<'a> {
        self.bits(slot, size_of::<u32>())
    }

    /// The bits of a scalar that is either on the device or in the arguments.
    pub fn scalar(&self, slot: Slot, width: usize) -> Register<'a> {
        self.array(slot, width).load_or(self.address(slot).to(Type::Bool), self.bits(slot, width))
    }

    /// This thread's index in the grid.
    pub fn thread(&self) -> Register<'a> {
        self.ptx.block() * THREADS as u64 + self.ptx.thread()
    }

    pub fn is_last_block(&self) -> Register<'a> {
        (self.ptx.block() + 1).eq(self.ptx.block_count())
    }

    fn scalar_operands(&self) -> Emitted<'a> {
        let mut emitted = Emitted::new(self.formula);
        for (number, &Term { work, dtype, phase }) in self.formula.terms.iter().enumerate() {
            match (work, phase) {
                (Work::Operand(port), Phase::First) => {
                    emitted.set_loaded(number, self.scalar(Slot::Scalar(port), dtype.size()))
                }
                (Work::Size(..), _) => emitted.set_loaded(number, self.scalar(Slot::Size(number), dtype.size())),
                _ => {}
            }
        }
        emitted
    }

    /// Each array operand of an element that these terms need: its term, and its memory.
    pub fn arrays_for(&self, emitted: &Emitted<'a>, wanted: &[usize]) -> Vec<(usize, Memory<'a>)> {
        let array = |term: usize| match self.formula.terms[term] {
            Term { work: Work::Operand(port), dtype, phase: Phase::Each } => {
                Some((term, self.array(Slot::Elements(port), dtype.size())))
            }
            _ => None,
        };
        emitted.missing(wanted).into_iter().filter_map(array).collect()
    }

    pub fn emit(&self, emitted: &mut Emitted<'a>, wanted: &[usize], at: At<'a>) {
        emitted.emit(self.ptx, wanted, |number, emitted| {
            let Term { work, dtype, .. } = self.formula.terms[number];
            let elements = |port| self.array(Slot::Elements(port), dtype.size());
            match (work, at.coordinates) {
                (Work::Operand(port), _) => elements(port).load(at.index),
                (Work::Index, _) => at.index,
                (Work::Coordinate(axis), Some(coordinates)) => coordinates[axis as usize],
                (Work::Coordinate(Axis::Rows), None) => at.index / self.number(Slot::RowLen),
                (Work::Coordinate(Axis::Cols), None) => at.index % self.number(Slot::RowLen),
                (Work::LookUp(port, [index, len]), _) => {
                    elements(port).load_if(emitted[index].lt(emitted[len]), emitted[index])
                }
                _ => unreachable!("{work:?} is not fetched"),
            }
        });
    }

    /// Emits what these terms need that is the same for all the elements of a loop, ahead of that loop.
    pub fn emit_invariants(&self, emitted: &mut Emitted<'a>, wanted: &[usize], line: Register<'a>) {
        let mut invariants = emitted.missing(wanted);
        invariants.retain(|&term| self.formula.terms[term].phase != Phase::Each);
        self.emit(emitted, &invariants, At::index(line));
    }

    pub fn check(&self, emitted: &Emitted<'a>, outputs: &Outputs, entry: Register<'a>) {
        let terms = &self.formula.terms;
        for &(number, term) in &outputs.checks {
            let Work::Check(check, [is_bad, value, limit]) = terms[term].work else { unreachable!("it is a check") };
            self.ptx.when(emitted[is_bad], || {
                let facts = [entry, emitted.bits(value), emitted.bits(limit)];
                self.ptx.fail(number, (check.fault, check.rule), terms[value].dtype, facts);
            });
        }
    }

    /// Stores the results for a run of neighbouring elements.
    pub fn store(&self, run: &[Emitted<'a>], outputs: &Outputs, first: Register<'a>) {
        for &(result, term) in &outputs.results {
            let elements = self.array(Slot::Result(result), self.formula.terms[term].dtype.size());
            elements.at(first).store_run(&Vec::from_iter(run.iter().map(|element| element.bits(term))));
        }
    }

    /// Computes, checks and stores the outputs at one place.
    pub fn deliver(&self, mut emitted: Emitted<'a>, outputs: &Outputs, at: At<'a>) {
        self.emit(&mut emitted, &outputs.terms(), at);
        self.check(&emitted, outputs, at.index);
        self.store(&[emitted], outputs, at.index);
    }

    /// Has one thread deliver the scalars. It is in the last block, which is the one that finishes the totals.
    pub fn deliver_scalars(&self, emitted: Emitted<'a>) {
        let outputs = self.formula.outputs(&[Phase::First, Phase::Last]);
        let leads = self.is_last_block() & self.ptx.thread().eq(0);
        self.ptx.when(leads, || self.deliver(emitted, &outputs, At::index(self.literal(0))));
    }
}
