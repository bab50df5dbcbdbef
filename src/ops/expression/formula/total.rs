//! Reducing many elements to one. A running total is 64 bits that start as zero.
//! `kernels/expression/total.cuh` is its twin.

use super::function::float_in;
use crate::abi;
use crate::data::DType;
use crate::ops::support::Ranking;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub(crate) enum Total {
    IntegerSum = abi::TOTAL_INTEGER_SUM,
    Sum = abi::TOTAL_SUM,
    Dot = abi::TOTAL_DOT,
    Greatest = abi::TOTAL_GREATEST,
}

impl Total {
    pub fn result_type(self, elements: DType) -> DType {
        match self {
            Self::IntegerSum => DType::U64,
            Self::Sum | Self::Dot => DType::F64,
            Self::Greatest => elements,
        }
    }

    /// The total of one element, or of one pair for a dot product.
    pub fn of(self, dtype: DType) -> impl Fn(u64, u64) -> u64 {
        let ranking = Ranking::of(dtype);
        move |a, b| match self {
            Self::IntegerSum => a,
            Self::Sum => float_in(dtype, a).to_bits(),
            Self::Dot => (float_in(dtype, a) * float_in(dtype, b)).to_bits(),
            Self::Greatest => ranking.rank(a),
        }
    }

    pub fn joined(self, left: u64, right: u64) -> u64 {
        match self {
            Self::IntegerSum => left.wrapping_add(right),
            Self::Sum | Self::Dot => (f64::from_bits(left) + f64::from_bits(right)).to_bits(),
            Self::Greatest => left.max(right),
        }
    }

    pub fn finished(self, dtype: DType, total: u64) -> u64 {
        if self == Self::Greatest { Ranking::of(dtype).bits(total) } else { total }
    }
}
