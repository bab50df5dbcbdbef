//! How a merge combines the values of one key. `kernels/support/binary.cuh` is its twin.

use crate::abi;
use crate::data::{Arithmetic, DType, Spec};
use crate::error::Cause;

/// An elementwise operation on two sparse operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Binary {
    /// A + B, wherever either has an entry.
    Add = abi::BINARY_ADD,
    /// A − B, wherever either has an entry.
    Sub = abi::BINARY_SUB,
    /// A × B, where both have an entry.
    Mul = abi::BINARY_MUL,
    /// A ÷ B, where both have an entry. Floats follow IEEE 754; for integers a zero divisor is an error.
    Div = abi::BINARY_DIV,
    /// The lesser of A and B, or NaN if either is. An entry that only one has is kept as it is, not compared with zero.
    Min = abi::BINARY_MIN,
    /// The greater of A and B, or NaN if either is. An entry that only one has is kept as it is, not compared with zero.
    Max = abi::BINARY_MAX,
    /// B wherever it has an entry, and elsewhere A.
    Replace = abi::BINARY_REPLACE,
}

impl Binary {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Min => "min",
            Self::Max => "max",
            Self::Replace => "upsert",
        }
    }

    pub(crate) fn check(self, values: &Spec) -> Result<(), Cause> {
        values.expect_combinable(matches!(self, Self::Min | Self::Max))
    }

    /// Its code for the kernels, which hold unsigned values in signed types.
    pub(crate) fn code(self, dtype: DType) -> u32 {
        match (self, dtype) {
            (Self::Div, DType::U32 | DType::U64) => abi::BINARY_UNSIGNED_DIV,
            (Self::Min, DType::U32 | DType::U64) => abi::BINARY_UNSIGNED_MIN,
            (Self::Max, DType::U32 | DType::U64) => abi::BINARY_UNSIGNED_MAX,
            _ => self as u32,
        }
    }

    /// Whether a zero divisor fails the run.
    pub(crate) fn may_fail_on(self, dtype: DType) -> bool {
        self == Self::Div && dtype.is_integer()
    }

    pub(crate) fn is_intersection(self) -> bool {
        matches!(self, Self::Mul | Self::Div)
    }

    /// The keys that it keeps, as the kernels' `KEEP` bits.
    pub(crate) fn keep(self) -> u32 {
        if self.is_intersection() { abi::KEEP_BOTH } else { abi::KEEP_ONLY_A | abi::KEEP_ONLY_B | abi::KEEP_BOTH }
    }

    /// The value of a key that both operands have, or `None` for an integer divided by zero.
    #[inline]
    pub(crate) fn of_both<T: Arithmetic>(self, a: T, b: T) -> Option<T> {
        match self {
            Self::Add => Some(a.plus(b)),
            Self::Sub => Some(a.minus(b)),
            Self::Mul => Some(a.times(b)),
            Self::Div => a.over(b),
            Self::Min => Some(a.least(b)),
            Self::Max => Some(a.greatest(b)),
            Self::Replace => Some(b),
        }
    }

    /// The value of a key that only B has.
    #[inline]
    pub(crate) fn of_b<T: Arithmetic>(self, b: T) -> T {
        if self == Self::Sub { b.negated() } else { b }
    }
}
