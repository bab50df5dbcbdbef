//! Numbers as text, both ways.

use std::cmp::Ordering;
use std::convert::identity;
use std::str::FromStr;

use half::{bf16, f16};
use num_complex::Complex;
use smallvec::SmallVec;

use super::decimal::Decimal;
use crate::data::{DType, Element, Number};
use crate::io::error::{Error, Quoted, Result};

/// Room for any f64 written out in full. Far longer numbers can outrun the exponent range of Rust's parser.
const MAX_NUMBER_BYTES: usize = 4096;

/// A number type as a file holds it: in one word, or in two if it is complex.
pub(in crate::io) trait Text: Number {
    /// The banner's name for it.
    const FIELD: &str;
    const ONE: Self;

    /// Floats round to the nearest. Integers are exact.
    fn parse(word: &[u8]) -> Result<Self>;
    fn exactly(integer: i128) -> Option<Self>;
    fn print(self, out: &mut Vec<u8>);

    /// The number that `text` starts with and its length, if it is of the commonest sort. `parse` would give the same.
    #[inline]
    fn parse_start(text: &[u8]) -> Option<(Self, usize)> {
        let len = text.iter().position(|&byte| byte <= b'%')?;
        Some((Self::parse(&text[..len]).ok()?, len))
    }

    fn parse_complex(real: &[u8], imaginary: &[u8]) -> Result<Self> {
        let value = Self::parse(real)?;
        if parse_integer(imaginary)? != Some(0) {
            let cause = format!("{} cannot hold the imaginary part {}", Self::DTYPE, Quoted(imaginary));
            return Err(Error::unrepresentable(cause));
        }
        Ok(value)
    }

    fn conjugate(self) -> Self {
        self
    }

    fn checked_negation(self) -> Option<Self> {
        Some(self.negated())
    }
}

/// The exact value, saturated, or `None` if the number is not an integer. `3.0` and `1e3` are.
#[inline]
pub(in crate::io) fn parse_integer(word: &[u8]) -> Result<Option<i128>> {
    let (sign, digits) = word.strip_prefix(b"-").map_or((1, word), |digits| (-1, digits));
    let append = |sum: i64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'));
    if matches!(digits.len(), 1..=18)
        && let Some(magnitude) = digits.iter().try_fold(0, append)
    {
        return Ok(Some((sign * magnitude).into()));
    }
    parse_float(word, |_: f64, text| is_finite(text).then(|| Decimal::new(text).to_integer()).flatten())
}

/// Gives `finish` the nearest float, and the number in Rust's spelling.
#[inline]
fn parse_float<F: FromStr, T>(word: &[u8], finish: impl Fn(F, &str) -> T) -> Result<T> {
    if word.len() > MAX_NUMBER_BYTES {
        return Err(Error::too_large(format!("a number is longer than the limit of {MAX_NUMBER_BYTES} bytes")));
    }
    let attempt = |bytes: &[u8]| {
        let text = str::from_utf8(bytes).ok()?;
        Some(finish(text.parse().ok()?, text))
    };
    attempt(word).or_else(|| attempt(&respell(word)?)).ok_or_else(|| {
        let hint = if word.contains(&b',') { "; use a point for decimals, and spaces between numbers" } else { "" };
        Error::malformed(format!("{} is not a number{hint}", Quoted(word)))
    })
}

/// Rewrites the spellings of Fortran and C that Rust does not know.
fn respell(word: &[u8]) -> Option<SmallVec<[u8; 64]>> {
    let mut text: SmallVec<_> = word.iter().map(u8::to_ascii_lowercase).collect();
    let position = |wanted| text.iter().position(|&byte| byte == wanted);
    match text[..] {
        // `-nan(ind)`
        [b'n', b'a', b'n', b'(', .., b')'] | [_, b'n', b'a', b'n', b'(', .., b')'] => text.truncate(position(b'(')?),
        // `1.5-300`: a three-digit exponent crowds out its letter.
        [.., b'0'..=b'9', b'+' | b'-', _, _, _] if word.contains(&b'.') => text.insert(word.len() - 4, b'e'),
        // `1.5D+02`
        _ => {
            let letter = position(b'd')?;
            text[letter] = b'e';
        }
    }
    Some(text)
}

/// Tells digits from `inf`, `infinity` and `nan`.
fn is_finite(text: &str) -> bool {
    !text.ends_with(char::is_alphabetic)
}

fn cannot_hold(dtype: DType, word: &[u8]) -> Error {
    Error::unrepresentable(format!("{dtype} cannot hold {}", Quoted(word)))
}

/// Rounds `text`, whose nearest f32 is `near`, to a narrower type.
///
/// Double rounding errs only if `near` is exactly halfway between two values of `T`. Such an f32 has an even mantissa,
/// so its odd neighbour on the side of `text` rounds as `text` would.
fn round_once<T: PartialEq>(near: f32, text: &str, narrow: impl Fn(f32) -> T) -> T {
    let (below, above) = (narrow(near.next_down()), narrow(near.next_up()));
    let tie = near.is_finite() && near.to_bits() & 1 == 0 && below != above;
    match tie.then(|| Decimal::new(text).compare(near)) {
        Some(Ordering::Less) => below,
        Some(Ordering::Greater) => above,
        _ => narrow(near),
    }
}

macro_rules! floats {
    ($($ty:ty: $native:ty, $one:expr, $narrow:expr, $round:expr $(, $parse_start:path)?;)*) => {$(
        impl Text for $ty {
            const FIELD: &str = "real";
            const ONE: Self = $one;

            #[inline]
            fn parse(word: &[u8]) -> Result<Self> {
                let value = parse_float(word, |near: $native, text| {
                    let value: Self = $round(near, text, $narrow);
                    (value.is_finite() || !is_finite(text)).then_some(value)
                });
                value?.ok_or_else(|| cannot_hold(Self::DTYPE, word))
            }

            $(#[inline]
            fn parse_start(text: &[u8]) -> Option<(Self, usize)> {
                $parse_start(text).ok().filter(|&(value, len): &(Self, _)| value.is_finite() && len <= MAX_NUMBER_BYTES)
            })?

            fn exactly(integer: i128) -> Option<Self> {
                let value: Self = $narrow(integer as $native);
                // The extremes stand for everything beyond them.
                (integer.unsigned_abs() < i128::MAX as u128 && f64::from(value) as i128 == integer).then_some(value)
            }

            fn print(self, out: &mut Vec<u8>) {
                let mut buffer = zmij::Buffer::new();
                out.extend_from_slice(match (self.is_nan(), self.is_sign_negative()) {
                    (true, true) => b"-nan",
                    (true, false) => b"nan",
                    (false, _) => buffer.format(<$native>::from(self)).as_bytes(),
                });
            }
        }
    )*};
}

floats! {
    f16: f32, f16::ONE, f16::from_f32, round_once;
    bf16: f32, bf16::ONE, bf16::from_f32, round_once;
    f32: f32, 1.0, identity::<f32>, |near, _, _| near, fast_float2::parse_partial;
    f64: f64, 1.0, identity::<f64>, |near, _, _| near, fast_float2::parse_partial;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Text for $ty {
            const FIELD: &str = "integer";
            const ONE: Self = 1;

            fn parse(word: &[u8]) -> Result<Self> {
                let value = parse_integer(word)?.and_then(Self::exactly);
                value.ok_or_else(|| cannot_hold(Self::DTYPE, word))
            }

            fn exactly(integer: i128) -> Option<Self> {
                integer.try_into().ok()
            }

            fn print(self, out: &mut Vec<u8>) {
                out.extend_from_slice(itoa::Buffer::new().format(self).as_bytes());
            }

            fn checked_negation(self) -> Option<Self> {
                self.checked_neg()
            }
        }
    )*};
}

integers!(u32, i32, u64, i64);

macro_rules! complexes {
    ($($real:ty),*) => {$(
        impl Text for Complex<$real> {
            const FIELD: &str = "complex";
            const ONE: Self = Self::new(1.0, 0.0);

            fn parse(word: &[u8]) -> Result<Self> {
                <$real>::parse(word).map(Self::from)
            }

            fn exactly(integer: i128) -> Option<Self> {
                <$real>::exactly(integer).map(Self::from)
            }

            fn print(self, out: &mut Vec<u8>) {
                self.re.print(out);
                out.push(b' ');
                self.im.print(out);
            }

            fn parse_complex(real: &[u8], imaginary: &[u8]) -> Result<Self> {
                Ok(Self::new(<$real>::parse(real)?, <$real>::parse(imaginary)?))
            }

            fn conjugate(self) -> Self {
                self.conj()
            }
        }
    )*};
}

complexes!(f32, f64);
