//! Element types and the containers that go in and out of a run.

mod analysis;
mod array;
mod assembly;
mod column;
mod compressed;
mod dense;
#[cfg(any(feature = "faer", feature = "nalgebra-sparse", feature = "sprs"))]
mod ecosystem;
mod element;
mod encoding;
mod fp8;
mod inspect;
mod lease;
mod literal;
mod matrix;
mod narrow_float;
mod number;
mod prepared;
mod shape;
mod spec;
mod value;
mod words;

pub use analysis::{Analysis, Lower, Side, Triangle, Upper};
pub use array::{Array, Scalar};
pub use column::Column;
pub(crate) use column::with_bits;
pub(crate) use compressed::check_lines;
pub use compressed::{Compressed, Csc, Csr};
#[cfg(feature = "numpy")]
pub(crate) use compressed::{check_offsets, expand_offsets};
pub use dense::Dense;
pub(crate) use element::with_type;
pub use element::{DType, Element, Key};
pub(crate) use encoding::{Class, Encoding, Exact};
pub use fp8::{E4M3, E5M2};
pub(crate) use lease::{Lease, Ledger};
pub(crate) use literal::Literal;
pub(crate) use matrix::check_sorted;
pub use matrix::{Coo, Entries, Matrix, Sparse, Triplets};
pub(crate) use narrow_float::NarrowFloat;
pub(crate) use number::{Arithmetic, power_of_two, with_number};
pub use number::{Bitwise, Float, IndexType, IntOrFloat, Integer, Number, Primitive, Real, SortKey, Summable};
pub use prepared::Prepared;
pub(crate) use prepared::Tables;
pub use shape::Shape;
pub use spec::{Bound, MAX_ENTRIES};
pub(crate) use spec::{Kind, LineLengths, Order, Spec};
pub(crate) use value::{Contents, DeviceMemory, DevicePart, Owner, Resident, Value, Wrapper, container};
pub use value::{Data, Host};
