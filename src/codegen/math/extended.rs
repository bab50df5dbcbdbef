//! Numbers with about twice the precision of a function's result.

use std::ops::{Add, Div, Mul};

use crate::codegen::{Register, Type};

/// For a result in `F64`, the unevaluated sum of two `F64`s. For one in `F32`, `high` alone is enough.
#[derive(Clone, Copy)]
pub(super) struct Extended<'a> {
    pub high: Register<'a>,
    pub low: Option<Register<'a>>,
}

impl<'a> Extended<'a> {
    /// The same number. Its type sets the precision of all that is computed from it.
    pub fn of(x: Register<'a>) -> Self {
        Self { high: x.to(Type::F64), low: (x.ty() == Type::F64).then(|| x.constant(0.0)) }
    }

    /// An `F64`, to compute with at this number's precision.
    pub fn exactly(self, high: Register<'a>) -> Self {
        Self { high, low: self.low.map(|low| low.constant(0.0)) }
    }

    pub fn constant(self, [high, low]: [f64; 2]) -> Self {
        Self { high: self.high.constant(high), low: self.low.map(|like| like.constant(low)) }
    }

    /// The sum of two `F64`s, at this number's precision.
    pub fn sum(self, a: Register<'a>, b: Register<'a>) -> Self {
        let high = a + b;
        let rounding_error = |_| {
            let from_b = high - a;
            (a - (high - from_b)) + (b - from_b)
        };
        Self { high, low: self.low.map(rounding_error) }
    }

    /// Times a power of two, which is exact.
    pub fn scaled(self, power: Register<'a>) -> Self {
        Self { high: self.high * power, low: self.low.map(|low| low * power) }
    }

    pub fn unless(self, condition: Register<'a>, other: Self) -> Self {
        let low = self.low.zip(other.low).map(|(own, other)| own.unless(condition, other));
        Self { high: self.high.unless(condition, other.high), low }
    }

    /// The first for a result in `F32`, and the second for one in `F64`.
    pub fn by_precision<T>(self, single: T, double: T) -> T {
        if self.low.is_none() { single } else { double }
    }

    /// `high`, corrected by what `error` makes of the two low parts if there are any.
    fn corrected(self, other: Self, high: Register<'a>, error: impl FnOnce([Register<'a>; 2]) -> Register<'a>) -> Self {
        self.low.zip(other.low).map_or(Self { high, low: None }, |lows| self.sum(high, error(lows.into())))
    }
}

impl Add for Extended<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let highs = self.sum(self.high, other.high);
        self.corrected(other, highs.high, |[a, b]| highs.low.map_or(a + b, |low| low + (a + b)))
    }
}

#[expect(clippy::suspicious_arithmetic_impl, reason = "the correction takes other operators")]
impl Mul for Extended<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = self.high * other.high;
        self.corrected(other, product, |[a, b]| {
            self.high.mul_add(other.high, -product) + (self.high * b + a * other.high)
        })
    }
}

#[expect(clippy::suspicious_arithmetic_impl, reason = "the correction takes other operators")]
impl Div for Extended<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let quotient = self.high / other.high;
        self.corrected(other, quotient, |[a, b]| {
            ((-quotient).mul_add(other.high, self.high) + a - quotient * b) / other.high
        })
    }
}
