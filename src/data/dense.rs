//! Dense arrays of any rank.

use super::{Array, Bound, Element, Host, Shape, Spec, Value, Wrapper, container};
use crate::error::{Cause, Result};

container! {
    /// A row-major array of one to [`Shape::MAX_RANK`] dimensions, and of up to [`MAX_ENTRIES`](crate::MAX_ENTRIES)
    /// elements.
    ///
    /// Its length is its first dimension, which a run may count on the device. A row is all that shares a first index.
    Dense
}

impl<T: Element> Dense<T> {
    /// Takes the vector without a copy. It fails unless there is one element for each position of `shape`.
    pub fn new(shape: &[u32], elements: Vec<T>) -> Result<Self> {
        let spec = Spec::dense(T::DTYPE, shape)?;
        Cause::check_length("elements", elements.len(), spec.elements())?;
        Ok(Self::wrap(Value::from_columns(spec, [elements.into()])))
    }

    /// The size of each dimension.
    pub fn shape(&self) -> Shape {
        self.0.spec().dimensions()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The tightest bound that admits this array.
    pub fn bound(&self) -> Bound {
        Bound { shape: self.0.spec().shape, entries: self.len() }
    }

    /// The same elements in another shape, sharing the memory.
    pub fn reshaped(&self, shape: &[u32]) -> Result<Self> {
        let spec = Spec::dense(T::DTYPE, shape)?;
        Cause::check_length("elements", self.0.spec().elements(), spec.elements())?;
        Ok(Self::wrap(self.0.viewed_as(spec)))
    }
}

impl<T: Element> From<Dense<T>> for Array<T> {
    /// Forgets the shape, and shares the memory.
    fn from(dense: Dense<T>) -> Self {
        Self::wrap(dense.0.viewed_as(Spec::array(T::DTYPE, dense.0.spec().elements())))
    }
}

impl<T: Element> From<Array<T>> for Dense<T> {
    /// One dimension, sharing the memory.
    fn from(array: Array<T>) -> Self {
        let value = array.value();
        Self::wrap(value.viewed_as(Spec::array(T::DTYPE, value.len()).with_kind(super::Kind::Dense)))
    }
}

impl<T: Element> Host<Dense<T>> {
    /// The elements, with the last index changing fastest.
    pub fn as_slice(&self) -> &[T] {
        self.value().values().as_slice()
    }

    /// The elements of each row.
    pub fn iter_rows(&self) -> impl ExactSizeIterator<Item = &[T]> {
        let (elements, row_len) = (self.as_slice(), self.value().spec().row_len());
        (0..self.len()).map(move |row| &elements[row * row_len..][..row_len])
    }

    /// The elements, copied only if a clone shares them.
    pub fn into_vec(self) -> Vec<T> {
        let column = self.0.into_value().into_columns().next();
        column.expect("a dense array has one column").into_vec()
    }
}
