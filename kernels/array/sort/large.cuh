// The window in which one block sorts buckets, and the list of those that are too large for it, which large.cu sorts.
#pragma once

#include "array/sort/radix.cuh"
#include "support/backlog.cuh"

constexpr u32 BUCKETS_THREADS = 512;
constexpr u32 BUCKETS_ITEMS = 8;
constexpr u32 BUCKETS_BLOCKS_PER_SM = 3;
constexpr u32 BUCKETS_WINDOW_BITS = 12;
constexpr u32 BUCKETS_WINDOW = 1 << BUCKETS_WINDOW_BITS;
static_assert(BUCKETS_WINDOW == BUCKETS_THREADS * BUCKETS_ITEMS);
// A block prefetches for the one this far ahead.
constexpr u32 BUCKETS_LOOK_AHEAD = 256;

constexpr u32 LARGE_BUCKET_BYTES = 16;

struct LargeBucket {
    u32 begin, end;
    u32 first_part;  // Its parts are tiles.
    u32 finished;    // Tiles, over all the stages so far.
};
static_assert(sizeof(LargeBucket) == LARGE_BUCKET_BYTES);

struct LargeBuckets {
    LargeBucket* list;  // A backlog.
    u64* totals;
    u32* counts;  // SORT_RADIX a pass, for each whole tile of the input.
    u32 tile_size, passes;

    // Whole tiles never overlap, so each can be known by where it starts. A bucket's last tile needs no states, and a
    // bucket of one tile needs no counts.
    DEVICE u32 first_slot(u32 begin) const { return begin / tile_size; }
    DEVICE u32* counts_of(u32 begin) const { return counts + u64(first_slot(begin)) * passes * SORT_RADIX; }
    DEVICE u32 tiles_in(u32 len) const { return (len - 1) / tile_size + 1; }

    // A whole warp calls it.
    DEVICE void add(u32 begin, u32 end) const {
        const u32 tiles = tiles_in(end - begin);
        for (u32 i = lane_id(); tiles > 1 && i < passes * SORT_RADIX; i += WARP) counts_of(begin)[i] = 0;
        if (lane_id() == 0) add_to_backlog(list, totals, {begin, end}, tiles);
    }

    DEVICE Backlog<LargeBucket> backlog() const { return {list, totals}; }
};
