//! Reads and writes Matrix Market files, plain or gzipped.
//!
//! These calls block. In async code, make them inside `spawn_blocking`.
//!
//! ```
//! use sparsedag::io;
//!
//! let text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 0.5\n";
//! let matrix = io::Reader::new().max_bytes(1 << 20).read::<f32>(text.as_bytes())?;
//! let matrix = matrix.as_host().expect("it was read into host memory");
//! assert!(matrix.entries().eq([(1, 0, 0.5), (0, 1, 0.5)]));
//!
//! let mut written = Vec::new();
//! io::write_to(&mut written, &matrix)?;
//! assert!(written.ends_with(b"general\n2 2 2\n2 1 0.5\n1 2 0.5\n"));
//! # Ok::<(), io::Error>(())
//! ```

mod decimal;
mod destination;
mod error;
mod header;
mod lines;
mod number;
mod read;
mod write;

pub use error::{Error, ErrorKind};
pub use read::{Reader, read};
pub use write::{write, write_parts, write_to};

type Result<T> = std::result::Result<T, Error>;
