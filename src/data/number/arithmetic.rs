//! Arithmetic on stored values. `kernels/core/number.cuh` is its twin: the two agree to the bit.

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::{Complex, Complex64};

use super::unbounded::Unbounded;

/// Each operation rounds once. Integers wrap.
pub(crate) trait Arithmetic: Pod + Send + Sync {
    /// What sums of many values accumulate in.
    type Wide: Arithmetic;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// `None` for an integer divided by zero.
    fn over(self, other: Self) -> Option<Self>;
    fn negated(self) -> Self;
    /// The lesser, or NaN if either is. −0 is less than 0.
    fn least(self, other: Self) -> Self;
    /// The greater, or NaN if either is. −0 is less than 0.
    fn greatest(self, other: Self) -> Self;
    /// Whether the magnitude is at most `threshold`. NaN's never is.
    fn within(self, threshold: f64) -> bool;
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! floats {
    ($($ty:ty: $wide:ty, $narrow:expr;)*) => {$(
        impl Arithmetic for $ty {
            type Wide = $wide;

            #[inline] fn plus(self, other: Self) -> Self { self + other }
            #[inline] fn minus(self, other: Self) -> Self { self - other }
            #[inline] fn times(self, other: Self) -> Self { self * other }
            #[inline] fn over(self, other: Self) -> Option<Self> { Some(self / other) }
            #[inline] fn negated(self) -> Self { -self }
            #[inline] fn least(self, other: Self) -> Self { if other.is_nan() | (other < self) | (other == self) & other.is_sign_negative() { other } else { self } }
            #[inline] fn greatest(self, other: Self) -> Self { if other.is_nan() | (other > self) | (other == self) & other.is_sign_positive() { other } else { self } }
            #[inline] fn within(self, threshold: f64) -> bool { f64::from(self).abs() <= threshold }
            #[inline] fn widen(self) -> $wide { self.into() }
            #[inline] fn narrow(wide: $wide) -> Self { $narrow(wide) }
        }
    )*};
}

// `half` computes in f32, whose 24 bits are enough that rounding twice gives the correctly rounded result.
floats! {
    f16: f32, f16::from_f32;
    bf16: f32, bf16::from_f32;
    f32: f64, |wide| wide as f32;
    f64: f64, std::convert::identity;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Arithmetic for $ty {
            type Wide = Self;

            #[inline] fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline] fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline] fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline] fn over(self, other: Self) -> Option<Self> { (other != 0).then(|| self.wrapping_div(other)) }
            #[inline] fn negated(self) -> Self { self.wrapping_neg() }
            #[inline] fn least(self, other: Self) -> Self { self.min(other) }
            #[inline] fn greatest(self, other: Self) -> Self { self.max(other) }
            // Compared as integers, since f64 cannot hold every i64.
            #[inline] fn within(self, threshold: f64) -> bool {
                threshold >= 0.0 && u64::from(self.abs_diff(0)) <= threshold as u64
            }
            #[inline] fn widen(self) -> Self { self }
            #[inline] fn narrow(wide: Self) -> Self { wide }
        }
    )*};
}

integers!(u32, i32, u64, i64);

macro_rules! complexes {
    ($($real:ty),*) => {$(
        impl Arithmetic for Complex<$real> {
            type Wide = Complex64;

            #[inline] fn plus(self, other: Self) -> Self { self + other }
            #[inline] fn minus(self, other: Self) -> Self { self - other }
            #[inline] fn times(self, other: Self) -> Self { Self::narrow(self.widen() * other.widen()) }
            #[inline] fn over(self, other: Self) -> Option<Self> { Some(Self::narrow(divide(self.widen(), other.widen()))) }
            #[inline] fn negated(self) -> Self { -self }
            fn least(self, _: Self) -> Self { unreachable!("ops refuse to order complex values") }
            fn greatest(self, _: Self) -> Self { unreachable!("ops refuse to order complex values") }
            #[inline] fn within(self, threshold: f64) -> bool { magnitude(self.widen()) <= threshold }
            #[inline] fn widen(self) -> Complex64 { Complex::new(self.re.into(), self.im.into()) }
            #[inline] fn narrow(wide: Complex64) -> Self { Complex::new(wide.re as $real, wide.im as $real) }
        }
    )*};
}

complexes!(f32, f64);

/// Smith's method, with no limit to the exponents on the way. Zeros and infinities follow Annex G of the C standard.
fn divide(a: Complex64, b: Complex64) -> Complex64 {
    if b.re == 0.0 && b.im == 0.0 {
        return a / b.re;
    }
    if !a.is_finite() || !b.is_finite() {
        return divide_beyond_finite(a, b);
    }
    let [a_re, a_im, b_re, b_im] = [a.re, a.im, b.re, b.im].map(Unbounded::of);
    let (re, im, scale) = if b.re.abs() >= b.im.abs() {
        let ratio = b_im / b_re;
        (a_re + a_im * ratio, a_im - a_re * ratio, b_re + b_im * ratio)
    } else {
        let ratio = b_re / b_im;
        (a_re * ratio + a_im, a_im * ratio - a_re, b_re * ratio + b_im)
    };
    Complex::new(re.rounded_quotient(scale), im.rounded_quotient(scale))
}

/// A number with an infinite part is infinite even if its other part is NaN, and only its direction counts.
fn divide_beyond_finite(a: Complex64, b: Complex64) -> Complex64 {
    let unit = |part: f64| f64::from(part.is_infinite()).copysign(part);
    let direction = |z: Complex64| Complex::new(unit(z.re), unit(z.im));
    if b.is_finite() && (a.re.is_infinite() || a.im.is_infinite()) {
        direction(a) * b.conj() * f64::INFINITY
    } else if a.is_finite() && (b.re.is_infinite() || b.im.is_infinite()) {
        let signs = a * direction(b).conj();
        Complex::new(0f64.copysign(signs.re), 0f64.copysign(signs.im))
    } else {
        Complex::new(f64::NAN, f64::NAN)
    }
}

/// Built from correctly rounded steps, because `hypot` differs between the CPU's and the GPU's libraries.
fn magnitude(z: Complex64) -> f64 {
    let (re, im) = (z.re.abs(), z.im.abs());
    let (large, small) = (re.greatest(im), re.least(im));
    if small == 0.0 || small.is_infinite() {
        return large;
    }
    let ratio = small / large;
    large * (1.0 + ratio * ratio).sqrt()
}
