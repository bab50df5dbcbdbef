//! Why a file could not be read or written.

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub(super) type Result<T> = std::result::Result<T, Error>;

/// Why a matrix could not be read or written. It displays as one line: the file, the line number and the cause.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    path: Option<PathBuf>,
    line: Option<u64>,
    cause: String,
}

/// The sort of an [`Error`], for choosing a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file or stream itself failed, or memory ran out: that is [`OutOfMemory`](io::ErrorKind::OutOfMemory).
    Io(io::ErrorKind),
    /// The data is not a valid matrix.
    Malformed,
    /// The element type cannot hold one of the values, or the container the entries as they are. Another type may.
    Unrepresentable,
    /// The input is past a limit: one of the [`Reader`](super::Reader)'s, or a fixed one.
    TooLarge,
}

impl Error {
    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file, if the call named one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The line at fault, counted from 1, if one line is.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    #[cold]
    fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, path: None, line: None, cause: cause.to_string() }))
    }

    /// Also recovers an error of ours that has passed through a `Read` adapter.
    pub(super) fn io(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::new(ErrorKind::Io(error.kind()), error))
    }

    /// For the readers of binary data, which report bad contents as the stream's own failure.
    #[cfg(feature = "numpy")]
    pub(super) fn damaged_or_io(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::malformed("the data is cut short"),
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => {
                Self::malformed(format!("the data is damaged: {error}").replace(char::is_control, " "))
            }
            _ => Self::io(error),
        }
    }

    pub(super) fn out_of_memory(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io(io::ErrorKind::OutOfMemory), format_args!("out of memory for {what}"))
    }

    pub(super) fn malformed(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, cause)
    }

    pub(super) fn unrepresentable(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unrepresentable, cause)
    }

    pub(super) fn too_large(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::TooLarge, cause)
    }

    /// Says which part of the file the cause is about.
    #[cfg(feature = "numpy")]
    pub(super) fn within(mut self, part: &str) -> Self {
        self.0.cause = format!("`{part}`: {}", self.0.cause);
        self
    }

    pub(super) fn advising(mut self, advice: &str) -> Self {
        self.0.cause = format!("{}; {advice}", self.0.cause);
        self
    }

    pub(super) fn at_line(mut self, line: u64) -> Self {
        self.0.line = Some(line);
        self
    }

    pub(super) fn at_line_unless_known(self, line: u64) -> Self {
        if self.line().is_some() { self } else { self.at_line(line) }
    }

    pub(super) fn in_file(mut self, path: &Path) -> Self {
        self.0.path = Some(path.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(f, "{}: ", path.to_string_lossy().replace(char::is_control, "\u{fffd}"))?;
        }
        if let Some(line) = self.line() {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for Error {}

/// Shows a piece of the input in a message: short, and with control characters escaped.
pub(super) struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.len().min(48));
        let ellipsis = if rest.is_empty() { "" } else { "…" };
        write!(f, "`{}{ellipsis}`", String::from_utf8_lossy(shown).escape_debug())
    }
}
