// Floats whose type is known only at run time, as the low bits of a word.
#pragma once

#include "core/number.cuh"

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
