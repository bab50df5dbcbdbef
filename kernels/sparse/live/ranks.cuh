// Ranking a run of integers in a sorted list.
#pragma once

#include "sparse/live/layers.cuh"

constexpr u32 RANKED_THREADS = 256;
constexpr u32 RANKED_ITEMS = 4;
constexpr u32 RANKED_BLOCKS_PER_SM = 5;

#define RANKED_KERNEL(name, Args, ...) KERNEL(name, Args, RANKED_THREADS, RANKED_BLOCKS_PER_SM, __VA_ARGS__)

// Calls `visit(integers, ranks)` across the grid, for all the integers below `count`. The last one is repeated to fill a
// call. Its rank is how many of the `len` items are `is_before(item, integer)`, which must not fall as the integer rises.
template <class IsBefore, class Visit>
DEVICE void for_each_ranked(u64 count, u32 len, IsBefore is_before, Visit visit) {
    constexpr u32 HALF = WARP / 2, SHARE = WARP * RANKED_ITEMS;
    const u64 warp = u64(blockIdx.x) * (RANKED_THREADS / WARP) + warp_id(), warps = u64(gridDim.x) * (RANKED_THREADS / WARP);
    for (u64 least = warp * SHARE; least < count; least += warps * SHARE) {
        // Each half of the warp ranks one end of its share, which leaves few items for the others to search.
        const u32 last = min(least + SHARE, count) - 1, own_end = lane_id() < HALF ? u32(least) : last;
        const u32 edge = group_partition_point<HALF>(0, len, [&](u32 item) { return is_before(item, own_end); });
        const u32 lowest = from_lane(edge, 0), highest = from_lane(edge, HALF);

        u32 integers[RANKED_ITEMS], ranks[RANKED_ITEMS];
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) integers[i] = min(least + lane_id() + i * WARP, u64(last));
        partition_points(ranks, lowest, highest, [&](u32 i, u32 item) { return is_before(item, integers[i]); });
        visit(integers, ranks);
    }
}
