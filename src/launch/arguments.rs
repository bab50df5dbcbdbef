//! Kernel arguments as plain bytes in C's layout, with holes for the addresses that each run fills in.

use crate::abi;

/// Memory that a kernel can be pointed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    /// One array of the data bound to an input.
    Input { input: usize, part: usize },
    /// An op's result or scratch space.
    Made(usize),
    /// The instance's control block.
    Control,
    /// The lengths that kernels count, within the control block.
    Lengths,
    /// `u64`s for the host, within the control block. Loops' bodies share them with the whole run.
    Reports,
    /// Words that are zero when a run starts, within the control block.
    Counters,
    /// Look-back states, which share space with nothing else because they are never cleared.
    States,
    /// Where the run's end is published.
    Mailbox,
    /// A mapped word that the host sets to zero to pause the run's loops.
    Permit,
    /// A mapped word that counts the threads whose driver calls wait for all running work. Null on streams.
    Blockers,
    /// On streams, a mapped word that tells the host whether to run a body. Null in a graph.
    Verdict,
    /// In a graph, the handle of the conditional node of this number.
    Conditional(usize),
    /// Which copy of an unrolled body the launch is in.
    UnrolledPass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub buffer: Buffer,
    pub offset: usize,
    /// How many bodies deep the pointer has been passed, from the routine that owns `buffer`.
    pub depth: u8,
}

impl From<Buffer> for Pointer {
    fn from(buffer: Buffer) -> Self {
        Self { buffer, offset: 0, depth: 0 }
    }
}

impl Pointer {
    /// The address this many bytes further on.
    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// The same address, as a body sees it.
    pub fn passed_in(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

/// A value's length. It is passed to a kernel as the struct `Length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Known(usize),
    /// A kernel writes it to this word, which is zero until then.
    Counted(Pointer),
}

impl Default for Length {
    fn default() -> Self {
        Self::Known(0)
    }
}

impl Length {
    /// The device word that holds the length, if a kernel counts it.
    pub fn word(self) -> Option<Pointer> {
        match self {
            Self::Known(_) => None,
            Self::Counted(word) => Some(word),
        }
    }

    pub fn known(self) -> Option<usize> {
        if let Self::Known(len) = self { Some(len) } else { None }
    }

    /// Where to write a length that came from [`Lowering::counted_length`](super::Lowering::counted_length).
    pub fn counted_word(self) -> Pointer {
        self.word().expect("a kernel writes only a counted length")
    }
}

/// A kernel's `Scalar`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ScalarArgument {
    /// An element that the op itself knows, in the low bits.
    Bits(u64),
    /// A scalar operand, which may be on the host.
    Operand(Pointer),
    /// Elements that are sure to be on the device.
    At(Pointer),
}

impl Default for ScalarArgument {
    fn default() -> Self {
        Self::Bits(0)
    }
}

/// As a `u32`.
impl From<Length> for ScalarArgument {
    fn from(len: Length) -> Self {
        match len {
            Length::Known(len) => Self::Bits(len as u64),
            Length::Counted(_) => Self::At(len.counted_word()),
        }
    }
}

/// A place in the arguments that each run fills in.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Patch {
    Address(Pointer),
    /// A kernel's `Scalar`: the element itself if the host holds it, or else its address.
    Scalar(Pointer),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments {
    pub bytes: Vec<u8>,
    pub patches: Vec<(usize, Patch)>,
}

const STEP_BYTES: usize = abi::STEP_BYTES as usize;
const STEP_HOLES: usize = 2;

impl Arguments {
    /// The arguments of a built-in kernel. They start with space for its `Step`, which the plan writes last.
    pub fn after_step<A: KernelArgument>(argument: &A) -> Self {
        let mut arguments = Self::zeros_after_step(A::BYTES, A::HOLES);
        arguments.write_after_step(0, argument);
        arguments
    }

    pub fn zeros_after_step(bytes: usize, holes: usize) -> Self {
        Self { bytes: vec![0; STEP_BYTES + bytes.next_multiple_of(8)], patches: Vec::with_capacity(STEP_HOLES + holes) }
    }

    pub fn write_after_step(&mut self, offset: usize, argument: &impl KernelArgument) {
        argument.write(STEP_BYTES + offset, self);
    }

    /// Appends a number or a pointer, as the next parameter of a user's kernel.
    pub fn push<A: KernelArgument>(&mut self, argument: &A) {
        let at = self.bytes.len().next_multiple_of(A::BYTES);
        self.bytes.resize(at + A::BYTES, 0);
        argument.write(at, self);
    }

    /// Pads to whole 8-byte words, which is how a kernel's size is checked.
    pub fn padded(mut self) -> Self {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self
    }
}

/// Something that a kernel can be passed. `build.rs` implements it for each of the kernels' structs.
pub(crate) trait KernelArgument {
    const BYTES: usize;
    /// The most patches that it needs.
    const HOLES: usize = 0;

    /// Writes itself over the zeros from byte `at` on.
    fn write(&self, at: usize, arguments: &mut Arguments);
}

macro_rules! plain_arguments {
    ($($ty:ty as $stored:ty),*) => {$(
        impl KernelArgument for $ty {
            const BYTES: usize = size_of::<$stored>();

            fn write(&self, at: usize, arguments: &mut Arguments) {
                arguments.bytes[at..at + Self::BYTES].copy_from_slice(&(*self as $stored).to_ne_bytes());
            }
        }
    )*};
}

plain_arguments!(bool as u32, u32 as u32, i32 as i32, u64 as u64, i64 as i64, usize as u64, f64 as f64);

/// For a kernel that takes only its `Step`.
impl KernelArgument for () {
    const BYTES: usize = 0;

    fn write(&self, _: usize, _: &mut Arguments) {}
}

impl KernelArgument for Pointer {
    const BYTES: usize = 8;
    const HOLES: usize = 1;

    fn write(&self, at: usize, arguments: &mut Arguments) {
        arguments.patches.push((at, Patch::Address(*self)));
    }
}

/// Null if absent.
impl KernelArgument for Option<Pointer> {
    const BYTES: usize = Pointer::BYTES;
    const HOLES: usize = 1;

    fn write(&self, at: usize, arguments: &mut Arguments) {
        arguments.patches.extend(self.map(|pointer| (at, Patch::Address(pointer))));
    }
}

impl KernelArgument for Length {
    const BYTES: usize = 16;
    const HOLES: usize = 1;

    fn write(&self, at: usize, arguments: &mut Arguments) {
        match self {
            Self::Counted(_) => self.word().write(at, arguments),
            Self::Known(len) => len.write(at + Pointer::BYTES, arguments),
        }
    }
}

impl KernelArgument for ScalarArgument {
    const BYTES: usize = 24;
    const HOLES: usize = 1;

    fn write(&self, at: usize, arguments: &mut Arguments) {
        match *self {
            Self::Bits(bits) => bits.write(at + Pointer::BYTES, arguments),
            Self::Operand(pointer) => arguments.patches.push((at, Patch::Scalar(pointer))),
            Self::At(pointer) => pointer.write(at, arguments),
        }
    }
}

impl<A: KernelArgument, const N: usize> KernelArgument for [A; N] {
    const BYTES: usize = N * A::BYTES;
    const HOLES: usize = N * A::HOLES;

    fn write(&self, at: usize, arguments: &mut Arguments) {
        for (index, element) in self.iter().enumerate() {
            element.write(at + index * A::BYTES, arguments);
        }
    }
}
