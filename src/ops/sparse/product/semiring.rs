//! How a product's terms are made and joined. `kernels/sparse/product/semiring.cuh` is its twin.

use half::{bf16, f16};

use crate::abi;
use crate::data::{Column, DType, Encoding, Exact};
use crate::kernels;
use crate::ops::support::Ranking;

/// What a product does in place of adding and multiplying. Each takes floats, integers and `bool`.
///
/// Minima and maxima give NaN if any term is, and take −0 as less than 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Semiring {
    /// The ordinary product. Floats are multiplied and summed in `f64`, and round once. Integers wrap, and for `bool` it
    /// is [`OrAnd`](Self::OrAnd).
    #[default]
    PlusTimes = abi::SEMIRING_PLUS_TIMES,
    /// The number of terms. It reads no values.
    PlusPair = abi::SEMIRING_PLUS_PAIR,
    /// The least sum, as for shortest paths, or ∞ of no terms. The greatest integer stands for ∞, and sums saturate.
    MinPlus = abi::SEMIRING_MIN_PLUS,
    /// The greatest minimum, as for widest paths. Of no terms it is −∞, or the least integer.
    MaxMin = abi::SEMIRING_MAX_MIN,
    /// The greatest product, as for max pooling. Of no terms it is −∞, or the least integer.
    MaxTimes = abi::SEMIRING_MAX_TIMES,
    /// 1 or true if any term's factors are both other than zero.
    OrAnd = abi::SEMIRING_OR_AND,
}

impl Semiring {
    pub(super) fn on(self, dtype: DType) -> Ring {
        Ring { semiring: self, dtype, ranking: Ranking::of(dtype) }
    }
}

/// A semiring on the bits of one type. A running sum is an `f64` or an integer, or else the rank of the best term.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    semiring: Semiring,
    dtype: DType,
    ranking: Ranking,
}

/// The kernel of a family that is compiled for these floats' ordinary product, and as `U64` for all else.
macro_rules! by_ring {
    ($family:ident, $ring:expr, [$($ty:ident),*]) => {
        match $ring.plain_type() {
            $(Some($crate::data::DType::$ty) => $crate::kernels::$family::$ty,)*
            _ => $crate::kernels::$family::U64,
        }
    };
}
pub(super) use by_ring;

impl From<Ring> for kernels::Semiring {
    fn from(Ring { semiring, dtype, .. }: Ring) -> Self {
        Self { kind: semiring as u32, dtype: dtype as u32, width: dtype.size() as u32 }
    }
}

impl Ring {
    /// Its type, if it is the ordinary product of floats.
    pub fn plain_type(self) -> Option<DType> {
        (self.semiring == Semiring::PlusTimes && self.ranking.infinity != 0).then_some(self.dtype)
    }

    fn counts(self) -> bool {
        matches!(self.semiring, Semiring::PlusTimes | Semiring::PlusPair | Semiring::OrAnd)
    }

    #[inline]
    pub fn load(self, values: &Column, index: usize) -> u64 {
        match self.dtype.size() {
            1 => values.bytes()[index].into(),
            2 => values.bits::<u16>()[index].into(),
            4 => values.bits::<u32>()[index].into(),
            _ => values.bits::<u64>()[index],
        }
    }

    pub fn zero(self) -> u64 {
        if self.counts() { 0 } else { self.ranking.rank(self.ranking.least()) }
    }

    #[inline]
    pub fn times(self, a: u64, b: u64) -> u64 {
        let Self { semiring, dtype, ranking } = self;
        let (is_float, floats) = (ranking.infinity != 0, || (float_in(dtype, a), float_in(dtype, b)));
        match semiring {
            Semiring::PlusTimes if is_float => (floats().0 * floats().1).to_bits(),
            Semiring::PlusTimes => a.wrapping_mul(b),
            Semiring::PlusPair => 1,
            Semiring::OrAnd if is_float => (floats().0 != 0.0 && floats().1 != 0.0).into(),
            Semiring::OrAnd => (a != 0 && b != 0).into(),
            Semiring::MaxMin => ranking.rank(ranking.lesser(a, b)),
            Semiring::MaxTimes if is_float => ranking.rank(float_bits(dtype, floats().0 * floats().1)),
            Semiring::MaxTimes => ranking.rank(a.wrapping_mul(b) & ranking.all_bits),
            Semiring::MinPlus if is_float => ranking.rank(ranking.mirrored(float_bits(dtype, floats().0 + floats().1))),
            Semiring::MinPlus => {
                let (ranks, top) = ([a, b].map(|bits| u128::from(ranking.rank(bits))), ranking.all_bits.into());
                let sum =
                    if ranks.contains(&top) { top } else { (ranks[0] + ranks[1]).saturating_sub(ranking.sign.into()) };
                ranking.all_bits - sum.min(top) as u64
            }
        }
    }

    #[inline]
    pub fn plus(self, a: u64, b: u64) -> u64 {
        match self.semiring {
            _ if self.plain_type().is_some() => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
            Semiring::PlusTimes | Semiring::PlusPair => a.wrapping_add(b),
            _ => a.max(b),
        }
    }

    /// The bits of the element that a running sum stands for.
    pub fn finished(self, sum: u64) -> u64 {
        match self.semiring {
            _ if self.plain_type().is_some() => float_bits(self.dtype, f64::from_bits(sum)),
            _ if self.counts() && self.dtype.is_float() => float_bits(self.dtype, sum as f64),
            _ if self.counts() && self.dtype == DType::Bool => (sum != 0).into(),
            _ if self.counts() => sum & self.ranking.all_bits,
            Semiring::MinPlus => self.ranking.mirrored(self.ranking.bits(sum)),
            _ => self.ranking.bits(sum),
        }
    }

    /// Joins terms left to right.
    pub fn sum(self, terms: impl Iterator<Item = u64>) -> u64 {
        terms.fold(self.zero(), |sum, term| self.plus(sum, term))
    }
}

fn float_in(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F64 => f64::from_bits(bits),
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F16 => f16::from_bits(bits as u16).into(),
        _ => bf16::from_bits(bits as u16).into(),
    }
}

/// The nearest float, which may be infinite.
fn float_bits(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F64 => value.to_bits(),
        DType::F32 => (value as f32).to_bits().into(),
        _ => Encoding::of(dtype).encode(Exact::Float(value)).unwrap_or_else(|| {
            let ranking = Ranking::of(dtype);
            if value < 0.0 { ranking.least() } else { ranking.infinity }
        }),
    }
}
