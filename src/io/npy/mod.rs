//! NumPy's `.npy`: one dense array. An `.npz` is an archive of them.

mod dense;
mod elements;
mod header;

pub use dense::write_npy;
pub(super) use elements::{read_elements, write_elements};
pub(super) use header::{ByteLimit, Header, numpy_type, write_header};
