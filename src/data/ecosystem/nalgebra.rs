use nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};

use super::{WELL_FORMED, in_range, narrow_shape, triplets, widen};
use crate::data::{Csc, Csr, Element, Entries, Host, Triplets};
use crate::error::{Error, Result};

macro_rules! compressed {
    ($name:ident, $theirs:ident, $data:ident, $new:ident) => {
        impl<T: Element> TryFrom<&$theirs<T>> for $name<T> {
            type Error = Error;

            fn try_from(matrix: &$theirs<T>) -> Result<Self> {
                let (offsets, indices, values) = matrix.$data();
                Self::from_indices(narrow_shape((matrix.nrows(), matrix.ncols()))?, offsets, indices, values.to_vec())
            }
        }

        impl<T: Element> From<&Host<$name<T>>> for $theirs<T> {
            fn from(matrix: &Host<$name<T>>) -> Self {
                let ((rows, cols), values) = (matrix.shape(), matrix.values().to_vec());
                Self::$new(rows as usize, cols as usize, widen(matrix.offsets()), widen(matrix.indices()), values)
                    .expect(WELL_FORMED)
            }
        }
    };
}

compressed!(Csr, CsrMatrix, csr_data, try_from_csr_data);
compressed!(Csc, CscMatrix, csc_data, try_from_csc_data);

impl<T: Element> TryFrom<&CooMatrix<T>> for Triplets<T> {
    type Error = Error;

    fn try_from(matrix: &CooMatrix<T>) -> Result<Self> {
        triplets((matrix.nrows(), matrix.ncols()), matrix.triplet_iter().map(|(row, col, &value)| (row, col, value)))
    }
}

/// Fails at the first entry out of range.
impl<M: Entries> TryFrom<&Host<M>> for CooMatrix<M::Element> {
    type Error = Error;

    fn try_from(matrix: &Host<M>) -> Result<Self> {
        let (shape, rows, cols) = in_range(matrix)?;
        let checked = Self::try_from_triplets(shape.0, shape.1, rows, cols, matrix.values().to_vec());
        Ok(checked.expect("every entry is in range"))
    }
}
