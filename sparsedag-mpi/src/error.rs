//! An error that every rank gets alike.

use std::fmt;

use sparsedag::io;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a collective failed. Every rank gets an equal error: that of the lowest rank that had one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    rank: Option<usize>,
    message: String,
}

/// The sort of an [`Error`], for choosing a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An entry, a shape or a file's contents is wrong.
    BadInput,
    /// A rank ran out of device or host memory.
    OutOfMemory,
    /// A file could not be opened, read or written.
    Io,
    /// The ranks did not all make the same call.
    Mismatch,
    /// A rank has shut its [`World`](crate::World) down. Every later collective fails too.
    RankLeft,
    /// MPI or a rank's executor cannot be used.
    Unavailable,
}

impl ErrorKind {
    /// In the order of their declaration, so that a kind's number finds it again.
    const ALL: [Self; 6] =
        [Self::BadInput, Self::OutOfMemory, Self::Io, Self::Mismatch, Self::RankLeft, Self::Unavailable];
}

impl Error {
    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The rank that failed, unless all found the same mistake.
    pub fn rank(&self) -> Option<usize> {
        self.rank
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, rank: None, message: message.to_string() }
    }

    pub(crate) fn bad_input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::BadInput, message)
    }

    /// The same, with words that say where it happened.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn on(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    pub(crate) fn of_run(error: sparsedag::Error) -> Self {
        let kind = match &error {
            sparsedag::Error::OutOfMemory { .. } => ErrorKind::OutOfMemory,
            _ if error.cause().is_some() => ErrorKind::BadInput,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, error)
    }

    pub(crate) fn of_file(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::Io(std::io::ErrorKind::OutOfMemory) => ErrorKind::OutOfMemory,
            io::ErrorKind::Io(_) => ErrorKind::Io,
            _ => ErrorKind::BadInput,
        };
        Self::new(kind, error)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&[self.kind as u8], self.message.as_bytes()].concat()
    }

    /// `None` for no bytes.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&kind, message) = bytes.split_first()?;
        Some(Self::new(ErrorKind::ALL[usize::from(kind)], String::from_utf8_lossy(message)))
    }
}

pub(crate) fn require_square((rows, cols): (u32, u32)) -> Result<()> {
    if rows == cols { Ok(()) } else { Err(Error::bad_input(format_args!("the matrix is {rows}×{cols}, not square"))) }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = self.rank {
            write!(f, "rank {rank}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
