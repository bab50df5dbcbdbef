// What the merges share of their tiling: bringing a tile's entries into shared memory.
// src/ops/sparse/merge/tiling.rs picks the sizes.
#pragma once

#include "core/bulk.cuh"
#include "sparse/merge/path.cuh"
#include "sparse/merge/scouts.cuh"

constexpr u32 MERGE_THREADS = 256;
// Odd, so that threads' shares start in different banks.
constexpr u32 MERGE_MAX_ITEMS = 15;
// Copies start at a multiple of this many entries, which is a multiple of 16 bytes for any number type.
constexpr u32 MERGE_COPY_STEP = 8;
// Room for that rounding on both sides, a pulled-in pair, and the two places that a walk may read past the entries.
constexpr u32 MERGE_SPARE_PLACES = 32;
// A tile prefetches for those about this far ahead. Much further, and the cache drops the entries before they are read.
constexpr u32 MERGE_LOOK_AHEAD = 88;

// One array of one operand, which one warp looks after: A's keys, B's keys, and so on through the arrays.
struct Strand {
    const void* data;  // Null if it is not read.
    u32 width;

    // The last warps have them, since the first search and look back.
    static DEVICE u32 array() { return (MERGE_THREADS / WARP - 1 - warp_id()) / 2; }
    static DEVICE bool is_of_b() { return warp_id() % 2; }
    static DEVICE u32 side_of(Split split) { return is_of_b() ? split.b : split.a; }

    DEVICE const char* at(u32 index) const { return static_cast<const char*>(data) + u64(index) * width; }

    // Every tile prefetches its own range of the `len` elements, moved on by the same distance, so together they leave
    // no gap.
    DEVICE void prefetch_ahead(u32 begin, u32 end, u32 len, u32 tiles) const {
        const u32 distance = u32(__fdividef(f32(len) * MERGE_LOOK_AHEAD, tiles));
        if (data && u64(end) + distance <= len) prefetch_for_later(at(begin + distance), (end - begin) * width);
    }

    // No tile prefetches for the first ones. They guess their own ranges, so that memory is busy while they search.
    DEVICE void prefetch_start(const Tile& tile, u32 len) const {
        const u32 share = len / tile.count;
        if (data && tile.index < MERGE_LOOK_AHEAD) prefetch_for_later(at(tile.index * share), share * width);
    }
};

// Where a tile's entries lie in each of its arrays in shared memory: A's, and then B's.
struct Places {
    Split begin, end;
    Split shift;  // From a place to an index in the operand.
    WarpCopy copy;

    DEVICE void lay_out(Split first, Split last) {
        begin.a = first.a % MERGE_COPY_STEP;
        end.a = begin.a + (last.a - first.a);
        begin.b = end.a - end.a % MERGE_COPY_STEP + MERGE_COPY_STEP + first.b % MERGE_COPY_STEP;
        end.b = begin.b + (last.b - first.b);
        shift = {first.a - begin.a, first.b - begin.b};
    }

    // Has this warp start copying its strand to that array's `places`.
    DEVICE void stage(void* places, Strand strand) {
        const u32 first = Strand::is_of_b() ? begin.b - begin.b % MERGE_COPY_STEP : 0;
        const u32 count = !strand.data ? 0 : Strand::is_of_b() ? end.b - first : end.a;
        const char* from = strand.at(first + Strand::side_of(shift));
        copy.start(static_cast<char*>(places) + first * strand.width, from, count * strand.width);
    }
};
