//! Functions of an `F32` or an `F64`, from correctly rounded steps alone, because the CPU's and the GPU's libraries differ.
//!
//! Each has a general form, which works with about twice the precision of its result and rounds once at the end. Its
//! usual formula is computed for every argument, and special cases then replace the result. An `F32` needs that only
//! where its short form, in `single.rs`, does not hold.

mod exponential;
mod extended;
mod single;
mod trigonometric;

use super::{Register, Type};

/// Adding this to an `F64` rounds it to a whole number, and leaves that in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

macro_rules! functions {
    ($($name:ident in $general:ident),*) => {$(
        pub(crate) fn $name(x: Register<'_>) -> Register<'_> {
            if x.ty() == Type::F64 {
                return $general::$name(x);
            }
            let (value, is_valid) = single::$name(x);
            value.valid_or_else(is_valid, || $general::$name(x))
        }
    )*};
}

functions!(exp in exponential, log in exponential, sin in trigonometric, cos in trigonometric);

pub(crate) fn tanh(x: Register<'_>) -> Register<'_> {
    if x.ty() == Type::F64 { exponential::tanh(x) } else { single::tanh(x) }
}

pub(crate) fn pow<'a>(x: Register<'a>, y: Register<'a>) -> Register<'a> {
    let general = || exponential::power_of_magnitude(x, y);
    if x.ty() == Type::F64 {
        return exponential::signed_power(x, y, general());
    }
    let (magnitude, is_valid) = single::pow(x.abs(), y);
    let any_case = || exponential::signed_power(x, y, magnitude.valid_or_else(is_valid, general));
    magnitude.valid_or_else(is_valid & x.gt(0.0), any_case)
}

/// The coefficients `sign`ⁿ⁺¹ ÷ (`first` + n · `step`)! of one of Taylor's series, from n = 0 on.
const fn taylor<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let (mut coefficients, mut numerator, mut factorial) = ([0.0; N], 1.0, 1.0);
    let mut power = 1;
    while power < first + N * step {
        factorial *= power as f64;
        if power >= first && (power - first).is_multiple_of(step) {
            numerator *= sign;
            coefficients[(power - first) / step] = numerator / factorial;
        }
        power += 1;
    }
    coefficients
}
