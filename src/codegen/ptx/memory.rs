//! Loads and stores.

use std::fmt::Write;

use super::{Ptx, write_line};
use crate::codegen::{Emitter, Register, Type};

/// An array that a kernel can reach. Its elements are loaded as unsigned bits, and can be stored from any type.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    ptx: &'a Ptx,
    /// Any qualifiers, and then the state space.
    space: &'static str,
    address: Register<'a>,
    width: usize,
}

impl Ptx {
    /// The elements of `width` bytes from this address on.
    pub fn global<'a>(&'a self, address: Register<'a>, width: usize) -> Memory<'a> {
        Memory { ptx: self, space: ".global", address, width }
    }

    /// New shared memory for this many 64-bit words.
    pub fn shared(&self, words: usize) -> Memory<'_> {
        let (name, address) = (self.name(), self.register(Type::U64));
        _ = writeln!(self.text.borrow_mut().declarations, "    .shared .align 16 .u64 shared{name}[{words}];");
        write_line!(self, "mov.u64 {address}, shared{name};");
        Memory { ptx: self, space: ".shared", address, width: 8 }
    }

    /// The kernel's arguments from this offset on, as 64-bit words that each thread can index for itself.
    pub(super) fn arguments_from(&self, offset: usize) -> Memory<'_> {
        let address = self.register(Type::U64);
        write_line!(self, "mov.u64 {address}, arguments;");
        Memory { ptx: self, space: ".param", address: address + offset as u64, width: 8 }
    }
}

impl<'a> Memory<'a> {
    /// An address that a function of the prelude can use.
    pub(super) fn generic_address(self) -> Register<'a> {
        let address = self.ptx.register(Type::U64);
        write_line!(self.ptx, "cvta{}.u64 {address}, {};", self.space, self.address);
        address
    }

    /// The same global memory, for words that other blocks read or write at the same time.
    pub fn between_blocks(self) -> Self {
        Self { space: ".relaxed.gpu.global", ..self }
    }

    /// The elements from this index on.
    pub fn at(self, index: Register<'a>) -> Self {
        Self { address: self.address + index.to(Type::U64) * self.width as u64, ..self }
    }

    pub fn load(self, index: Register<'a>) -> Register<'a> {
        self.at(index).load_run(1, None)[0]
    }

    /// Zero unless `condition` holds. It takes no branch, so a thread can have many such loads in flight.
    pub fn load_if(self, condition: Register<'a>, index: Register<'a>) -> Register<'a> {
        self.at(index).load_run(1, Some(condition))[0]
    }

    /// The first element if `condition` holds, and otherwise `default`.
    pub fn load_or(self, condition: Register<'a>, default: Register<'a>) -> Register<'a> {
        let element = self.ptx.copy(default);
        self.load_into(&[element], Some(condition));
        element
    }

    pub fn store(self, index: Register<'a>, value: Register<'a>) {
        self.at(index).store_run(&[value]);
    }

    /// The first 1, 2 or 4 elements, in one instruction. Their address must be a multiple of their bytes.
    pub fn load_run(self, len: usize, condition: Option<Register<'a>>) -> Vec<Register<'a>> {
        let (ptx, ty) = (self.ptx, Type::holding(self.width));
        let run = Vec::from_iter((0..len).map(|_| condition.map_or_else(|| ptx.register(ty), |_| ptx.literal(ty, 0))));
        self.load_into(&run, condition);
        run
    }

    fn load_into(self, run: &[Register<'a>], condition: Option<Register<'a>>) {
        let guard = condition.map_or(String::new(), |condition| format!("@{condition} "));
        let (vector, registers) = listed(run);
        write_line!(self.ptx, "{guard}ld{}{vector}.u{} {registers}, [{}];", self.space, 8 * self.width, self.address);
    }

    /// As [`load_run`](Self::load_run).
    pub fn store_run(self, run: &[Register<'a>]) {
        let (vector, registers) = listed(run);
        write_line!(self.ptx, "st{}{vector}.b{} [{}], {registers};", self.space, 8 * self.width, self.address);
    }
}

/// The qualifier and the operand for moving these registers at once.
fn listed(run: &[Register<'_>]) -> (String, String) {
    let registers = Vec::from_iter(run.iter().map(Register::to_string)).join(", ");
    if run.len() == 1 { (String::new(), registers) } else { (format!(".v{}", run.len()), format!("{{{registers}}}")) }
}
