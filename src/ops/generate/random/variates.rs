//! From random bits to real numbers. Libraries' logarithms and sines differ, so these are series in correctly rounded
//! operations. `kernels/generate/random/variates.cuh` is their twin: the two agree to the bit.

/// The coefficient of xⁿ in sin(x) + cos(x).
const fn taylor(n: usize) -> f64 {
    let (mut factorial, mut i) = (1u64, 2);
    while i <= n {
        (factorial, i) = (factorial * i as u64, i + 1);
    }
    (if n & 2 != 0 { -1.0 } else { 1.0 }) / factorial as f64
}

/// The array of `$coefficient` for each `$k` below `TERMS`, worked out when compiling.
macro_rules! series {
    ($k:ident => $coefficient:expr) => {
        const {
            let (mut series, mut $k) = ([0.0; TERMS], 0);
            while $k < TERMS {
                series[$k] = $coefficient as Real;
                $k += 1;
            }
            series
        }
    };
}

macro_rules! variates {
    ($module:ident: $real:ident, $word:ty, $signed:ty, $terms:ident, $spare_bits:literal) => {
        pub(super) mod $module {
            use std::$real::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

            use super::taylor;

            type Real = $real;

            const TERMS: usize = crate::abi::$terms as usize;

            #[inline(always)]
            fn polynomial(x: $real, [rest @ .., last]: [$real; TERMS]) -> $real {
                rest.into_iter().rfold(last, |sum, coefficient| sum.mul_add(x, coefficient))
            }

            /// −ln x, for a normal number up to 1.
            #[inline(always)]
            pub fn negated_log(x: $real) -> $real {
                const SHIFT: u32 = <$real>::MANTISSA_DIGITS - 1;
                // Dividing by this power of two brings it within [√½, √2).
                let exponent = (x.to_bits() as $signed - FRAC_1_SQRT_2.to_bits() as $signed) >> SHIFT;
                let x = <$real>::from_bits((x.to_bits() as $signed - (exponent << SHIFT)) as $word);
                let s = (1.0 - x) / (1.0 + x);
                (-exponent as $real).mul_add(LN_2, s * polynomial(s * s, series!(k => 2.0 / (2 * k + 1) as f64)))
            }

            /// The middle of one of the equal steps of (0, 1) that a word picks. As an `f32` it may round to 1.
            #[inline(always)]
            pub fn fraction(word: $word) -> $real {
                const STEP: $real = 1.0 / (1u64 << (<$word>::BITS - $spare_bits)) as $real;
                ((word >> $spare_bits) as $real).mul_add(STEP, STEP / 2.0)
            }

            /// Box and Muller's two normal variates. The series see a quarter turn, and two low bits pick which.
            #[inline(always)]
            pub fn normal_pair(radial: $word, angular: $word) -> [$real; 2] {
                let radius = (2.0 * negated_log(fraction(radial))).sqrt();
                let angle = (fraction(angular & !3) - 0.5) * FRAC_PI_2;
                let cosine = polynomial(angle * angle, series!(k => taylor(2 * k)));
                let along = if angular & 1 != 0 { -radius } else { radius } * cosine;
                let across = radius * angle * polynomial(angle * angle, series!(k => taylor(2 * k + 1)));
                if angular & 2 != 0 { [across, along] } else { [along, across] }
            }

            #[test]
            fn the_series_match_the_standard_library() {
                let tolerance = 4.0 * <$real>::EPSILON;
                let words = (0..20_000).map(|i: $word| i.wrapping_mul(0x9E37_79B9_7F4A_7C15u64 as $word) >> (i % 29));
                for word in words.flat_map(|word| [word, !word]) {
                    let (x, angle) = (fraction(word), (fraction(word & !3) - 0.5) * FRAC_PI_2);
                    assert!((negated_log(x) + x.ln()).abs() <= tolerance * -x.ln(), "{x}");
                    let (radius, [along, across]) = ((-2.0 * x.ln()).sqrt(), normal_pair(word, word & !3));
                    let error = (along - radius * angle.cos()).hypot(across - radius * angle.sin());
                    assert!(error <= tolerance * radius, "{word}");
                }
            }
        }
    };
}

variates!(single: f32, u32, i32, SERIES_TERMS_F32, 0);
variates!(double: f64, u64, i64, SERIES_TERMS_F64, 12);
