//! Reducing many elements to one. A running total is one or two 64-bit words, which start as zeros.

use smallvec::{SmallVec, smallvec};

use super::element::{of_rank, rank, sorting_rank, to_bits, to_number};
use crate::codegen::{Register, Type};
use crate::data::DType;
use crate::ops::support::Ranking;

/// Each takes two arguments. Those that need only one ignore the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Total {
    IntegerSum,
    Sum,
    Dot,
    Greatest,
    /// The least of the second argument, a `u32`, where the first is greatest. NaN is the greatest, and −0 equals 0.
    ArgMax,
    ArgMin,
}

/// How two running totals become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Join {
    AddIntegers,
    AddFloats,
    Max,
    /// Of two words, the second of which counts for more.
    MaxOfPairs,
}

pub(super) type Words<'a> = SmallVec<[Register<'a>; 2]>;

impl Total {
    pub fn result_type(self, elements: DType) -> DType {
        match self {
            Self::IntegerSum => DType::U64,
            Self::Sum | Self::Dot => DType::F64,
            Self::Greatest => elements,
            Self::ArgMax | Self::ArgMin => DType::U32,
        }
    }

    pub(super) fn join(self, dtype: DType) -> Join {
        match self {
            Self::IntegerSum => Join::AddIntegers,
            Self::Sum | Self::Dot => Join::AddFloats,
            Self::ArgMax | Self::ArgMin if dtype.size() == 8 => Join::MaxOfPairs,
            Self::Greatest | Self::ArgMax | Self::ArgMin => Join::Max,
        }
    }

    /// The running total of one element.
    pub(super) fn member<'a>(self, dtype: DType, [a, b]: [Register<'a>; 2]) -> Words<'a> {
        let wide = |element| to_number(dtype, element).to(Type::F64);
        let word = match self {
            Self::IntegerSum => to_bits(a).to(Type::U64),
            Self::Sum => wide(a).bits(),
            Self::Dot => (wide(a) * wide(b)).bits(),
            Self::Greatest => rank(dtype, a).to(Type::U64),
            Self::ArgMax | Self::ArgMin => {
                let flipped = if self == Self::ArgMin { Ranking::of(dtype).all_bits } else { 0 };
                let (merit, earliness) = ((sorting_rank(dtype, a) ^ flipped).to(Type::U64), (!b).to(Type::U64));
                if self.join(dtype) == Join::MaxOfPairs {
                    return smallvec![earliness, merit];
                }
                (merit << 32) | earliness
            }
        };
        smallvec![word]
    }

    /// The result, from the first word of the last running total.
    pub(super) fn finished(self, dtype: DType, word: Register<'_>) -> Register<'_> {
        match self {
            Self::IntegerSum | Self::Sum | Self::Dot => word,
            Self::Greatest => of_rank(dtype, word.to(Type::holding(dtype.size()))),
            Self::ArgMax | Self::ArgMin => !word.to(Type::U32),
        }
    }
}

impl Join {
    pub fn words(self) -> usize {
        if self == Self::MaxOfPairs { 2 } else { 1 }
    }

    pub fn emit<'a>(self, a: &[Register<'a>], b: &[Register<'a>]) -> Words<'a> {
        match self {
            Self::AddIntegers => smallvec![a[0] + b[0]],
            Self::AddFloats => smallvec![(a[0].viewed_as(Type::F64) + b[0].viewed_as(Type::F64)).bits()],
            Self::Max => smallvec![a[0].max(b[0])],
            Self::MaxOfPairs => {
                let prefers_b = a[1].lt(b[1]) | (a[1].eq(b[1]) & a[0].lt(b[0]));
                smallvec![prefers_b.select(b[0], a[0]), prefers_b.select(b[1], a[1])]
            }
        }
    }
}
