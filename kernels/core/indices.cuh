// Kernels that work each element out from its index, and so have no loads to overlap.
#pragma once

#include "core/pack.cuh"

constexpr u32 INDEX_THREADS = 256;
constexpr u32 INDEX_BLOCKS_PER_SM = 4;

// A kernel built on `for_each_index`.
#define INDEX_KERNEL(name, Args, ...) KERNEL(name, Args, INDEX_THREADS, INDEX_BLOCKS_PER_SM, __VA_ARGS__)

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
