// What the kernels share that make an array out of a few scalars.
#pragma once

#include "core/encoding.cuh"
#include "core/pack.cuh"

constexpr u32 INDEX_THREADS = 256;
constexpr u32 INDEX_BLOCKS_PER_SM = 4;

// A kernel built on `for_each_index`.
#define INDEX_KERNEL(name, Args, ...) KERNEL(name, Args, INDEX_THREADS, INDEX_BLOCKS_PER_SM, __VA_ARGS__)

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

// Runs `work(i)` for each i below `count`, across the grid.
template <class Work>
DEVICE void for_each_index(u64 count, Work work) {
    const u64 threads = u64(gridDim.x) * blockDim.x;
    for (u64 i = u64(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += threads) work(i);
}

// Writes a result of `count` elements as the packs `make(0)`, `make(1)` and so on. The last pack may reach past the
// end, but not past the allocation, whose size is a multiple of ALIGNMENT.
template <class Bits, class Make>
DEVICE void write_packs(void* out, u64 count, Make make) {
    constexpr u32 N = PACK_BYTES / sizeof(Bits);
    for_each_index((count + N - 1) / N, [&](u64 pack) {
        const Pack<Bits> made = make(u32(pack));
        uint4 words;
        memcpy(&words, &made, PACK_BYTES);
        static_cast<uint4*>(out)[pack] = words;
    });
}

// Calls `use` with a value of the unsigned type of this many bytes.
template <class Use>
DEVICE void with_width(u32 bytes, Use use) {
    if (bytes == 4) use(u32{});
    else if (bytes == 8) use(u64{});
    else if (bytes == 2) use(u16{});
    else use(u8{});
}
