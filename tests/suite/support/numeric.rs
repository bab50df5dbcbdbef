//! What expressions mean for one element of each numeric type, written naively and apart from the library.

use std::cmp::Ordering;

use rand::Rng;
use rand::rngs::SmallRng;
use sparsedag::half::{bf16, f16};
use sparsedag::{Binary, IntOrFloat};

use super::model::{Sample, Signs};

/// Calls `check::<T>(arguments)` and awaits it, for each numeric type.
macro_rules! for_each_numeric {
    ($check:ident $arguments:tt) => {
        for_each_numeric!($check $arguments: f32, f64, sparsedag::half::f16, sparsedag::half::bf16, u8, u16, u32, u64, i8, i16, i32, i64)
    };
    ($check:ident $arguments:tt: $($ty:ty),*) => {{
        $(Box::pin($check::<$ty> $arguments).await;)*
    }};
}

pub trait Naive: IntOrFloat + Signs + PartialOrd + Default {
    const IS_FLOAT: bool;
    /// Now and then a zero, an extreme or NaN.
    fn any(rng: &mut SmallRng) -> Self;
    fn of(value: f64) -> Self;
    fn real(self) -> f64;
    /// `None` for an integer divided by zero. `symbol` is one of `+-*/%`.
    fn apply(symbol: char, a: Self, b: Self) -> Option<Self>;
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;
    fn sum(values: &[Self]) -> Self;

    fn is_nan(self) -> bool {
        self.real().is_nan()
    }

    /// The order of sorts: NaN is the greatest, and the zeros are equal.
    fn order(a: &Self, b: &Self) -> Ordering {
        a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
    }

    fn lesser(a: Self, b: Self) -> Self {
        if b.is_nan() || b < a || (b == a && b.signs() == 1) { b } else { a }
    }

    fn greater(a: Self, b: Self) -> Self {
        if b.is_nan() || b > a || (b == a && b.signs() == 0) { b } else { a }
    }
}

/// Terms go to this many running sums in turn, and neighbouring sums are then added in pairs.
fn sum_in_lanes(terms: &[f64], lanes: usize) -> f64 {
    let mut sums = vec![0.0; lanes.min(terms.len().next_power_of_two())];
    terms.iter().enumerate().for_each(|(i, term)| sums[i % lanes] += term);
    while sums.len() > 1 {
        sums = sums.chunks(2).map(|pair| pair[0] + pair[1]).collect();
    }
    sums[0]
}

/// The order that the manual gives for the sum of a whole array.
pub fn documented_sum(terms: &[f64]) -> f64 {
    sum_in_lanes(terms, 1 << 18)
}

/// The same for a row, or else a column, of a `Dense`.
pub fn documented_line_sum(terms: &[f64], is_row: bool) -> f64 {
    let chunk = if is_row { 1024 } else { 32 };
    let lanes = [32, 16, 8, 4, 2].into_iter().find(|lanes| is_row && lanes * lanes <= terms.len()).unwrap_or(1);
    match Vec::from_iter(terms.chunks(chunk).map(|terms| sum_in_lanes(terms, lanes)))[..] {
        [] => 0.0,
        [only] => only,
        ref sums => documented_line_sum(sums, is_row),
    }
}

/// One rounding, which `half` does not promise from `f64`.
fn rounded_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !nearest.is_finite() || nearest.to_bits() % 2 == 1 {
        return nearest;
    }
    if f64::from(nearest) < value { nearest.next_up() } else { nearest.next_down() }
}

macro_rules! floats {
    ($($ty:ty: $round:expr;)*) => {$(
        impl Naive for $ty {
            const IS_FLOAT: bool = true;

            fn any(rng: &mut SmallRng) -> Self {
                let special = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-40, 1e-7];
                special.get(rng.random_range(0..400)).map_or_else(|| Self::random(rng), |&value| Self::of(value))
            }
            fn of(value: f64) -> Self { $round(value) }
            fn real(self) -> f64 { self.into() }
            fn apply(symbol: char, a: Self, b: Self) -> Option<Self> {
                let op = "+-*/".find(symbol).map(|op| [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div][op]);
                Some(op.map_or_else(|| Self::of(a.real() % b.real()), |op| Sample::apply(op, a, b)))
            }
            fn negated(self) -> Self { -self }
            fn magnitude(self) -> Self { Self::of(self.real().abs()) }
            fn sum(values: &[Self]) -> Self {
                Self::of(documented_sum(&Vec::from_iter(values.iter().map(|value| value.real()))))
            }
        }
    )*};
}

floats! {
    f16: |value| f16::from_f32(rounded_to_odd(value));
    bf16: |value| bf16::from_f32(rounded_to_odd(value));
    f32: |value| value as f32;
    f64: std::convert::identity::<f64>;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Naive for $ty {
            const IS_FLOAT: bool = false;

            fn any(rng: &mut SmallRng) -> Self {
                let special = [Self::MIN, Self::MAX, !0];
                let ordinary = (rng.random::<Self>() >> rng.random_range(0..Self::BITS - 3)) | 1;
                special.get(rng.random_range(0..50)).map_or(ordinary, |&value| value)
            }
            fn of(value: f64) -> Self { value as Self }
            fn real(self) -> f64 { self as f64 }
            fn apply(symbol: char, a: Self, b: Self) -> Option<Self> {
                match symbol {
                    '+' => Some(a.wrapping_add(b)),
                    '-' => Some(a.wrapping_sub(b)),
                    '*' => Some(a.wrapping_mul(b)),
                    '/' => (b != 0).then(|| a.wrapping_div(b)),
                    _ => (b != 0).then(|| a.wrapping_rem(b)),
                }
            }
            fn negated(self) -> Self { self.wrapping_neg() }
            fn magnitude(self) -> Self { if self > 0 || Self::MIN == 0 { self } else { self.wrapping_neg() } }
            fn sum(values: &[Self]) -> Self { values.iter().fold(0, |sum, &value| sum.wrapping_add(value)) }
        }
    )*};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);

pub fn any_values<T: Naive>(rng: &mut SmallRng, len: usize) -> Vec<T> {
    Vec::from_iter((0..len).map(|_| T::any(rng)))
}
