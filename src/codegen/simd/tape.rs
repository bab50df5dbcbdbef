//! Recording instructions, and giving their registers places in memory.

use std::cell::RefCell;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::codegen::instruction::{Opcode, Operand, Type};
use crate::codegen::{Emitter, Register};

/// Where an element is, in a row-major array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Position {
    Index,
    Row,
    Col,
}

/// A `source` is the number of an array that the [`Machine`](super::Machine) is given, with elements of `width` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Compute(Opcode),
    Position(Position),
    Load { source: usize, width: usize },
    Gather { source: usize, width: usize },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Instruction {
    pub action: Action,
    pub result: Type,
    pub operands: SmallVec<[Operand; 3]>,
}

/// Records straight-line code. An instruction that is already there is not added again.
#[derive(Default)]
pub(crate) struct Recorder(RefCell<Recording>);

#[derive(Default)]
struct Recording {
    instructions: Vec<Instruction>,
    numbers: FxHashMap<Instruction, usize>,
    skips: Vec<Skip>,
}

/// Instructions that no element needs if all have this flag set.
#[derive(Debug)]
pub(super) struct Skip {
    pub flag: usize,
    pub instructions: Range<usize>,
}

impl Emitter for Recorder {
    fn emit(&self, opcode: Opcode, result: Type, operands: &[Operand]) -> usize {
        self.record(Action::Compute(opcode), result, operands).operand.number
    }

    fn skippable(&self, flag: Operand, emit: &mut dyn FnMut()) {
        let first = self.0.borrow().instructions.len();
        emit();
        let Recording { instructions, numbers, skips } = &mut *self.0.borrow_mut();
        // Later code cannot share what may not have run.
        numbers.retain(|_, number| *number < first);
        skips.push(Skip { flag: flag.number, instructions: first..instructions.len() });
    }
}

impl Recorder {
    fn record(&self, action: Action, result: Type, operands: &[Operand]) -> Register<'_> {
        let Recording { instructions, numbers, .. } = &mut *self.0.borrow_mut();
        let number =
            numbers.entry(Instruction { action, result, operands: operands.into() }).or_insert_with_key(|new| {
                instructions.push(new.clone());
                instructions.len() - 1
            });
        Register::new(self, result, *number)
    }

    pub fn position(&self, position: Position) -> Register<'_> {
        self.record(Action::Position(position), Type::U32, &[])
    }

    /// The bits of a source's element at each index in turn.
    pub fn load(&self, source: usize, width: usize) -> Register<'_> {
        self.record(Action::Load { source, width }, Type::holding(width), &[])
    }

    /// The bits of a source's element at `index`, or zero beyond its end.
    pub fn gather(&self, source: usize, width: usize, index: Register<'_>) -> Register<'_> {
        self.record(Action::Gather { source, width }, Type::holding(width), &[index.operand])
    }

    /// One 64-bit element of a source, which is the same for all the elements that are computed.
    pub fn uniform(&self, source: usize, index: usize) -> Register<'_> {
        self.gather(source, size_of::<u64>(), self.literal(Type::U32, index as u64))
    }

    /// The code that these outputs need.
    pub fn finish(&self, outputs: &[Register<'_>]) -> Tape {
        let Recording { instructions, skips, .. } = self.0.take();
        let outputs = Vec::from_iter(outputs.iter().map(|output| output.operand));
        let mut last_reader = vec![None; instructions.len()];
        outputs.iter().for_each(|output| last_reader[output.number] = Some(usize::MAX));
        for (number, instruction) in instructions.iter().enumerate().rev() {
            for operand in instruction.operands.iter().filter(|_| last_reader[number].is_some()).collect::<Vec<_>>() {
                last_reader[operand.number].get_or_insert(number);
            }
        }

        let mut tape = Tape { outputs, ..Tape::default() };
        let mut free_strips = Vec::new();
        for (number, instruction) in instructions.into_iter().enumerate() {
            let varies = |operand: &Operand| matches!(tape.places[operand.number], Place::Strip(_));
            // An output fills a strip, so that its reader has every element.
            let is_uniform = !matches!(instruction.action, Action::Position(_) | Action::Load { .. })
                && !instruction.operands.iter().any(varies)
                && last_reader[number] != Some(usize::MAX);
            if last_reader[number].is_none() {
                tape.places.push(Place::Uniform(0));
            } else if is_uniform {
                tape.places.push(Place::Uniform(tape.uniform.len()));
                tape.uniform.push((number, instruction));
            } else {
                tape.places.push(Place::Strip(free_strips.pop().unwrap_or(tape.strips)));
                tape.strips = tape.strips.max(tape.places[number].strip().map_or(0, |strip| strip + 1));
                for operand in &instruction.operands {
                    if last_reader[operand.number].take_if(|last| *last == number).is_some() {
                        free_strips.extend(tape.places[operand.number].strip());
                    }
                }
                tape.varying.push((number, instruction));
            }
        }
        let place = |register| tape.varying.partition_point(|&(number, _)| number < register);
        let skips = skips.into_iter().map(|Skip { flag, instructions }| Skip {
            flag,
            instructions: place(instructions.start)..place(instructions.end),
        });
        tape.skips = skips.rev().filter(|skip| !skip.instructions.is_empty()).collect();
        tape.skips.sort_by_key(|skip| skip.instructions.start);
        tape
    }
}

/// Where a register is kept.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    /// It is the same for every element, so it is computed once, into one block.
    Uniform(usize),
    /// Registers whose lives do not overlap share a strip, so that all stay in the cache.
    Strip(usize),
}

impl Place {
    fn strip(self) -> Option<usize> {
        if let Self::Strip(strip) = self { Some(strip) } else { None }
    }
}

/// Code for a [`Machine`](super::Machine). Each instruction comes with the number of the register that it writes.
#[derive(Debug, Default)]
pub(crate) struct Tape {
    pub(super) uniform: Vec<(usize, Instruction)>,
    pub(super) varying: Vec<(usize, Instruction)>,
    /// Of `varying`, in order. One comes before those that it contains.
    pub(super) skips: Vec<Skip>,
    pub(super) places: Vec<Place>,
    pub(super) strips: usize,
    pub(super) outputs: Vec<Operand>,
}
