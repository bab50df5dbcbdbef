// From random bits to real numbers. Libraries' logarithms and sines differ, so these are series in correctly rounded
// operations. src/ops/generate/random/variates.rs is their twin: the two agree to the bit.
#pragma once

#include "core/number.cuh"
#include "core/pack.cuh"

// Enough for each series to reach its type's precision.
constexpr u32 SERIES_TERMS_F32 = 5;
constexpr u32 SERIES_TERMS_F64 = 10;

enum class Series { LOG, COSINE, SINE };

// Of x^k in 2 atanh(√x) / √x, cos(√x) or sin(√x) / √x.
DEVICE constexpr f64 coefficient(Series series, u32 k) {
    if (series == Series::LOG) return 2.0 / (2 * k + 1);
    u64 factorial = 1;
    for (u32 i = 2; i <= 2 * k + (series == Series::SINE); ++i) factorial *= i;
    return (k % 2 ? -1.0 : 1.0) / f64(factorial);
}

// Horner's rule, from term K on.
template <Series SERIES, u32 K = 0, class Real>
DEVICE Real polynomial(Real x) {
    constexpr Real COEFFICIENT = Real(coefficient(SERIES, K));
    if constexpr (K + 1 == (sizeof(Real) == 4 ? SERIES_TERMS_F32 : SERIES_TERMS_F64)) return COEFFICIENT;
    else return fma(polynomial<SERIES, K + 1>(x), x, COEFFICIENT);
}

// Divides a positive normal number by the power of two that brings it within [√½, √2), and returns that exponent.
DEVICE i32 take_exponent(f32& x) {
    const i32 exponent = (__float_as_int(x) - 0x3F3504F3) >> 23;
    x = __uint_as_float(__float_as_uint(x) - (u32(exponent) << 23));
    return exponent;
}

DEVICE i32 take_exponent(f64& x) {
    const i32 exponent = (__double_as_longlong(x) - 0x3FE6A09E667F3BCDll) >> 52;
    x = __hiloint2double(u32(__double2hiint(x)) - (u32(exponent) << 20), __double2loint(x));
    return exponent;
}

// −ln x, for a normal number up to 1.
template <class Real>
DEVICE Real negated_log(Real x) {
    const Real halvings = Real(-take_exponent(x)), s = (1 - x) / (1 + x);
    return fma(halvings, Real(0.6931471805599453), s * polynomial<Series::LOG>(s * s));
}

// The middle of one of the equal steps of (0, 1) that a word picks. As an f32 it may round to 1.
DEVICE f32 fraction(u32 word) { return fma(f32(word), 0x1p-32f, 0x1p-33f); }
DEVICE f64 fraction(u64 word) { return fma(f64(word >> 12), 0x1p-52, 0x1p-53); }

// Box and Muller's two normal variates. The series see a quarter turn, and the word's two low bits pick which.
template <class Word>
DEVICE auto normal_pair(Word radial, Word angular) {
    using Real = decltype(fraction(radial));
    const Real radius = sqrt(2 * negated_log(fraction(radial)));
    const Real angle = (fraction(angular & ~Word(3)) - Real(0.5)) * Real(1.5707963267948966), square = angle * angle;
    const Real along = (angular & 1 ? -radius : radius) * polynomial<Series::COSINE>(square);
    const Real across = radius * angle * polynomial<Series::SINE>(square);
    return Pack<Real, 2>{{angular & 2 ? across : along, angular & 2 ? along : across}};
}
