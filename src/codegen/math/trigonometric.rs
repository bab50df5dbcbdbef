//! sin and cos, as accurate for the largest arguments as for the smallest.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

use super::extended::Extended;
use super::taylor;
use crate::codegen::{Register, Type};
use crate::data::power_of_two;

const QUARTER_TURN: [f64; 2] = [FRAC_PI_2, 6.123233995736766e-17];

/// (cos x − 1) ÷ x² and (sin x − x) ÷ x³, in x².
static SERIES: [[f64; 8]; 2] = [taylor(2, 2, -1.0), taylor(3, 2, -1.0)];

/// The bits of 2 ÷ π, with the binary point after the first word.
#[rustfmt::skip]
static TWO_OVER_PI: [u64; 20] = [
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
];

/// The nearest number of quarter turns to a positive `x`, modulo 4, and the angle that is left.
///
/// This is Payne and Hanek's method. Of 2 ÷ π, the bits above a window only add whole turns to the product with x, and
/// those below it are too small to matter. The exponent of x says where the window lies.
fn reduce<'a>(x: Extended<'a>) -> (Register<'a>, Extended<'a>) {
    let is_small = x.high.lt(FRAC_PI_4);
    let bits = x.high.unless(is_small, 1.0).bits();
    let mantissa = (bits & ((1 << 52) - 1)) | (1 << 52);
    let start = ((bits >> 52).to(Type::U32) & 0x7ff) - 1013;
    let word = |i: u64| ((start >> 6) + i).look_up_in(&TWO_OVER_PI);
    let window = |i: u64| (word(i) << (start & 63)) | (word(i + 1) >> (start.constant(64) - (start & 63)));

    // In fixed point, with two bits before the point.
    let high = mantissa * window(0) + mantissa.mul_high(window(1));
    let low = x.low.map(|_| mantissa * window(1) + mantissa.mul_high(window(2)));
    let high = low.map_or(high, |low| high + low.lt(mantissa * window(1)).to(Type::U64));
    let quarters = ((high + (1 << 61)) >> 62).to(Type::U32);
    let fraction = (high << 2).viewed_as(Type::I64);

    let scaled = |integer: Register<'a>, exponent: i32| x.exactly(integer.to(Type::F64) * power_of_two(exponent));
    let left = match low {
        None => scaled(fraction, -64),
        // Three pieces, each of which an `F64` holds exactly.
        Some(low) => {
            let middle = ((fraction.bits() & 0xfff) << 41) | (low >> 21);
            scaled(fraction & !0xfff, -64) + scaled(middle, -105) + scaled(low & ((1 << 21) - 1), -126)
        }
    };
    (quarters.unless(is_small, 0), (left * x.constant(QUARTER_TURN)).unless(is_small, x))
}

/// The sine of |x| plus this many quarter turns.
fn turned_sine(x: Register<'_>, turns: u64) -> Register<'_> {
    let (quarters, angle) = reduce(Extended::of(x.abs()));
    let (r, low) = (angle.high, angle.low.unwrap_or(angle.high.constant(0.0)));
    let square = r * r;
    let series = |odd: usize| square.polynomial(&SERIES[odd][..angle.by_precision(5, 8)]);
    let sine = r + (r * square).mul_add(series(1), low);
    let cosine = square.mul_add(series(0), -(r * low)) + 1.0;

    let quarters = quarters + turns;
    let value = (quarters & 1).eq(0).select(sine, cosine).to(x.ty());
    (quarters & 2).eq(0).select(value, -value).unless(!x.abs().lt(f64::INFINITY), f64::NAN)
}

pub(super) fn sin(x: Register<'_>) -> Register<'_> {
    let of_size = turned_sine(x, 0);
    of_size.unless(x.is_sign_negative(), -of_size)
}

pub(super) fn cos(x: Register<'_>) -> Register<'_> {
    turned_sine(x, 1)
}
