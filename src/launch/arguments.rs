//! Kernel arguments as plain bytes in C's layout, with holes for the addresses that each run fills in.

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
    /// Words that are zero when a run starts, within the control block.
    Counters,
    /// Look-back states, which share space with nothing else because they are never cleared.
    States,
    /// Where the run's end is published.
    Mailbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub buffer: Buffer,
    pub offset: usize,
}

impl From<Buffer> for Pointer {
    fn from(buffer: Buffer) -> Self {
        Self { buffer, offset: 0 }
    }
}

/// As an argument, a kernel's `Length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Known(usize),
    /// A kernel writes it to this word of [`Buffer::Lengths`]. It is zero until then.
    Counted(usize),
}

impl Length {
    /// Where to write it, if a kernel is to.
    pub fn word(self) -> Option<Pointer> {
        match self {
            Self::Known(_) => None,
            Self::Counted(word) => Some(Pointer { buffer: Buffer::Lengths, offset: word * size_of::<u32>() }),
        }
    }
}

/// A hole in the arguments.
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

/// The members of a struct, in the order that the kernel declares them.
pub(crate) type Fields<'a> = [&'a dyn Argument];

impl Arguments {
    /// Empty, with room for most kernels' arguments.
    pub fn with_room() -> Self {
        Self { bytes: Vec::with_capacity(448), patches: Vec::with_capacity(20) }
    }

    /// Appends a struct that is aligned to 8 bytes, as any is that holds a pointer.
    pub fn push_struct(&mut self, fields: &Fields<'_>) {
        self.align(8);
        fields.iter().for_each(|field| field.write(self));
        self.align(8);
    }

    /// Moves the struct that `first` holds to the front of these, and leaves `first` empty.
    pub fn prepend(&mut self, first: &mut Self) {
        self.patches.iter_mut().for_each(|(at, _)| *at += first.bytes.len());
        self.patches.append(&mut first.patches);
        self.bytes.splice(..0, first.bytes.drain(..));
    }

    /// Every field is 4 or 8 bytes, so at most 4 are missing.
    fn align(&mut self, alignment: usize) {
        if !self.bytes.len().is_multiple_of(alignment) {
            self.bytes.extend_from_slice(&[0; 4]);
        }
    }
}

/// Something that a kernel can be passed.
pub(crate) trait Argument {
    fn write(&self, arguments: &mut Arguments);
}

macro_rules! plain_arguments {
    ($($ty:ty),*) => {$(
        impl Argument for $ty {
            fn write(&self, arguments: &mut Arguments) {
                arguments.align(size_of::<Self>());
                arguments.bytes.extend_from_slice(&self.to_ne_bytes());
            }
        }
    )*};
}

plain_arguments!(u32, u64, f64);

/// A `u32`.
impl Argument for bool {
    fn write(&self, arguments: &mut Arguments) {
        u32::from(*self).write(arguments);
    }
}

impl Argument for Patch {
    fn write(&self, arguments: &mut Arguments) {
        arguments.align(8);
        arguments.patches.push((arguments.bytes.len(), *self));
        match self {
            Self::Address(_) => 0u64.write(arguments),
            Self::Scalar(_) => None::<Self>.write(arguments),
        }
    }
}

/// A `Scalar`, which is zero if absent.
impl Argument for Option<Patch> {
    fn write(&self, arguments: &mut Arguments) {
        match self {
            Some(patch) => patch.write(arguments),
            None => arguments.push_struct(&[&Zeros(3 * size_of::<u64>())]),
        }
    }
}

impl Argument for Pointer {
    fn write(&self, arguments: &mut Arguments) {
        Patch::Address(*self).write(arguments);
    }
}

/// Null if absent.
impl Argument for Option<Pointer> {
    fn write(&self, arguments: &mut Arguments) {
        match self {
            Some(pointer) => pointer.write(arguments),
            None => 0u64.write(arguments),
        }
    }
}

impl Argument for Length {
    fn write(&self, arguments: &mut Arguments) {
        let known = if let Self::Known(len) = *self { len as u64 } else { 0 };
        arguments.push_struct(&[&self.word(), &known]);
    }
}

/// This many bytes of zeros, which is how absent structs read.
pub(crate) struct Zeros(pub usize);

impl Argument for Zeros {
    fn write(&self, arguments: &mut Arguments) {
        arguments.bytes.resize(arguments.bytes.len() + self.0, 0);
    }
}

/// A nested struct.
impl<const N: usize> Argument for [&dyn Argument; N] {
    fn write(&self, arguments: &mut Arguments) {
        arguments.push_struct(self);
    }
}
