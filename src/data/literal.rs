//! One element of any type, held by value.

use super::{Column, DType, Element, Spec, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Literal {
    pub dtype: DType,
    /// The element's bytes, and then zeros.
    words: [u64; 2],
}

impl Literal {
    pub fn of<T: Element>(element: T) -> Self {
        let mut words = [0; 2];
        bytemuck::cast_slice_mut(&mut words)[..size_of::<T>()].copy_from_slice(T::into_words(vec![element]).bytes());
        Self { dtype: T::DTYPE, words }
    }

    pub fn zero(dtype: DType) -> Self {
        Self { dtype, words: [0; 2] }
    }

    /// The element of at most eight bytes that has the low end of these bits.
    pub fn of_bits(dtype: DType, bits: u64) -> Self {
        Self { dtype, words: [bits & u64::MAX >> (64 - 8 * dtype.size()), 0] }
    }

    /// The bits of an element of at most eight bytes.
    pub fn bits(self) -> u64 {
        self.words[0]
    }

    pub fn to_scalar(self) -> Value {
        let mut column = Column::blank(self.dtype, 1, None);
        column.bytes_mut().copy_from_slice(&bytemuck::cast_slice(&self.words)[..self.dtype.size()]);
        Value::from_columns(Spec::scalar(self.dtype), [column])
    }
}
