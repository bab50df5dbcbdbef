// What the merges share of their tiling: finding a tile's edges, and bringing its entries into shared memory.
// src/ops/sparse/merge/tiling.rs picks the sizes.
#pragma once

#include "core/staging.cuh"
#include "sparse/merge/path.cuh"

constexpr u32 MERGE_THREADS = 256;
// Odd, so that threads' shares start in different banks.
constexpr u32 MERGE_MAX_ITEMS = 15;
// Copies start at a multiple of this many entries, which is a multiple of 16 bytes for any number type.
constexpr u32 MERGE_COPY_STEP = 8;
// Room for that rounding on both sides, a pulled-in pair, and the two places that a walk may read past the entries.
constexpr u32 MERGE_SPARE_PLACES = 32;
// A tile prefetches the one this far ahead. Much further, and the cache drops it before it is read.
constexpr u32 MERGE_LOOK_AHEAD = 176;
constexpr u32 PARTITION_THREADS = 128;

// The edge that this thread and its neighbours search for, in a kernel that gives each edge LANES lanes.
template <u32 LANES>
DEVICE u32 own_edge() {
    return u32((u64(blockIdx.x) * PARTITION_THREADS + threadIdx.x) / LANES);
}

// Fills `operands.splits` with the start of each tile, and the end of the last.
template <u32 LANES, class Operands, class Search>
DEVICE void write_edges(const Operands& operands, Search search) {
    const u32 tile = own_edge<LANES>();
    if (tile > operands.tiles()) return;
    const auto edge = search(tile);
    if (threadIdx.x % LANES == 0) operands.splits[tile] = edge;
}

// Both edges of a tile: from `splits`, or if that is null by a warp's `search` for each. It holds a barrier.
template <class Edge, class Search>
DEVICE const Edge* edges_of(u32 tile, const Edge* splits, Search search) {
    __shared__ Edge edges[2];
    if (splits) {
        if (threadIdx.x < 2) edges[threadIdx.x] = splits[tile + threadIdx.x];
    } else if (warp_id() < 2) {
        const Edge edge = search(tile + warp_id());
        if (lane_id() == 0) edges[warp_id()] = edge;
    }
    __syncthreads();
    return edges;
}

// Where a tile's entries lie in each of its arrays in shared memory: A's, and then B's.
struct Places {
    Split begin, end;
    Split shift;  // From a place to an index in the operand.

    DEVICE void lay_out(Split first, Split last) {
        begin.a = first.a % MERGE_COPY_STEP;
        end.a = begin.a + (last.a - first.a);
        begin.b = end.a - end.a % MERGE_COPY_STEP + MERGE_COPY_STEP + first.b % MERGE_COPY_STEP;
        end.b = begin.b + (last.b - first.b);
        shift = {first.a - begin.a, first.b - begin.b};
    }

    // Starts copying one of A's arrays.
    DEVICE void stage_a(void* to, const void* a, u32 width) const {
        stage_async(to, static_cast<const char*>(a) + u64(shift.a) * width, end.a * width);
    }

    // The same for B's.
    DEVICE void stage_b(void* to, const void* b, u32 width) const {
        const u32 from = begin.b - begin.b % MERGE_COPY_STEP;
        stage_async(static_cast<char*>(to) + from * width, static_cast<const char*>(b) + u64(from + shift.b) * width,
                    (end.b - from) * width);
    }
};
