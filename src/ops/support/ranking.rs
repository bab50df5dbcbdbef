//! The order of any integer or float, on its bits. `kernels/support/ranking.cuh` is its twin.

use half::{bf16, f16};

use crate::data::DType;

/// Maps the bits of an element to an unsigned integer of the same order, in which NaN is the greatest.
#[derive(Clone, Copy)]
pub(crate) struct Ranking {
    pub all_bits: u64,
    /// The sign bit, or zero for unsigned integers.
    pub sign: u64,
    /// The bits of infinity, or zero for integers.
    pub infinity: u64,
}

impl Ranking {
    /// The type must be [primitive](DType::is_primitive).
    #[inline(always)]
    pub fn of(dtype: DType) -> Self {
        let all_bits = if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - 8 * dtype.size()) };
        let infinity = match dtype {
            DType::F16 => f16::INFINITY.to_bits().into(),
            DType::BF16 => bf16::INFINITY.to_bits().into(),
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
            _ => 0,
        };
        let is_signed = infinity != 0 || matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
        Self { all_bits, sign: if is_signed { all_bits / 2 + 1 } else { 0 }, infinity }
    }

    #[inline(always)]
    pub fn is_nan(self, bits: u64) -> bool {
        self.infinity != 0 && bits & !self.sign > self.infinity
    }

    #[inline(always)]
    pub fn rank(self, bits: u64) -> u64 {
        let flips_all = self.infinity != 0 && bits & self.sign != 0;
        if self.is_nan(bits) { self.all_bits } else { bits ^ if flips_all { self.all_bits } else { self.sign } }
    }

    #[inline(always)]
    pub fn bits(self, rank: u64) -> u64 {
        rank ^ if self.infinity != 0 && rank & self.sign == 0 { self.all_bits } else { self.sign }
    }

    /// The same as [`rank`](Self::rank), with the two zeros equal.
    #[inline(always)]
    pub fn sorting_rank(self, bits: u64) -> u64 {
        self.rank(if self.infinity != 0 && bits == self.sign { 0 } else { bits })
    }

    /// Turns the order round, except that NaN stays the greatest.
    #[inline(always)]
    pub fn mirrored(self, bits: u64) -> u64 {
        bits ^ if self.infinity != 0 { self.sign } else { self.all_bits }
    }

    /// The greater of two elements, or NaN if either is.
    #[inline(always)]
    pub fn greater(self, a: u64, b: u64) -> u64 {
        std::hint::select_unpredictable(self.rank(b) > self.rank(a), b, a)
    }

    #[inline(always)]
    pub fn lesser(self, a: u64, b: u64) -> u64 {
        self.mirrored(self.greater(self.mirrored(a), self.mirrored(b)))
    }

    /// The bits of the least value, which for floats is −∞.
    #[inline(always)]
    pub fn least(self) -> u64 {
        self.sign | self.infinity
    }

    #[inline(always)]
    pub fn greatest(self) -> u64 {
        self.mirrored(self.least())
    }
}
