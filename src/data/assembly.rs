//! Taking a matrix apart into arrays and putting one together, wherever they are, without a copy.

use std::sync::Arc;

use super::matrix::coordinate_spec;
use super::{Array, Contents, Coo, Csc, Csr, Element, Kind, Resident, Spec, Triplets, Value, Wrapper};
use crate::error::{Cause, Result};

impl Value {
    /// One of this value's arrays.
    pub(crate) fn part<T: Element>(&self, index: usize) -> Array<T> {
        let (dtype, len) = self.spec().parts()[index];
        let contents = match self.contents() {
            Contents::Host(columns) => Contents::Host([columns[index].clone()].into_iter().collect()),
            Contents::Device(Resident { parts, owner }) => {
                Contents::Device(Resident { parts: [parts[index].clone()].into_iter().collect(), owner: owner.clone() })
            }
        };
        Array::wrap(self.sharing(Spec::array(dtype, len), contents))
    }

    /// A value of `spec` whose parts are these arrays, of the lengths that it says. They must all be in one place.
    pub(crate) fn from_parts(spec: Spec, arrays: &[&Self]) -> Result<Self, Cause> {
        let mut contents = arrays[0].contents().clone();
        for array in &arrays[1..] {
            match (&mut contents, array.contents()) {
                (Contents::Host(columns), Contents::Host(more)) => columns.push(more[0].clone()),
                (Contents::Device(resident), Contents::Device(more)) if Arc::ptr_eq(&resident.owner, &more.owner) => {
                    resident.parts.push(more.parts[0].clone());
                }
                _ => return Err(Cause::Invalid("the arrays are not all on the host, or all on one executor".into())),
            }
        }
        Ok(arrays[arrays.len() - 1].sharing(spec, contents))
    }
}

impl<T: Element> Triplets<T> {
    /// The matrix with these rows, columns and values, which may be on a device. The run that reads an entry checks its
    /// range, and [`Executor::sorted`](crate::Executor::sorted) checks that it is a [`Coo`].
    pub fn from_arrays(shape: (u32, u32), rows: &Array<u32>, cols: &Array<u32>, values: &Array<T>) -> Result<Self> {
        let spec = coordinate_spec::<T>(Kind::Triplets, shape, [rows.len(), cols.len(), values.len()])?;
        Ok(Self::wrap(Value::from_parts(spec, &[rows.value(), cols.value(), values.value()])?))
    }

    /// The same entries as a [`Coo`], unchecked.
    ///
    /// # Safety
    /// They must be in range, sorted by row and then column, and never repeat a position. Kernels rely on that to stay
    /// within their buffers.
    #[allow(unsafe_code, reason = "declaring an obligation needs no proof")]
    pub unsafe fn assume_sorted(&self) -> Coo<T> {
        Coo::wrap(self.value().sharing(self.value().spec().with_kind(Kind::Coo), self.value().contents().clone()))
    }

    /// The rows, columns and values.
    pub fn arrays(&self) -> (Array<u32>, Array<u32>, Array<T>) {
        (self.value().part(0), self.value().part(1), self.value().part(2))
    }
}

impl<T: Element> Coo<T> {
    /// The rows, columns and values.
    pub fn arrays(&self) -> (Array<u32>, Array<u32>, Array<T>) {
        Triplets::from(self.clone()).arrays()
    }
}

macro_rules! compressed_arrays {
    ($($name:ident),*) => {$(
        impl<T: Element> $name<T> {
            /// The offsets, indices and values.
            pub fn arrays(&self) -> (Array<u32>, Array<u32>, Array<T>) {
                (self.value().part(0), self.value().part(1), self.value().part(2))
            }
        }
    )*};
}

compressed_arrays!(Csr, Csc);
