//! Arrays and single values.

use super::{Bound, Element, Host, Spec, Value, Wrapper, container};
use crate::error::Result;

container! {
    /// A one-dimensional array.
    Array
}

impl<T: Element> Array<T> {
    /// Takes the vector without a copy. It fails beyond [`MAX_ENTRIES`](crate::MAX_ENTRIES).
    pub fn new(elements: Vec<T>) -> Result<Self> {
        let spec = Spec::array(T::DTYPE, elements.len());
        spec.check_size()?;
        Ok(Self::wrap(Value::from_columns(spec, [elements.into()])))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The tightest bound that admits this array.
    pub fn bound(&self) -> Bound {
        Bound::array(self.len())
    }
}

impl<T: Element> Host<Array<T>> {
    /// The elements.
    pub fn as_slice(&self) -> &[T] {
        self.value().values().as_slice()
    }

    /// The elements, copied only if a clone shares them.
    pub fn into_vec(self) -> Vec<T> {
        let column = self.0.into_value().into_columns().next();
        column.expect("an array has one column").into_vec()
    }
}

container! {
    /// One value: a factor or a seed going in, a total coming out.
    Scalar
}

impl<T: Element> Scalar<T> {
    /// Wraps a value.
    pub fn new(value: T) -> Self {
        Self::wrap(Value::from_columns(Spec::scalar(T::DTYPE), [vec![value].into()]))
    }
}

impl<T: Element> Host<Scalar<T>> {
    /// The value.
    pub fn get(&self) -> T {
        self.value().values().as_slice()[0]
    }
}
