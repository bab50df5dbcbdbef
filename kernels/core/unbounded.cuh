// Arithmetic that rounds as a double does, but never overflows or underflows on the way to its result.
// src/data/number/unbounded.rs is its twin: the two agree to the bit.
#pragma once

#include "core/step.cuh"

// Exact, for exponents that a double holds as normal numbers.
DEVICE double power_of_two(i32 exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

// digits × 2^exponent. Nothing is normalised again, so it is good for a few operations and not for a loop.
struct Unbounded {
    // Far enough below any other that a sum never aligns to a zero.
    static constexpr i32 EXPONENT_OF_ZERO = -10000;
    // A term this many doublings below another is lost in their sum, and is still a normal number.
    static constexpr i32 NEGLIGIBLE = 750;

    double digits;
    i32 exponent;

    // A finite number.
    static DEVICE Unbounded of(double value) {
        const i32 exponent = min(max((__double2hiint(value) >> 20 & 0x7ff) - 1023, -1022), 1022);
        return {value * power_of_two(-exponent), value == 0 ? EXPONENT_OF_ZERO : exponent};
    }

    // The quotient as a double. Both sides share the scaling, so that even a subnormal result is rounded only once.
    DEVICE double rounded_quotient(Unbounded divisor) const {
        const i32 shift = min(max(exponent - divisor.exponent, -2 * NEGLIGIBLE), 2 * NEGLIGIBLE);
        return (digits * power_of_two(shift / 2)) / (divisor.digits * power_of_two(shift / 2 - shift));
    }

    DEVICE Unbounded operator+(Unbounded other) const {
        const i32 top = max(exponent, other.exponent);
        return {digits_at(top) + other.digits_at(top), top};
    }

    DEVICE Unbounded operator-(Unbounded other) const { return *this + Unbounded{-other.digits, other.exponent}; }
    DEVICE Unbounded operator*(Unbounded other) const { return {digits * other.digits, exponent + other.exponent}; }
    DEVICE Unbounded operator/(Unbounded other) const { return {digits / other.digits, exponent - other.exponent}; }

private:
    DEVICE double digits_at(i32 top) const { return digits * power_of_two(max(exponent - top, -NEGLIGIBLE)); }
};
