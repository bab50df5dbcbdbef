//! Writing a kernel as PTX, which the driver compiles. All of PTX's syntax is in this folder.

mod arithmetic;
mod control;
mod memory;
mod prelude;
mod step;
mod template;

use std::cell::RefCell;
use std::fmt::{self, Display, Write};

pub(crate) use control::Variable;
pub(crate) use memory::Memory;
pub(crate) use prelude::Ending;
pub(crate) use step::Step;
pub(crate) use template::fill_holes;

use self::prelude::PRELUDE;
use super::Register;
use super::instruction::{Operand, Type};
use crate::abi::STEP_BYTES;
use crate::launch::{GeneratedKernel, Target};

/// One kernel, as it is being written. Its parameters are a `Step`, and then a block of arguments.
pub(crate) struct Ptx {
    target: Target,
    text: RefCell<Text>,
}

#[derive(Default)]
struct Text {
    /// Tables and shared memory.
    declarations: String,
    body: String,
    /// How many registers of each class are in use.
    registers: [usize; 3],
    /// How many labels and arrays have been named.
    names: usize,
    tables: Vec<&'static [u64]>,
}

/// The prefix and the PTX type of each class of registers.
const CLASSES: [(&str, &str); 3] = [("p", "pred"), ("r", "b32"), ("d", "b64")];

impl Type {
    fn class(self) -> usize {
        if self == Self::Bool { 0 } else { self.bytes() / 4 }
    }

    /// The PTX type for moving this one's bits.
    fn untyped(self) -> &'static str {
        CLASSES[self.class()].1
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["pred", "u32", "s32", "u64", "s64", "f32", "f64"][*self as usize])
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}{}", CLASSES[self.ty.class()].0, self.number)
    }
}

impl Display for Register<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operand.fmt(f)
    }
}

/// Adds one line to a kernel's body.
macro_rules! write_line {
    ($ptx:expr, $($format:tt)*) => {
        $ptx.add_line(format_args!($($format)*))
    };
}
use write_line;

impl Ptx {
    pub fn new(target: Target) -> Self {
        Self { target, text: RefCell::default() }
    }

    fn add_line(&self, line: fmt::Arguments<'_>) {
        _ = writeln!(self.text.borrow_mut().body, "    {line}");
    }

    fn register(&self, ty: Type) -> Register<'_> {
        let count = &mut self.text.borrow_mut().registers[ty.class()];
        *count += 1;
        Register::new(self, ty, *count - 1)
    }

    fn name(&self) -> usize {
        let names = &mut self.text.borrow_mut().names;
        *names += 1;
        *names
    }

    fn special(&self, name: &str) -> Register<'_> {
        let value = self.register(Type::U32);
        write_line!(self, "mov.u32 {value}, %{name};");
        value
    }

    /// This thread's index in its block.
    pub fn thread(&self) -> Register<'_> {
        self.special("tid.x")
    }

    pub fn block(&self) -> Register<'_> {
        self.special("ctaid.x")
    }

    pub fn block_count(&self) -> Register<'_> {
        self.special("nctaid.x")
    }

    /// The bits of the argument of `width` bytes at this offset.
    pub fn argument(&self, offset: usize, width: usize) -> Register<'_> {
        let value = self.register(Type::holding(width));
        write_line!(self, "ld.param.u{} {value}, [arguments+{offset}];", 8 * width);
        value
    }

    /// Brings this many bytes of the arguments into the constant cache. A kernel that starts early then has its misses
    /// while it waits for its turn, and not one after another once it has it.
    pub fn prefetch_arguments(&self, bytes: usize) {
        const CACHE_LINE: usize = 64;
        let words = (0..bytes).step_by(CACHE_LINE).map(|offset| self.argument(offset, size_of::<u32>()));
        // Unused loads would be dropped, so these feed a condition that never holds.
        let never = words.fold(self.block_count().eq(0x7fff_ffff), |never, word| never & word.eq(self.block_count()));
        self.when(never, || self.barrier());
    }

    /// Declares the registers and the memory, and then has the instructions.
    fn into_code(self) -> String {
        let Text { declarations, body, registers, .. } = self.text.into_inner();
        let declare = |((prefix, ty), count)| format!("    .reg .{ty} %{prefix}<{}>;\n", count + 1);
        CLASSES.into_iter().zip(registers).map(declare).chain([declarations, body]).collect()
    }

    /// The whole module, for blocks of `threads` of which a multiprocessor must be able to hold `resident_blocks`.
    pub fn finish(self, argument_bytes: usize, threads: u32, resident_blocks: u32) -> String {
        let (header, name) = (header(self.target), GeneratedKernel::NAME);
        let code = self.into_code();
        format!(
            "{header}{PRELUDE}
.visible .entry {name}(.param .align 8 .b8 step[{STEP_BYTES}], .param .align 8 .b8 arguments[{argument_bytes}])
.maxntid {threads}
.minnctapersm {resident_blocks}
{{
{code}    ret;
}}
"
        )
    }
}

/// Its version of PTX is the newest that driver 550 takes.
fn header(target: Target) -> String {
    let target = if target.starts_kernels_early { "sm_90" } else { "sm_80" };
    format!(".version 8.4\n.target {target}\n.address_size 64\n")
}
