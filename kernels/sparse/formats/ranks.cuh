// How many elements of a sorted array are below each of a tile's consecutive integers.
#pragma once

#include "core/block.cuh"
#include "core/load.cuh"

constexpr u32 RANK_THREADS = 256;
constexpr u32 RANK_BLOCKS_PER_SM = 6;
constexpr u32 RANK_LOADS = 8;
// Counting a tile's elements is quicker than searching them, unless they are very few or very many.
constexpr u32 RANK_LEAST_COUNTED = 4;
constexpr u32 RANK_MOST_COUNTED_AN_INTEGER = 32;

// The `len` elements from `first` on, which alone tell apart the ranks of the integers `least` to `least + last`.
struct Stretch {
    u32 first, len, least, last;
};

// Scans how often each integer occurs. That reads the whole stretch, but no load waits for another.
template <u32 ITEMS>
DEVICE void rank_by_counting(const u32* sorted, Stretch stretch, u32 (&ranks)[ITEMS]) {
    __shared__ __align__(16) u32 counts[RANK_THREADS * ITEMS];
    u32* own = counts + threadIdx.x * ITEMS;
    for (u32 i = 0; i < ITEMS; ++i) own[i] = 0;
    __syncthreads();
    for (u32 first = threadIdx.x; first < stretch.len; first += RANK_LOADS * RANK_THREADS) {
        u32 loaded[RANK_LOADS];
        const auto place = [&](u32 i) { return first + i * RANK_THREADS; };
        for (u32 i = 0; i < RANK_LOADS; ++i) {
            loaded[i] = load_global(sorted + stretch.first + min(place(i), stretch.len - 1));
        }
        for (u32 i = 0; i < RANK_LOADS; ++i) {
            // Keys that have failed a check may be out of order.
            if (place(i) < stretch.len) atomicAdd(counts + min(loaded[i] - stretch.least, stretch.last), 1);
        }
    }
    __syncthreads();
    u32 total = 0;
    for (u32 i = 0; i < ITEMS; ++i) ranks[i] = total, total += own[i];
    const u32 before = stretch.first + scan_block(total).before;
    for (u32 i = 0; i < ITEMS; ++i) own[i] = before + ranks[i];
    __syncthreads();
    for (u32 i = 0; i < ITEMS; ++i) ranks[i] = counts[threadIdx.x + i * RANK_THREADS];
}

// Ranks the integers `least` to `least + last`, of which thread t takes t + i * RANK_THREADS. Any beyond those get the
// last one's rank. Contains barriers.
//
// It first finds the stretch that holds the answers, so a very long gap or run costs only its logarithm.
template <u32 ITEMS>
DEVICE void rank_tile(const u32* sorted, u32 len, u32 least, u32 last, u32 (&ranks)[ITEMS]) {
    __shared__ u32 edges[2];
    if (warp_id() < 2) {
        const u32 integer = least + warp_id() * last;
        const u32 edge = group_partition_point<WARP>(0, len, [&](u32 i) { return sorted[i] < integer; });
        if (lane_id() == 0) edges[warp_id()] = edge;
    }
    __syncthreads();

    const Stretch stretch{edges[0], edges[1] - edges[0], least, last};
    const bool counts = RANK_LEAST_COUNTED <= stretch.len && stretch.len < RANK_MOST_COUNTED_AN_INTEGER * RANK_THREADS * ITEMS;
    if (counts) return rank_by_counting(sorted, stretch, ranks);
    partition_points(ranks, edges[0], edges[1], [&](u32 i, u32 element) {
        return load_global(sorted + element) < least + min(threadIdx.x + i * RANK_THREADS, last);
    });
}
