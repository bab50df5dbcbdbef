//! Arithmetic that rounds as `f64` does, but never overflows or underflows on the way to its result.
//! `kernels/core/unbounded.cuh` is its twin: the two agree to the bit.

use std::ops::{Add, Div, Mul, Sub};

/// Exact, for exponents that an `f64` holds as normal numbers.
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `digits` × 2^`exponent`. Nothing is normalised again, so it is good for a few operations and not for a loop.
#[derive(Clone, Copy)]
pub(super) struct Unbounded {
    digits: f64,
    exponent: i32,
}

/// Far enough below any other that a sum never aligns to a zero.
const EXPONENT_OF_ZERO: i32 = -10_000;
/// A term this many doublings below another is lost in their sum, and is still a normal number.
const NEGLIGIBLE: i32 = 750;

impl Unbounded {
    /// A finite number.
    pub fn of(value: f64) -> Self {
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(-1022, 1022);
        let digits = value * power_of_two(-exponent);
        Self { digits, exponent: if value == 0.0 { EXPONENT_OF_ZERO } else { exponent } }
    }

    /// The quotient as an `f64`. Both sides share the scaling, so that even a subnormal result is rounded only once.
    pub fn rounded_quotient(self, divisor: Self) -> f64 {
        let exponent = (self.exponent - divisor.exponent).clamp(-2 * NEGLIGIBLE, 2 * NEGLIGIBLE);
        (self.digits * power_of_two(exponent / 2)) / (divisor.digits * power_of_two(exponent / 2 - exponent))
    }

    fn digits_at(self, exponent: i32) -> f64 {
        self.digits * power_of_two((self.exponent - exponent).max(-NEGLIGIBLE))
    }
}

impl Add for Unbounded {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let exponent = self.exponent.max(other.exponent);
        Self { digits: self.digits_at(exponent) + other.digits_at(exponent), exponent }
    }
}

impl Sub for Unbounded {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(Self { digits: -other.digits, ..other })
    }
}

impl Mul for Unbounded {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { digits: self.digits * other.digits, exponent: self.exponent + other.exponent }
    }
}

impl Div for Unbounded {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Self { digits: self.digits / other.digits, exponent: self.exponent - other.exponent }
    }
}
