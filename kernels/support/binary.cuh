// How a merge combines the values of one key.
#pragma once

#include "core/number.cuh"

constexpr u32 BINARY_ADD = 0;
constexpr u32 BINARY_SUB = 1;
constexpr u32 BINARY_MUL = 2;
constexpr u32 BINARY_DIV = 3;
constexpr u32 BINARY_MIN = 4;
constexpr u32 BINARY_MAX = 5;
constexpr u32 BINARY_REPLACE = 6;
constexpr u32 BINARY_UNSIGNED_DIV = 7;
constexpr u32 BINARY_UNSIGNED_MIN = 8;
constexpr u32 BINARY_UNSIGNED_MAX = 9;

// Which keys a merge keeps, as a set of these bits.
constexpr u32 KEEP_ONLY_A = 1;
constexpr u32 KEEP_ONLY_B = 2;
constexpr u32 KEEP_BOTH = 4;

// The value for a key that A, B or both have. `b_index` is the entry to report for a zero divisor.
template <class T>
DEVICE T combine(const Step& step, u32 op, bool has_a, T a, bool has_b, T b, u32 b_index) {
    using Math = Arithmetic<T>;
    if (op == BINARY_ADD) return has_a && has_b ? Math::plus(a, b) : has_a ? a : b;
    if (!has_b) return a;
    if (!has_a) return op == BINARY_SUB ? Math::negated(b) : b;
    if (op == BINARY_MUL) return Math::times(a, b);
    if (op == BINARY_SUB) return Math::minus(a, b);
    if (op == BINARY_MIN) return Math::least(a, b);
    if (op == BINARY_MAX) return Math::greatest(a, b);
    if (op == BINARY_REPLACE) return b;
    if constexpr (MAY_BE_UNSIGNED<T>) {
        const typename Math::Unsigned left = a, right = b;
        if (op == BINARY_UNSIGNED_MIN) return left < right ? a : b;
        if (op == BINARY_UNSIGNED_MAX) return left > right ? a : b;
        if (op == BINARY_UNSIGNED_DIV && right != 0) return T(left / right);
    }
    if (Math::can_divide_by(b)) return Math::over(a, b);
    step.fail(b_index, FAULT_DIVISION_BY_ZERO);
    return a;
}
