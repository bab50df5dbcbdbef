//! Reducing many values in the orders that every backend uses. `kernels/support/fold.cuh` is its twin.

use super::ranking::Ranking;
use crate::abi;
use crate::data::{Arithmetic, DType, Spec};
use crate::error::Cause;

const WIDTH: usize = abi::FOLD_WIDTH as usize;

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
        values.expect_combinable(matches!(self, Self::Min | Self::Max))
    }

    /// Its code for the kernels, which hold unsigned values in signed types.
    pub(crate) fn code(self, dtype: DType) -> u32 {
        match (self, dtype) {
            (Self::Min, DType::U32 | DType::U64) => abi::REDUCE_UNSIGNED_MIN,
            (Self::Max, DType::U32 | DType::U64) => abi::REDUCE_UNSIGNED_MAX,
            _ => self as u32,
        }
    }

    /// The bits of what no values reduce to.
    pub(crate) fn identity(self, dtype: DType) -> u64 {
        match self {
            Self::Min => Ranking::of(dtype).greatest(),
            Self::Max => Ranking::of(dtype).least(),
            _ => 0,
        }
    }

    /// Reduces one or more values.
    #[inline]
    pub(crate) fn fold<T: Arithmetic>(self, values: &[T]) -> T {
        if let [only] = values { *only } else { T::narrow(self.fold_wide(values)) }
    }

    #[inline]
    pub(crate) fn fold_wide<T: Arithmetic>(self, values: &[T]) -> T::Wide {
        self.fold_as(values, T::widen)
    }

    /// Reduces what `term` makes of each of one or more items.
    #[inline]
    pub(crate) fn fold_as<T: Copy, W: Arithmetic>(self, items: &[T], term: impl Fn(T) -> W + Copy) -> W {
        if items.len() > WIDTH {
            return self.fold_subtrees(items, term);
        }
        items[1..].iter().fold(term(items[0]), |left, &right| self.pair(left, term(right)))
    }

    fn fold_subtrees<T: Copy, W: Arithmetic>(self, items: &[T], term: impl Fn(T) -> W + Copy) -> W {
        let subtrees = items.chunks(WIDTH.pow((items.len() - 1).ilog(WIDTH)));
        let folded = subtrees.map(|items| self.fold_as(items, term)).reduce(|left, right| self.pair(left, right));
        folded.expect("there are many items")
    }

    #[inline(always)]
    pub(crate) fn pair<W: Arithmetic>(self, left: W, right: W) -> W {
        match self {
            Self::Sum => left.plus(right),
            Self::Min => left.least(right),
            Self::Max => left.greatest(right),
            Self::First => left,
            Self::Last => right,
        }
    }
}

/// Joins the upper half of the running sums to the lower until one is left, as lanes do by shuffles.
#[inline(always)]
pub(crate) fn fold_halves<T: Copy, const N: usize>(mut sums: [T; N], plus: impl Fn(T, T) -> T) -> T {
    const { assert!(N.is_power_of_two()) };
    for half in (0..N.ilog2()).rev().map(|level| 1 << level) {
        (0..half).for_each(|lane| sums[lane] = plus(sums[lane], sums[lane + half]));
    }
    sums[0]
}
