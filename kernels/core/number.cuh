// Arithmetic on stored values. src/data/number/arithmetic.rs is its twin: the two agree to the bit.
#pragma once

#include "core/unbounded.cuh"

using f32 = float;
using f64 = double;

// The 16-bit floats compute in f32, whose 24 bits are enough that rounding twice gives the correctly rounded result.
struct f16 {
    u16 bits;

    f16() = default;
    DEVICE explicit f16(f32 value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    DEVICE explicit operator f32() const {
        f32 value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

struct bf16 {
    u16 bits;

    bf16() = default;
    DEVICE explicit bf16(f32 value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    DEVICE explicit operator f32() const { return __uint_as_float(u32(bits) << 16); }
};

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;

    Complex() = default;
    DEVICE Complex(Real re, Real im) : re(re), im(im) {}
    template <class Other>
    DEVICE explicit Complex(Complex<Other> z) : re(z.re), im(z.im) {}
};

using c64 = Complex<f32>;
using c128 = Complex<f64>;

// `Compute` is what one operation is done in, and `Wide` what sums of many values accumulate in.
template <class T, class Compute, class WideType>
struct FloatArithmetic {
    using Wide = WideType;

    static DEVICE T plus(T a, T b) { return T(Compute(a) + Compute(b)); }
    static DEVICE T minus(T a, T b) { return T(Compute(a) - Compute(b)); }
    static DEVICE T times(T a, T b) { return T(Compute(a) * Compute(b)); }
    static DEVICE T over(T a, T b) { return T(Compute(a) / Compute(b)); }
    static DEVICE bool can_divide_by(T) { return true; }
    static DEVICE T negated(T a) { return T(-Compute(a)); }
    static DEVICE bool is_below(Compute a, Compute b) { return (a < b) | (a == b) & signbit(a) & !signbit(b); }
    static DEVICE T least(T a, T b) { return is_below(Compute(b), Compute(a)) || isnan(Compute(b)) ? b : a; }
    static DEVICE T greatest(T a, T b) { return is_below(Compute(a), Compute(b)) || isnan(Compute(b)) ? b : a; }
    static DEVICE bool within(T a, f64 threshold) { return fabs(f64(Compute(a))) <= threshold; }
};

// Unsigned arithmetic wraps where signed would be undefined.
template <class T, class UnsignedType>
struct IntegerArithmetic {
    using Wide = T;
    using Unsigned = UnsignedType;

    static DEVICE T plus(T a, T b) { return T(Unsigned(a) + Unsigned(b)); }
    static DEVICE T minus(T a, T b) { return T(Unsigned(a) - Unsigned(b)); }
    static DEVICE T times(T a, T b) { return T(Unsigned(a) * Unsigned(b)); }
    static DEVICE T over(T a, T b) { return b == -1 ? negated(a) : a / b; }
    static DEVICE bool can_divide_by(T b) { return b != 0; }
    static DEVICE T negated(T a) { return minus(0, a); }
    static DEVICE T least(T a, T b) { return min(a, b); }
    static DEVICE T greatest(T a, T b) { return max(a, b); }
    static DEVICE bool within(T a, f64 threshold) {
        return threshold >= 0 && Unsigned(a < 0 ? negated(a) : a) <= __double2ull_rz(threshold);
    }
};

template <class T>
struct Arithmetic;
template <> struct Arithmetic<f16> : FloatArithmetic<f16, f32, f32> {};
template <> struct Arithmetic<bf16> : FloatArithmetic<bf16, f32, f32> {};
template <> struct Arithmetic<f32> : FloatArithmetic<f32, f32, f64> {};
template <> struct Arithmetic<f64> : FloatArithmetic<f64, f64, f64> {};
template <> struct Arithmetic<i32> : IntegerArithmetic<i32, u32> {};
template <> struct Arithmetic<i64> : IntegerArithmetic<i64, u64> {};

template <class Real>
struct Arithmetic<Complex<Real>> {
    using T = Complex<Real>;
    using Wide = c128;

    static DEVICE T plus(T a, T b) { return {a.re + b.re, a.im + b.im}; }
    static DEVICE T minus(T a, T b) { return {a.re - b.re, a.im - b.im}; }
    static DEVICE T times(T a, T b) { return T(multiply(Wide(a), Wide(b))); }
    static DEVICE T over(T a, T b) { return T(divide(Wide(a), Wide(b))); }
    static DEVICE bool can_divide_by(T) { return true; }
    static DEVICE T negated(T a) { return {-a.re, -a.im}; }
    // Ops refuse to order complex values, so these two only complete the set.
    static DEVICE T least(T a, T) { return a; }
    static DEVICE T greatest(T a, T) { return a; }
    static DEVICE bool within(T a, f64 threshold) { return magnitude(Wide(a)) <= threshold; }

private:
    static DEVICE Wide multiply(Wide a, Wide b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

    static __device__ __noinline__ Wide divide(Wide a, Wide b) {
        if (b.re == 0 && b.im == 0) return {a.re / b.re, a.im / b.re};
        if (!is_finite(a) || !is_finite(b)) return divide_beyond_finite(a, b);
        const Unbounded a_re = Unbounded::of(a.re), a_im = Unbounded::of(a.im);
        const Unbounded b_re = Unbounded::of(b.re), b_im = Unbounded::of(b.im);
        if (fabs(b.re) >= fabs(b.im)) {
            const Unbounded ratio = b_im / b_re, scale = b_re + b_im * ratio;
            return {(a_re + a_im * ratio).rounded_quotient(scale), (a_im - a_re * ratio).rounded_quotient(scale)};
        }
        const Unbounded ratio = b_re / b_im, scale = b_re * ratio + b_im;
        return {(a_re * ratio + a_im).rounded_quotient(scale), (a_im * ratio - a_re).rounded_quotient(scale)};
    }

    static DEVICE bool is_finite(Wide z) { return isfinite(z.re) && isfinite(z.im); }

    // A number with an infinite part is infinite even if its other part is NaN, and only its direction counts.
    static DEVICE Wide divide_beyond_finite(Wide a, Wide b) {
        const auto unit = [](f64 part) { return copysign(isinf(part) ? 1.0 : 0.0, part); };
        if (is_finite(b) && (isinf(a.re) || isinf(a.im))) {
            const Wide signs = multiply({unit(a.re), unit(a.im)}, {b.re, -b.im});
            return {signs.re * INFINITY, signs.im * INFINITY};
        }
        if (is_finite(a) && (isinf(b.re) || isinf(b.im))) {
            const Wide signs = multiply(a, {unit(b.re), -unit(b.im)});
            return {copysign(0.0, signs.re), copysign(0.0, signs.im)};
        }
        return {NAN, NAN};
    }

    static __device__ __noinline__ f64 magnitude(Wide z) {
        const f64 large = Arithmetic<f64>::greatest(fabs(z.re), fabs(z.im));
        const f64 small = Arithmetic<f64>::least(fabs(z.re), fabs(z.im));
        if (small == 0 || isinf(small)) return large;
        const f64 ratio = small / large;
        return large * sqrt(1 + ratio * ratio);
    }
};

// Kernels hold u32 and u64 values as i32 and i64, since only their order and their quotients differ.
template <class T>
constexpr bool MAY_BE_UNSIGNED = false;
template <>
constexpr bool MAY_BE_UNSIGNED<i32> = true;
template <>
constexpr bool MAY_BE_UNSIGNED<i64> = true;

// Whether a value of `dtype` has a magnitude of at most `threshold`.
template <class T>
DEVICE bool is_within(u32 dtype, T value, f64 threshold) {
    if constexpr (MAY_BE_UNSIGNED<T>) {
        const typename Arithmetic<T>::Unsigned bits = value;
        if (dtype == DTYPE_U32 || dtype == DTYPE_U64) return threshold >= 0 && bits <= __double2ull_rz(threshold);
    }
    return Arithmetic<T>::within(value, threshold);
}

// Calls `use(T{})` with the type that holds the number type `dtype`.
template <class Use>
DEVICE void with_number(u32 dtype, Use use) {
    if (dtype == DTYPE_F32) return use(f32{});
    if (dtype == DTYPE_F64) return use(f64{});
    switch (dtype) {
        case DTYPE_F16: return use(f16{});
        case DTYPE_BF16: return use(bf16{});
        case DTYPE_U32:
        case DTYPE_I32: return use(i32{});
        case DTYPE_U64:
        case DTYPE_I64: return use(i64{});
        case DTYPE_C64: return use(c64{});
        case DTYPE_C128: return use(c128{});
    }
}

// Expands `define(type)` for each number type, for kernels that are worth compiling once a type.
#define FOR_EACH_NUMBER(define) \
    define(f16) define(bf16) define(f32) define(f64) define(i32) define(i64) define(c64) define(c128)
