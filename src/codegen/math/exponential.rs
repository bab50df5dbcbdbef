//! exp, log, tanh and pow.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::extended::Extended;
use super::{ROUNDER, taylor};
use crate::codegen::{Register, Type};
use crate::data::power_of_two;

const EXTENDED_LN_2: [f64; 2] = [LN_2, 2.3190468138462996e-17];
const TWO_THIRDS: [f64; 2] = [2.0 / 3.0, 3.700743415417188e-17];

/// (eˣ − 1 − x) ÷ x².
static EXP_SERIES: [f64; 13] = taylor(2, 1, 1.0);
/// (2 · atanh s − 2s − ⅔ s³) ÷ s⁵, in s².
#[rustfmt::skip]
static LOG_SERIES: [f64; 12] =
    [2. / 5., 2. / 7., 2. / 9., 2. / 11., 2. / 13., 2. / 15., 2. / 17., 2. / 19., 2. / 21., 2. / 23., 2. / 25., 2. / 27.];

/// 2ᵏ as an `F64`, for an `I32` within that type's exponents.
fn two_to_the(k: Register<'_>) -> Register<'_> {
    ((k + 1023).bits().to(Type::U64) << 52).viewed_as(Type::F64)
}

/// The k and the rest in eˣ = 2ᵏ · (1 + rest), by Taylor's series within ±ln 2 ÷ 2.
fn reduce_exponent(x: Extended<'_>) -> (Register<'_>, Extended<'_>) {
    let rounded = x.high.mul_add(LOG2_E, ROUNDER);
    let (k, doublings) = (rounded.bits().to(Type::I32), rounded - ROUNDER);
    let high = doublings.mul_add(-EXTENDED_LN_2[0], x.high);
    let r = x.low.map_or(x.exactly(high), |low| x.sum(high, doublings.mul_add(-EXTENDED_LN_2[1], low)));
    let series = r.high.polynomial(&EXP_SERIES[..x.by_precision(7, 13)]);
    let square = r.high * r.high;
    let rest = match r.low {
        Some(low) => x.sum(r.high, square.mul_add(series, r.high.mul_add(low, low))),
        None => x.exactly(square.mul_add(series, r.high)),
    };
    (k, rest)
}

fn extended_exp(x: Extended<'_>, result: Type) -> Register<'_> {
    let (k, rest) = reduce_exponent(x);
    let mantissa = (x.constant([1.0, 0.0]) + rest).high;
    // At the ends of the range of `F64`, the power itself is out of it.
    let power = match result {
        Type::F64 => mantissa * two_to_the(k >> 1) * two_to_the(k - (k >> 1)),
        _ => (mantissa * two_to_the(k)).to(result),
    };
    let most = x.by_precision(150.0, 750.0);
    power.unless(x.high.lt(-most), 0.0).unless(x.high.gt(most), f64::INFINITY)
}

/// Of a positive, finite number, with the extra bits that `pow` needs. With x = 2ᵏ · m, and m within a factor √2 of 1,
/// it is k · ln 2 + 2 · atanh s, where s = (m − 1) ÷ (m + 1).
fn extended_log(x: Extended<'_>) -> Extended<'_> {
    let is_subnormal = x.low.map(|_| x.high.lt(f64::MIN_POSITIVE));
    let normal = is_subnormal.map_or(x.high, |is_subnormal| x.high.unless(is_subnormal, x.high * power_of_two(64)));
    let bits = normal.viewed_as(Type::I64);
    let exponent = (bits - FRAC_1_SQRT_2.to_bits()) >> 52;
    let m = (bits - (exponent << 52)).viewed_as(Type::F64);
    let k = exponent.to(Type::I32);
    let k = is_subnormal.map_or(k, |is_subnormal| k.unless(is_subnormal, k - 64));

    let s = x.exactly(m - 1.0) / x.sum(m, m.constant(1.0));
    let square = s * s;
    let series = square.high.polynomial(&LOG_SERIES[..x.by_precision(5, 12)]);
    let cubic = x.constant(TWO_THIRDS) + x.exactly(series) * square;
    x.exactly(k.to(Type::F64)) * x.constant(EXTENDED_LN_2) + s * (x.constant([2.0, 0.0]) + cubic * square)
}

pub(super) fn exp(x: Register<'_>) -> Register<'_> {
    extended_exp(Extended::of(x), x.ty())
}

pub(super) fn log(x: Register<'_>) -> Register<'_> {
    let usual = extended_log(Extended::of(x)).high.to(x.ty());
    usual.unless(!x.gt(0.0), f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY).unless(x.eq(f64::INFINITY), x)
}

/// By (e²ˣ − 1) ÷ (e²ˣ + 1).
pub(super) fn tanh(x: Register<'_>) -> Register<'_> {
    let size = x.abs();
    let twice = Extended::of(size * 2.0);
    let (k, rest) = reduce_exponent(twice);
    let scale = two_to_the(k);
    let less_one = twice.sum(scale, scale.constant(-1.0)) + rest.scaled(scale);
    let usual = (less_one / (less_one + twice.constant([2.0, 0.0]))).high.to(x.ty());
    let magnitude = usual.unless(size.gt(20.0), 1.0);
    magnitude.unless(x.lt(0.0), -magnitude).unless(size.lt(power_of_two(-28)), x)
}

/// |x| to the power y.
pub(super) fn power_of_magnitude<'a>(x: Register<'a>, y: Register<'a>) -> Register<'a> {
    let base = x.abs();
    let usual = extended_exp(extended_log(Extended::of(base)) * Extended::of(y), x.ty());
    let is_extreme = base.eq(0.0) | base.eq(f64::INFINITY) | y.abs().gt(power_of_two(64));
    let limit = x.constant(f64::INFINITY).unless(base.gt(1.0) ^ y.gt(0.0), 0.0);
    usual.unless(is_extreme, limit).unless(base.eq(1.0), 1.0)
}

/// x to the power y, given that of |x|.
pub(super) fn signed_power<'a>(x: Register<'a>, y: Register<'a>, magnitude: Register<'a>) -> Register<'a> {
    let is_whole = y.round().eq(y);
    let is_odd = is_whole & !((y * 0.5).round() * 2.0).eq(y);
    let is_undefined = x.is_nan() | y.is_nan() | (x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !is_whole);
    magnitude
        .unless(x.is_sign_negative() & is_odd, -magnitude)
        .unless(is_undefined, f64::NAN)
        .unless(y.eq(0.0) | x.eq(1.0), 1.0)
}
