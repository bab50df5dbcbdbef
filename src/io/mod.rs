//! Reads and writes files.
//!
//! | Format | [`Reader`]'s method | Written by |
//! |---|---|---|
//! | Matrix Market, plain or gzipped | [`read`](Reader::read) | [`write()`] |
//! | An edge list, plain or gzipped | [`read_edges`](Reader::read_edges) | [`write_edges`] |
//! | SciPy's sparse `.npz`, with the default feature `numpy` | `read_npz` | `write_npz` |
//! | NumPy's `.npy`, likewise | `read_npy` | `write_npy` |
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

mod destination;
mod edge_list;
mod entries;
mod error;
mod matrix_market;
#[cfg(feature = "numpy")]
mod npy;
#[cfg(feature = "numpy")]
mod npz;
mod reader;
mod text;

pub use edge_list::{EdgeColumn, EdgeOptions, Edges, Ids, write_edges};
pub use error::{Error, ErrorKind};
pub use matrix_market::{read, write, write_parts, write_to};
#[cfg(feature = "numpy")]
pub use npy::write_npy;
#[cfg(feature = "numpy")]
pub use npz::{write_npz, write_npz_compressed};
pub use reader::Reader;
