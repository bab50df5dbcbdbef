//! How a product's terms are made and joined. `kernels/sparse/product/semiring.cuh` is its twin.

use half::{bf16, f16};

use crate::abi;
use crate::data::{DType, Encoding, Exact};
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
    #[inline(always)]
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

/// The rings that have CPU loops of their own. The rest share loops that ask for each term what to do.
const FIXED: [(Semiring, DType); 16] = [
    (Semiring::PlusTimes, DType::F32),
    (Semiring::PlusTimes, DType::F64),
    (Semiring::PlusTimes, DType::U32),
    (Semiring::PlusTimes, DType::I32),
    (Semiring::PlusTimes, DType::I64),
    (Semiring::PlusPair, DType::F32),
    (Semiring::PlusPair, DType::U32),
    (Semiring::PlusPair, DType::U64),
    (Semiring::MinPlus, DType::F32),
    (Semiring::MinPlus, DType::F64),
    (Semiring::MinPlus, DType::U32),
    (Semiring::MaxMin, DType::F32),
    (Semiring::MaxMin, DType::F64),
    (Semiring::MaxTimes, DType::F32),
    (Semiring::MaxTimes, DType::F64),
    (Semiring::OrAnd, DType::Bool),
];

/// The instance of a function for this ring. Its one parameter is the `CASE` that it gives to [`Ring::fixed`].
macro_rules! with_fixed_ring {
    (@ [$($function:ident)::+] $case:tt) => { $($function)::+::<$case> };
    ($ring:expr, $($function:ident)::+) => {
        with_fixed_ring!($ring, [$($function)::+], 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($ring:expr, $function:tt, $($case:literal)*) => {
        match $ring.case() {
            $(Some($case) => with_fixed_ring!(@ $function $case),)*
            _ => with_fixed_ring!(@ $function { usize::MAX }),
        }
    };
}
pub(super) use with_fixed_ring;

impl From<Ring> for kernels::Semiring {
    fn from(Ring { semiring, dtype, .. }: Ring) -> Self {
        Self { kind: semiring as u32, dtype: dtype as u32, width: dtype.size() as u32 }
    }
}

impl Ring {
    /// Its type, if it is the ordinary product of floats.
    #[inline(always)]
    pub fn plain_type(self) -> Option<DType> {
        (self.semiring == Semiring::PlusTimes && self.ranking.infinity != 0).then_some(self.dtype)
    }

    #[inline(always)]
    fn counts(self) -> bool {
        matches!(self.semiring, Semiring::PlusTimes | Semiring::PlusPair | Semiring::OrAnd)
    }

    /// Itself, as a constant if `CASE` is the place in [`FIXED`] that [`with_fixed_ring`] found for it. The compiler then
    /// settles every choice of semiring and type in the methods below.
    #[inline(always)]
    pub fn fixed<const CASE: usize>(self) -> Self {
        if let Some(&(semiring, dtype)) = FIXED.get(CASE) { semiring.on(dtype) } else { self }
    }

    pub fn case(self) -> Option<usize> {
        FIXED.iter().position(|&case| case == (self.semiring, self.dtype))
    }

    /// The bytes of an element.
    #[inline(always)]
    pub fn width(self) -> usize {
        (self.ranking.all_bits.count_ones() as usize).div_ceil(8)
    }

    #[inline(always)]
    pub fn load(self, values: &[u8], index: usize) -> u64 {
        match self.width() {
            1 => values[index].into(),
            2 => u16::from_le_bytes(values.as_chunks().0[index]).into(),
            4 => u32::from_le_bytes(values.as_chunks().0[index]).into(),
            _ => u64::from_le_bytes(values.as_chunks().0[index]),
        }
    }

    /// The bytes of `len` elements from `first` on.
    #[inline(always)]
    pub fn slice(self, values: &[u8], first: usize, len: usize) -> &[u8] {
        &values[first * self.width()..][..len * self.width()]
    }

    /// Writes the element that a running sum stands for.
    #[inline(always)]
    pub fn store(self, values: &mut [u8], index: usize, sum: u64) {
        let bits = self.finished(sum);
        match self.width() {
            1 => values[index] = bits as u8,
            2 => values.as_chunks_mut().0[index] = (bits as u16).to_le_bytes(),
            4 => values.as_chunks_mut().0[index] = (bits as u32).to_le_bytes(),
            _ => values.as_chunks_mut().0[index] = bits.to_le_bytes(),
        }
    }

    #[inline(always)]
    pub fn zero(self) -> u64 {
        if self.counts() { 0 } else { self.ranking.rank(self.ranking.least()) }
    }

    #[inline(always)]
    pub fn times(self, a: u64, b: u64) -> u64 {
        let Self { semiring, dtype, ranking } = self;
        let is_float = ranking.infinity != 0;
        let (x, y) = if is_float { (float_in(dtype, a), float_in(dtype, b)) } else { (0.0, 0.0) };
        match semiring {
            Semiring::PlusTimes if is_float => (x * y).to_bits(),
            Semiring::PlusTimes => a.wrapping_mul(b),
            Semiring::PlusPair => 1,
            Semiring::OrAnd if is_float => (x != 0.0 && y != 0.0).into(),
            Semiring::OrAnd => (a != 0 && b != 0).into(),
            Semiring::MaxMin => ranking.rank(ranking.lesser(a, b)),
            Semiring::MaxTimes if is_float => ranking.rank(float_bits(dtype, x * y)),
            Semiring::MaxTimes => ranking.rank(a.wrapping_mul(b) & ranking.all_bits),
            Semiring::MinPlus if is_float => ranking.rank(ranking.mirrored(float_bits(dtype, x + y))),
            Semiring::MinPlus => {
                let (ranks, top) = ([a, b].map(|bits| u128::from(ranking.rank(bits))), ranking.all_bits.into());
                let sum =
                    if ranks.contains(&top) { top } else { (ranks[0] + ranks[1]).saturating_sub(ranking.sign.into()) };
                ranking.all_bits - sum.min(top) as u64
            }
        }
    }

    #[inline(always)]
    pub fn plus(self, a: u64, b: u64) -> u64 {
        match self.semiring {
            _ if self.plain_type().is_some() => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
            Semiring::PlusTimes | Semiring::PlusPair => a.wrapping_add(b),
            _ => a.max(b),
        }
    }

    /// The bits of the element that a running sum stands for.
    #[inline(always)]
    pub fn finished(self, sum: u64) -> u64 {
        match self.semiring {
            _ if self.plain_type().is_some() => float_bits(self.dtype, f64::from_bits(sum)),
            _ if self.counts() && self.ranking.infinity != 0 => float_bits(self.dtype, sum as f64),
            _ if self.counts() && self.dtype == DType::Bool => (sum != 0).into(),
            _ if self.counts() => sum & self.ranking.all_bits,
            Semiring::MinPlus => self.ranking.mirrored(self.ranking.bits(sum)),
            _ => self.ranking.bits(sum),
        }
    }
}

#[inline(always)]
fn float_in(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F64 => f64::from_bits(bits),
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F16 => f16::from_bits(bits as u16).into(),
        _ => bf16::from_bits(bits as u16).into(),
    }
}

/// The nearest float, which may be infinite.
#[inline(always)]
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
