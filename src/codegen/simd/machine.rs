//! The memory in which a tape runs.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice};

use super::loops::{Block, Context, LANES, are_all_set, execute};
use super::tape::{Instruction, Place, Skip, Tape};

/// The most elements that a tape runs on at once. The strips that are in use should fit in the L1 cache.
pub(crate) const STRIP: usize = 1024;

thread_local! {
    /// The registers of this thread's last machine. Allocating and clearing new ones takes longer than a short tape does,
    /// and what they still hold is only ever discarded: past the end of a run, or by a select after skipped instructions.
    static SPARE: Cell<Vec<Block>> = const { Cell::new(Vec::new()) };
}

/// A tape, with registers for one thread to run it in.
pub(crate) struct Machine<'a> {
    tape: &'a Tape,
    sources: &'a [&'a [u8]],
    row_len: usize,
    /// The uniform registers, and then the strips.
    blocks: Vec<Block>,
    strip_blocks: usize,
    /// The elements of the latest run.
    elements: Range<usize>,
}

impl<'a> Machine<'a> {
    /// A machine for an array of `len` elements, in rows of `row_len`.
    pub fn new(tape: &'a Tape, sources: &'a [&'a [u8]], len: usize, row_len: usize) -> Self {
        let strip_blocks = len.min(STRIP).div_ceil(LANES);
        let mut blocks = SPARE.try_with(Cell::take).unwrap_or_default();
        blocks.resize(blocks.len().max(tape.uniform.len() + tape.strips * strip_blocks), Block::zeroed());
        let mut machine = Self { tape, sources, row_len, blocks, strip_blocks, elements: 0..1 };
        tape.uniform.iter().for_each(|instruction| machine.execute(instruction));
        machine
    }

    /// Computes the outputs for at most [`STRIP`] elements.
    pub fn run(&mut self, elements: Range<usize>) {
        self.elements = elements;
        let (varying, mut next) = (&self.tape.varying, 0);
        for Skip { flag, instructions } in &self.tape.skips {
            if next <= instructions.start {
                varying[next..instructions.start].iter().for_each(|instruction| self.execute(instruction));
                next = if self.all_have(*flag) { instructions.end } else { instructions.start };
            }
        }
        varying[next..].iter().for_each(|instruction| self.execute(instruction));
    }

    fn all_have(&self, flag: usize) -> bool {
        let blocks = &self.blocks[self.blocks_of(flag)];
        are_all_set(&cast_slice(blocks)[..self.elements.len().min(blocks.len() * LANES)])
    }

    /// An output of the latest run, as `u32`s or as `u64`s, whichever fit its type. A flag is 0 or 1.
    pub fn output<T: Pod>(&self, output: usize) -> &[T] {
        let output = self.tape.outputs[output];
        assert_eq!(size_of::<T>(), output.ty.bytes());
        &cast_slice(&self.blocks[self.blocks_of(output.number)])[..self.elements.len()]
    }

    /// One element of an output of the latest run.
    pub fn bits(&self, output: usize, element: usize) -> u64 {
        if self.tape.outputs[output].ty.bytes() == 8 {
            self.output(output)[element]
        } else {
            self.output::<u32>(output)[element].into()
        }
    }

    /// Writes an output of the latest run as elements of `width` bytes.
    pub fn store(&self, output: usize, width: usize, elements: &mut [u8]) {
        match width {
            8 => elements.copy_from_slice(cast_slice(self.output::<u64>(output))),
            4 => elements.copy_from_slice(cast_slice(self.output::<u32>(output))),
            2 => elements.as_chunks_mut().0.iter_mut().zip(self.output::<u32>(output)).for_each(|(to, &bits)| {
                *to = (bits as u16).to_ne_bytes();
            }),
            _ => elements.iter_mut().zip(self.output::<u32>(output)).for_each(|(to, &bits)| *to = bits as u8),
        }
    }

    #[inline]
    fn blocks_of(&self, register: usize) -> Range<usize> {
        let (start, len) = match self.tape.places[register] {
            Place::Uniform(block) => (block, 1),
            Place::Strip(strip) => {
                (self.tape.uniform.len() + strip * self.strip_blocks, self.elements.len().div_ceil(LANES))
            }
        };
        start..start + len
    }

    fn execute(&mut self, (register, instruction): &(usize, Instruction)) {
        let written = self.blocks_of(*register);
        // Operands that an instruction lacks are never used, so any will do.
        let mut read = [0..0, 0..0, 0..0];
        for (blocks, operand) in read.iter_mut().zip(instruction.operands.iter().cycle()) {
            *blocks = self.blocks_of(operand.number);
        }
        let (before, rest) = self.blocks.split_at_mut(written.start);
        let (result, after) = rest.split_at_mut(written.len());
        // `array::map` is not inlined, and would take longer than an instruction on one block does.
        let mut operands = [&[][..]; 3];
        for (operand, Range { start, end }) in operands.iter_mut().zip(read) {
            *operand = match start.checked_sub(written.end) {
                Some(start) => &after[start..end - written.end],
                None => &before[start..end],
            };
        }
        let context = Context { sources: self.sources, elements: self.elements.clone(), row_len: self.row_len };
        execute(instruction, &context, operands, result);
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.blocks)));
    }
}
