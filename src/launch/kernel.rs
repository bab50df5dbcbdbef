//! One launch: a kernel, its grid and its arguments.

use super::Arguments;

/// The kernel `name`, or `name_variant`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub name: &'static str,
    pub variant: Option<&'static str>,
    /// The module of a user's kernel, which takes no `Step`.
    pub image: Option<Image>,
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

impl From<&'static str> for Kernel {
    fn from(name: &'static str) -> Self {
        Self { name, variant: None, image: None }
    }
}

impl From<(&'static str, &'static str)> for Kernel {
    fn from((name, variant): (&'static str, &'static str)) -> Self {
        Self { name, variant: Some(variant), image: None }
    }
}

impl std::fmt::Display for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)?;
        self.variant.map_or(Ok(()), |variant| write!(f, "_{variant}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Grid {
    /// At least one block, so that an empty input still runs.
    pub fn new(blocks: usize, threads: u32) -> Self {
        Self { blocks: blocks.max(1) as u32, threads, shared_bytes: 0 }
    }

    pub fn with_shared(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes as u32, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub kernel: Kernel,
    pub grid: Grid,
    pub arguments: Arguments,
    /// Whether it shares the previous launch's place in the order of failures, and so runs even if that one failed.
    pub continues: bool,
}
