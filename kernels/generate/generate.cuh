// What the kernels share that make an array out of a few scalars.
#pragma once

#include "support/encoding.cuh"
#include "core/indices.cuh"

// It holds the values of every integer type, and their differences.
using i128 = __int128;

// A scalar operand of any real type.
struct Given {
    Scalar scalar;
    Encoding encoding;

    DEVICE Exact get() const { return encoding.decode(scalar); }
};

DEVICE bool is_finite(Exact value) { return !value.is_float || isfinite(value.nearest()); }
DEVICE i128 integer_of(Exact value) { return value.is_negative ? i128(i64(value.bits)) : i128(value.bits); }
DEVICE Exact exactly(i128 integer) { return {u64(integer), false, integer < 0}; }

// Calls `use` with a value of the unsigned type of this many bytes.
template <class Use>
DEVICE void with_width(u32 bytes, Use use) {
    if (bytes == 4) use(u32{});
    else if (bytes == 8) use(u64{});
    else if (bytes == 2) use(u16{});
    else use(u8{});
}
