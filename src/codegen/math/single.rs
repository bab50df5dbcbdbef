//! The short forms of the functions of an `F32`. Most return a value, and whether the argument is one that it holds for.
//!
//! The coefficients are minimax fits of the relative error, which each one's comment gives.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use super::ROUNDER;
use crate::codegen::{Register, Type};
use crate::data::power_of_two;

type IfValid<'a> = (Register<'a>, Register<'a>);

const MANTISSA_BITS: u64 = 23;

/// eˣ within ±ln 2 ÷ 2, to 3.1e-9.
static EXP: [f64; 7] = [1.0, 1.0, 0.49999994, 0.16666521, 0.041668262, 0.008368673, 0.0013820995];

/// (ln(1 + x) − x) ÷ x² within ±⅓, to 4.7e-9 of the logarithm.
static LOG: [f64; 9] =
    [-0.5, 0.33333215, -0.24999802, 0.20010445, -0.16680317, 0.1400534, -0.12186468, 0.13986707, -0.12882604];

/// sin x ÷ x within ±π ÷ 2, in x², to 6.1e-9.
static SIN: [f64; 5] = [1.0, -0.16666659546573, 0.008333066138368, -0.00019809594455115, 2.6057608671699e-6];

/// Beyond this, tanh rounds to 1.
const TANH_RANGE: f64 = 9.02;
/// tanh x ÷ x within that range, as a quotient of polynomials in x², to 1e-9.
static TANH_NUMERATOR: [f64; 5] = [1.0, 0.13786954671002, 0.0040105123778617, 3.1631066948514e-5, 5.0900521294059e-8];
static TANH_DENOMINATOR: [f64; 6] =
    [1.0, 0.47120287385879, 0.027744815723566, 0.0004210977262628, 1.6206482319116e-6, 7.4011480933749e-10];

/// log₂(1 + x) ÷ x for 1 + x within a factor √2 of 1, to 1.6e-11.
#[rustfmt::skip]
static LOG2: [f64; 13] = [
    1.4426950408687, -0.72134752086875, 0.48089836139552, -0.36067367482834, 0.28853729347164, -0.24045316558697,
    0.20617535933884, -0.18030060088671, 0.15876980423075, -0.1431564725779, 0.14474844039147, -0.14283924634799,
    0.077370290573621,
];

/// 2ˣ within ±½, to 2e-9.
#[rustfmt::skip]
static EXP2: [f64; 7] = [
    1.0, 0.69314720285526, 0.24022647913671, 0.0555033247081, 0.0096184373492437, 0.0013398874519577,
    0.00015353365033952,
];

pub(super) fn exp(x: Register<'_>) -> IfValid<'_> {
    let rounder = 1.5 * power_of_two(MANTISSA_BITS as i32);
    let rounded = x.mul_add(LOG2_E, rounder);
    let doublings = rounded - rounder;
    let rest = doublings.mul_add(f64::from(LN_2 as f32) - LN_2, doublings.mul_add(-LN_2, x));
    let bits = rest.polynomial(&EXP).bits() + (rounded.bits() << MANTISSA_BITS);
    (bits.viewed_as(Type::F32), x.abs().lt(87.0))
}

/// The k · 2²³ and the f in x = 2ᵏ · (1 + f), where 1 + f lies between `least` and twice that.
fn split(x: Register<'_>, least: f64) -> (Register<'_>, Register<'_>) {
    let exponent = (x.bits() - u64::from((least as f32).to_bits())) & u64::from(u32::MAX << MANTISSA_BITS);
    (exponent.viewed_as(Type::I32), (x.bits() - exponent).viewed_as(Type::F32) - 1.0)
}

fn is_positive_and_normal(x: Register<'_>) -> Register<'_> {
    let [least, infinity] = [f32::MIN_POSITIVE, f32::INFINITY].map(|edge| u64::from(edge.to_bits()));
    (x.bits() - least).lt(infinity - least)
}

pub(super) fn log(x: Register<'_>) -> IfValid<'_> {
    let (exponent, f) = split(x, 2.0 / 3.0);
    let of_mantissa = (f.polynomial(&LOG) * f).mul_add(f, f);
    (exponent.to(Type::F32).mul_add(LN_2 / power_of_two(MANTISSA_BITS as i32), of_mantissa), is_positive_and_normal(x))
}

pub(super) fn tanh(x: Register<'_>) -> Register<'_> {
    let wide = x.to(Type::F64);
    let square = wide * wide;
    let usual = wide * square.polynomial(&TANH_NUMERATOR) / square.polynomial(&TANH_DENOMINATOR);
    usual.to(Type::F32).unless(x.gt(TANH_RANGE), 1.0).unless(x.lt(-TANH_RANGE), -1.0)
}

pub(super) fn pow<'a>(x: Register<'a>, y: Register<'a>) -> IfValid<'a> {
    let (exponent, f) = split(x, FRAC_1_SQRT_2);
    let f = f.to(Type::F64);
    let doublings = y.to(Type::F64) * f.mul_add(f.polynomial(&LOG2), (exponent >> MANTISSA_BITS).to(Type::F64));
    let rounded = doublings + ROUNDER;
    let bits = (doublings - (rounded - ROUNDER)).polynomial(&EXP2).bits() + (rounded.bits() << 52);
    (bits.viewed_as(Type::F64).to(Type::F32), is_positive_and_normal(x) & doublings.abs().lt(1000.0))
}

/// The sine of x less `half_turns` times π. It is negated if `rounded` has an odd number in its low bits.
fn sine_after<'a>(x: Register<'a>, half_turns: Register<'a>, rounded: Register<'a>) -> IfValid<'a> {
    const REST_OF_PI: f64 = 1.2246467991473532e-16;
    let angle = half_turns.mul_add(-REST_OF_PI, half_turns.mul_add(-PI, x.to(Type::F64)));
    let bits = (angle * (angle * angle).polynomial(&SIN)).bits() ^ (rounded.bits() << 63);
    (bits.viewed_as(Type::F64).to(Type::F32), x.abs().lt(power_of_two(30)))
}

pub(super) fn sin(x: Register<'_>) -> IfValid<'_> {
    let rounded = x.to(Type::F64).mul_add(FRAC_1_PI, ROUNDER);
    sine_after(x, rounded - ROUNDER, rounded)
}

pub(super) fn cos(x: Register<'_>) -> IfValid<'_> {
    let rounded = x.to(Type::F64).mul_add(FRAC_1_PI, 0.5) + ROUNDER;
    sine_after(x, rounded - ROUNDER - 0.5, rounded)
}
