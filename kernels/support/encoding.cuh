// How each element type stores a real number, as data: one kernel then serves every type, and every pair of them.
// src/data/encoding.rs is its twin: the two agree to the bit.
#pragma once

#include "core/bits.cuh"
#include "core/elements.cuh"
#include "core/number.cuh"

constexpr u32 ENCODING_BOOL = 0;
constexpr u32 ENCODING_INTEGER = 1;
constexpr u32 ENCODING_NARROW = 2;
constexpr u32 ENCODING_DOUBLE = 3;

// The value of an element of any real type.
struct Exact {
    u64 bits;  // Of an f64, or the low 64 of an integer.
    bool is_float;
    bool is_negative;  // For integers.

    static DEVICE Exact of(f64 value) { return {u64(__double_as_longlong(value)), true, false}; }

    DEVICE u32 dtype() const { return is_float ? DTYPE_F64 : is_negative ? DTYPE_I64 : DTYPE_U64; }

    DEVICE f64 nearest() const {
        return is_float ? __longlong_as_double(bits) : is_negative ? f64(i64(bits)) : f64(bits);
    }

    // An f64 that rounds to a narrower float as the exact value would: the low bits collapse into a sticky bit.
    DEVICE f64 sticky() const {
        if (is_float || (is_negative ? -bits : bits) >> 53 == 0) return nearest();
        return Exact{(bits & ~0xfffull) | u64((bits & 0xfff) != 0) << 11, false, is_negative}.nearest();
    }
};

// An element's bits, which mean nothing unless its value fits the type.
struct Encoded {
    u64 bits;
    bool fits;
};

struct Encoding {
    i64 least;     // Of an integer type.
    u64 greatest;  // Of an integer type, or the bits of a narrow float's greatest finite value.
    u32 kind;
    u32 bytes;
    u32 dtype;
    // Of a narrow float.
    u32 sign_bit, mantissa_bits;
    i32 least_exponent;
    Flag has_infinity;

    DEVICE Exact decode(u64 bits) const {
        if (kind == ENCODING_DOUBLE) return {bits, true, false};
        if (kind == ENCODING_NARROW) return Exact::of(bytes == 4 ? __uint_as_float(bits) : decode_narrow(bits));
        return bits > greatest ? Exact{bits | least, false, true} : Exact{bits, false, false};
    }

    DEVICE Exact decode(const Scalar& scalar) const { return decode(load_bits(scalar, 0, bytes)); }

    // Floats round once, integers drop the fraction, and bool is true unless zero.
    DEVICE Encoded encode(Exact value) const {
        if (kind == ENCODING_NARROW) return encode_narrow(value.sticky());
        if (kind == ENCODING_DOUBLE) return {Exact::of(value.nearest()).bits, true};
        if (kind == ENCODING_BOOL) return {value.nearest() != 0, true};
        if (value.is_float) {
            const f64 real = value.nearest();
            if (!(real >= -0x1p63 && real < 0x1p64)) return {0, false};
            value = real <= -1 ? Exact{u64(i64(real)), false, true} : Exact{u64(fabs(real)), false, false};
        }
        return {value.bits, value.is_negative ? i64(value.bits) >= least : value.bits <= greatest};
    }

    // For a value that does not fit.
    DEVICE Excess excess_of(Exact value) const { return excess(RULE_TYPE, value.bits, dtype, value.dtype()); }

    DEVICE Encoded encode_narrow(f64 value) const {
        const u32 sign = signbit(value) ? sign_bit : 0;
        if (isnan(value)) return {sign_bit - 1, true};
        if (isinf(value)) return {sign | (greatest + 1), has_infinity != 0};
        const i32 exponent = max((__double2hiint(value) >> 20 & 0x7ff) - 1023, least_exponent);
        // Adding a power of two whose ulp is the target's ulp rounds the value, and leaves the count of ulps in the low
        // bits.
        const u32 units = __double2loint(fabs(value) + power_of_two(min(exponent, 127) + 52 - i32(mantissa_bits)));
        const u32 code = (u32(exponent - least_exponent) << mantissa_bits) + units;
        return {sign | code, exponent <= 127 && code <= greatest};
    }

private:
    DEVICE f64 decode_narrow(u32 bits) const {
        const u32 code = bits & (sign_bit - 1), doublings = max(code >> mantissa_bits, 1u) - 1;
        f64 magnitude = (code - (doublings << mantissa_bits)) * power_of_two(least_exponent + doublings - mantissa_bits);
        if (code > greatest) magnitude = has_infinity && code == greatest + 1 ? INFINITY : NAN;
        return code == bits ? magnitude : -magnitude;
    }
};

// An array to write, whatever its type. Bits too few for an element are padded with zeros.
struct Sink {
    void* data;
    usize width;

    DEVICE void store(u64 i, u64 bits) const {
        if (width <= 8) store_bits(data, i, width, bits);
        else static_cast<ulonglong2*>(data)[i] = {bits, 0};
    }
};

// The number of elements in a dense array whose rows an earlier kernel may have counted.
struct Count {
    Length rows;
    usize row_len;

    DEVICE u64 get() const { return rows.get() * row_len; }
};
