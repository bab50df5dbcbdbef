// One operator on one element of any primitive type. src/ops/expression/formula/function.rs is its twin.
//
// An element is the low bits of a word, whose other bits mean nothing. No function fails: checks are separate.
#pragma once

#include "expression/elementary.cuh"
#include "support/ranking.cuh"

constexpr u32 FUNCTION_ADD = 0;
constexpr u32 FUNCTION_SUB = 1;
constexpr u32 FUNCTION_MUL = 2;
constexpr u32 FUNCTION_DIV = 3;
constexpr u32 FUNCTION_REM = 4;
constexpr u32 FUNCTION_MIN = 5;
constexpr u32 FUNCTION_MAX = 6;
constexpr u32 FUNCTION_LESS = 7;
constexpr u32 FUNCTION_AT_MOST = 8;
constexpr u32 FUNCTION_EQUAL = 9;
constexpr u32 FUNCTION_AND = 10;
constexpr u32 FUNCTION_OR = 11;
constexpr u32 FUNCTION_XOR = 12;
constexpr u32 FUNCTION_SELECT = 13;
constexpr u32 FUNCTION_COPY = 14;
constexpr u32 FUNCTION_CONVERT = 15;
constexpr u32 FUNCTION_SQRT = 16;
constexpr u32 FUNCTION_EXP = 17;
constexpr u32 FUNCTION_LOG = 18;
constexpr u32 FUNCTION_TANH = 19;
constexpr u32 FUNCTION_POW = 20;
constexpr u32 FUNCTION_SHL = 21;
constexpr u32 FUNCTION_SHR = 22;
constexpr u32 FUNCTION_RSQRT = 23;

DEVICE bool is_float(u32 dtype) { return dtype >= DTYPE_F16; }

DEVICE f64 float_in(u32 dtype, u64 bits) {
    if (dtype == DTYPE_F64) return __longlong_as_double(bits);
    if (dtype == DTYPE_F32) return __uint_as_float(u32(bits));
    f16 half;
    half.bits = u16(bits);
    return dtype == DTYPE_F16 ? f32(half) : __uint_as_float(u32(bits) << 16);
}

DEVICE u64 float_bits(u32 dtype, f64 value) {
    if (dtype == DTYPE_F64) return __double_as_longlong(value);
    if (dtype == DTYPE_F32) return __float_as_uint(f32(value));
    // What f32 has no room for leaves a mark in its last bit, so that the value is in effect rounded once.
    const f32 cut = __double2float_rz(value), marked = __uint_as_float(__float_as_uint(cut) | (cut != value));
    return dtype == DTYPE_F16 ? f16(marked).bits : bf16(marked).bits;
}

// With its sign extended.
DEVICE u64 integer_in(Ranking type, u64 bits) { return ((bits & type.all_bits) ^ type.sign) - type.sign; }

DEVICE u64 convert(u32 from, u32 to, u64 bits) {
    if (is_float(from)) {
        const f64 value = float_in(from, bits);
        if (is_float(to)) return float_bits(to, value);
        return to == DTYPE_BOOL ? value != 0 : value < 0 ? i64(value) : value > 0 ? u64(value) : 0;
    }
    const Ranking type = Ranking::of(from);
    u64 value = integer_in(type, bits);
    if (!is_float(to)) return to == DTYPE_BOOL ? value != 0 : value;
    const bool is_negative = type.sign && i64(value) < 0;
    if (to != DTYPE_F64 && (is_negative ? -value : value) >> 53) value = (value & ~0xfffull) | u64((value & 0xfff) != 0) << 11;
    return float_bits(to, is_negative ? f64(i64(value)) : f64(value));
}

DEVICE f64 of_floats(u32 function, f64 a, f64 b) {
    switch (function) {
        case FUNCTION_ADD: return a + b;
        case FUNCTION_SUB: return a - b;
        case FUNCTION_MUL: return a * b;
        case FUNCTION_DIV: return a / b;
        case FUNCTION_REM: return fmod(a, b);
        case FUNCTION_SQRT: return sqrt(a);
        case FUNCTION_RSQRT: return 1 / sqrt(a);
        case FUNCTION_EXP: return exp_of({a, 0});
        case FUNCTION_LOG: return log_of(a);
        case FUNCTION_TANH: return tanh_of(a);
        default: return pow_of(a, b);
    }
}

DEVICE u64 of_integers(u32 function, u64 a, u64 b, bool is_signed) {
    if (function <= FUNCTION_MUL) return function == FUNCTION_ADD ? a + b : function == FUNCTION_SUB ? a - b : a * b;
    // A negative count is sign-extended, so it too shifts every bit out.
    if (function == FUNCTION_SHL) return b < 64 ? a << b : 0;
    if (function == FUNCTION_SHR) return is_signed ? u64(i64(a) >> (b < 64 ? b : 63)) : b < 64 ? a >> b : 0;
    if (b == 0) return 0;
    const bool a_flips = is_signed && i64(a) < 0, b_flips = is_signed && i64(b) < 0;
    const u64 magnitude = (a_flips ? -a : a) / (b_flips ? -b : b), quotient = a_flips != b_flips ? -magnitude : magnitude;
    return function == FUNCTION_DIV ? quotient : a - quotient * b;
}

// `dtype` is that of `a` and `b`, and `to` that of the result.
static __device__ __noinline__ u64 compute(u32 function, u32 dtype, u32 to, u64 a, u64 b) {
    // A solver waits for one thread's arithmetic on such scalars several times a pass.
    if (dtype == DTYPE_F64 || dtype == DTYPE_F32) {
        const f64 left = float_in(dtype, a), right = float_in(dtype, b);
        if (function == FUNCTION_LESS) return left < right;
        if (function == FUNCTION_AT_MOST) return left <= right;
        if (function == FUNCTION_MIN && (left < right || right < left)) return left < right ? a : b;
        if (function == FUNCTION_MAX && (left < right || right < left)) return left < right ? b : a;
        if (function <= FUNCTION_DIV || function == FUNCTION_SQRT || function == FUNCTION_RSQRT) return float_bits(dtype, of_floats(function, left, right));
    }
    if (dtype == DTYPE_U32 && (function == FUNCTION_ADD || function == FUNCTION_EQUAL)) return function == FUNCTION_ADD ? a + b : u32(a) == u32(b);
    switch (function) {
        case FUNCTION_AND: return a & b;
        case FUNCTION_OR: return a | b;
        case FUNCTION_XOR: return a ^ b;
        case FUNCTION_COPY: return a;
        case FUNCTION_CONVERT: return convert(dtype, to, a);
    }
    const Ranking type = Ranking::of(dtype);
    a &= type.all_bits, b &= type.all_bits;
    if (function == FUNCTION_MAX) return type.rank(b) > type.rank(a) ? b : a;
    if (function == FUNCTION_MIN) return type.rank(type.mirrored(b)) > type.rank(type.mirrored(a)) ? b : a;
    if (function >= FUNCTION_LESS && function <= FUNCTION_EQUAL) {
        const u64 left = type.sorting_rank(a), right = type.sorting_rank(b);
        if (type.is_nan(a) || type.is_nan(b)) return false;
        return left == right ? function != FUNCTION_LESS : left < right && function != FUNCTION_EQUAL;
    }
    // With 53 bits, rounding to f64 first never changes how +, -, *, / or a square root rounds to a narrower type.
    if (is_float(dtype)) return float_bits(dtype, of_floats(function, float_in(dtype, a), float_in(dtype, b)));
    return of_integers(function, integer_in(type, a), integer_in(type, b), type.sign);
}
