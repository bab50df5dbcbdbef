//! Reducing many values in the one order that every backend uses. `kernels/support/fold.cuh` is its twin.

use crate::abi;
use crate::data::{Arithmetic, DType, Spec};
use crate::error::Cause;

/// How the values of a repeated key or position become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Reduce {
    /// Their sum, accumulated in a wider type and rounded once.
    ///
    /// Each 32 values are added left to right, counted from the first, and then so are those sums, until one is left.
    /// The result depends on nothing but the values and their order.
    Sum = abi::REDUCE_SUM,
    /// The least, or NaN if any is.
    Min = abi::REDUCE_MIN,
    /// The greatest, or NaN if any is.
    Max = abi::REDUCE_MAX,
    /// The earliest in the input.
    First = abi::REDUCE_FIRST,
    /// The latest in the input.
    Last = abi::REDUCE_LAST,
}

impl Reduce {
    pub(crate) fn check(self, values: &Spec) -> Result<(), Cause> {
        values.expect_number_values()?;
        if matches!(self, Self::Min | Self::Max) { values.expect_ordered_values() } else { Ok(()) }
    }

    /// Its code for the kernels, which hold unsigned values in signed types.
    pub(crate) fn code(self, dtype: DType) -> u32 {
        match (self, dtype) {
            (Self::Min, DType::U32 | DType::U64) => abi::REDUCE_UNSIGNED_MIN,
            (Self::Max, DType::U32 | DType::U64) => abi::REDUCE_UNSIGNED_MAX,
            _ => self as u32,
        }
    }

    /// Reduces one or more values.
    pub(crate) fn fold<T: Arithmetic>(self, values: &[T]) -> T {
        if let [only] = values { *only } else { T::narrow(self.fold_wide(values)) }
    }

    pub(crate) fn fold_wide<T: Arithmetic>(self, values: &[T]) -> T::Wide {
        const WIDTH: usize = abi::FOLD_WIDTH as usize;
        let pair = |left: T::Wide, right| match self {
            Self::Sum => left.plus(right),
            Self::Min => left.least(right),
            Self::Max => left.greatest(right),
            Self::First => left,
            Self::Last => right,
        };
        let folded = if values.len() <= WIDTH {
            values.iter().map(|value| value.widen()).reduce(pair)
        } else {
            let subtree = WIDTH.pow((values.len() - 1).ilog(WIDTH));
            values.chunks(subtree).map(|values| self.fold_wide(values)).reduce(pair)
        };
        folded.expect("a run is never empty")
    }
}
