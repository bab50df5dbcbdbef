//! One launch: a kernel, its grid and its arguments.

use std::marker::PhantomData;

use super::{Arguments, GeneratedKernel, KernelArgument};

/// A kernel of ours that takes an `A`. Only [`kernels`](crate::kernels) names them.
#[derive(Clone, Copy)]
pub(crate) struct KernelOf<A> {
    name: &'static str,
    takes: PhantomData<fn(A)>,
}

impl<A> KernelOf<A> {
    pub const fn named(name: &'static str) -> Self {
        Self { name, takes: PhantomData }
    }

    pub const fn untyped(&self) -> Kernel {
        Kernel::Own(self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kernel {
    Own(&'static str),
    Generated(GeneratedKernel),
    /// It takes no `Step`.
    Users(Image, &'static str),
}

impl Kernel {
    pub fn is_users(&self) -> bool {
        matches!(self, Self::Users(..))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Own(name) | Self::Users(_, name) => name,
            Self::Generated(_) => GeneratedKernel::NAME,
        }
    }
}

/// PTX, a cubin or a fatbin, known by its address.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Image(pub &'static [u8]);

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl std::hash::Hash for Image {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl std::fmt::Display for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// Whether more blocks, with more shared memory, would do the same work.
    pub may_grow: bool,
}

impl Grid {
    /// At least one block, so that an empty input still runs.
    pub fn new(blocks: usize, threads: u32) -> Self {
        Self { blocks: blocks.max(1) as u32, threads, shared_bytes: 0, may_grow: false }
    }

    pub fn with_shared(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes as u32, ..self }
    }

    /// For a kernel whose spare blocks find nothing to do.
    pub fn or_larger(self) -> Self {
        Self { may_grow: true, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub kernel: Kernel,
    pub grid: Grid,
    pub arguments: Arguments,
    /// Whether this launch has the same failure order as the previous one, and so runs even if that one failed.
    pub continues: bool,
    /// How many further failure orders the kernel uses, one for each check after its first.
    pub later_checks: usize,
    /// For a gate, the index of the body that it controls, among the bodies of the same routine.
    pub opens: Option<usize>,
    /// For a guard, the conditional node that holds the rest of its task's launches.
    pub guards: Option<usize>,
    /// For a kernel that can do the work of `end_pass`, where that kernel's arguments go, after its `Step`.
    pub ending_offset: Option<usize>,
}

impl Launch {
    pub fn new<A: KernelArgument>(kernel: KernelOf<A>, grid: Grid, argument: A) -> Self {
        Self::of_any(kernel.untyped(), grid, Arguments::after_step(&argument))
    }

    pub fn of_any(kernel: Kernel, grid: Grid, arguments: Arguments) -> Self {
        Self {
            kernel,
            grid,
            arguments,
            continues: false,
            later_checks: 0,
            opens: None,
            guards: None,
            ending_offset: None,
        }
    }
}
