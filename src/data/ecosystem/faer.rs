use ::faer::Index;
use ::faer::sparse::{SparseColMat, SparseColMatRef, SparseRowMat, SparseRowMatRef};
use ::faer::sparse::{SymbolicSparseColMat, SymbolicSparseRowMat};

use super::{narrow_shape, triplets, widen};
use crate::data::{Csc, Csr, Element, Host, IndexType, Triplets};
use crate::error::{Error, Result};

/// faer may leave spare room after each row, so the rows are copied one by one.
impl<T: Element, I: Index + IndexType> TryFrom<SparseRowMatRef<'_, I, T>> for Csr<T> {
    type Error = Error;

    fn try_from(matrix: SparseRowMatRef<'_, I, T>) -> Result<Self> {
        let shape = narrow_shape(matrix.shape())?;
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in 0..matrix.nrows() {
            indices.extend_from_slice(matrix.symbolic().col_idx_of_row_raw(row));
            values.extend_from_slice(matrix.val_of_row(row));
            offsets.push(values.len());
        }
        Self::from_indices(shape, &offsets, &indices, values)
    }
}

impl<T: Element, I: Index + IndexType> TryFrom<SparseColMatRef<'_, I, T>> for Csc<T> {
    type Error = Error;

    fn try_from(matrix: SparseColMatRef<'_, I, T>) -> Result<Self> {
        Ok(Csr::try_from(matrix.transpose())?.transposed())
    }
}

macro_rules! compressed {
    ($name:ident, $theirs:ident, $view:ident, $pattern:ident) => {
        /// For a matrix whose lines may be unsorted, which faer allows.
        impl<T: Element, I: Index> TryFrom<$view<'_, I, T>> for Triplets<T> {
            type Error = Error;

            fn try_from(matrix: $view<'_, I, T>) -> Result<Self> {
                triplets(matrix.shape(), matrix.triplet_iter().map(|entry| (entry.row, entry.col, *entry.val)))
            }
        }

        impl<T: Element> From<&Host<$name<T>>> for $theirs<usize, T> {
            fn from(matrix: &Host<$name<T>>) -> Self {
                let ((rows, cols), offsets) = (matrix.shape(), widen(matrix.offsets()));
                let pattern =
                    $pattern::new_checked(rows as usize, cols as usize, offsets, None, widen(matrix.indices()));
                Self::new(pattern, matrix.values().to_vec())
            }
        }
    };
}

compressed!(Csr, SparseRowMat, SparseRowMatRef, SymbolicSparseRowMat);
compressed!(Csc, SparseColMat, SparseColMatRef, SymbolicSparseColMat);
