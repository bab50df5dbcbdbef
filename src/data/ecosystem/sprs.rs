use ::sprs::{CompressedStorage, CsMat, CsMatViewI, SpIndex, TriMat, TriMatViewI};

use super::{WELL_FORMED, in_range, narrow_shape, triplets, widen};
use crate::data::{Csc, Csr, Element, Entries, Host, IndexType, Triplets};
use crate::error::{Cause, Error, Result};

macro_rules! compressed {
    ($name:ident, $storage:ident, $new:ident, $convert:literal) => {
        /// Fails for a matrix in the other storage order.
        impl<T: Element, I, P> TryFrom<CsMatViewI<'_, T, I, P>> for $name<T>
        where
            I: SpIndex + IndexType,
            P: SpIndex + IndexType,
        {
            type Error = Error;

            fn try_from(matrix: CsMatViewI<'_, T, I, P>) -> Result<Self> {
                if matrix.storage() != CompressedStorage::$storage {
                    let advice = format!("the matrix is stored as {:?}; call `{}` first", matrix.storage(), $convert);
                    return Err(Cause::Invalid(advice).into());
                }
                let shape = narrow_shape(matrix.shape())?;
                Self::from_indices(shape, &matrix.proper_indptr(), matrix.indices(), matrix.data().to_vec())
            }
        }

        impl<T: Element> From<&Host<$name<T>>> for CsMat<T> {
            fn from(matrix: &Host<$name<T>>) -> Self {
                let shape = (matrix.shape().0 as usize, matrix.shape().1 as usize);
                Self::$new(shape, widen(matrix.offsets()), widen(matrix.indices()), matrix.values().to_vec())
                    .map_err(|(.., error)| error)
                    .expect(WELL_FORMED)
            }
        }
    };
}

compressed!(Csr, CSR, try_new, "to_csr");
compressed!(Csc, CSC, try_new_csc, "to_csc");

impl<T: Element, I: SpIndex> TryFrom<TriMatViewI<'_, T, I>> for Triplets<T> {
    type Error = Error;

    fn try_from(matrix: TriMatViewI<'_, T, I>) -> Result<Self> {
        triplets(matrix.shape(), matrix.triplet_iter().map(|(&value, (row, col))| (row.index(), col.index(), value)))
    }
}

/// Fails at the first entry out of range.
impl<M: Entries> TryFrom<&Host<M>> for TriMat<M::Element> {
    type Error = Error;

    fn try_from(matrix: &Host<M>) -> Result<Self> {
        let (shape, rows, cols) = in_range(matrix)?;
        Ok(Self::from_triplets(shape, rows, cols, matrix.values().to_vec()))
    }
}
