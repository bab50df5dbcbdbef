// Keeping some entries of up to three parallel arrays, in order and in one pass.
#pragma once

#include "core/elements.cuh"
#include "core/load.cuh"
#include "core/room.cuh"
#include "core/staging.cuh"
#include "core/tiles.cuh"

constexpr u32 COMPACT_THREADS = 512;
constexpr u32 COMPACT_ITEMS = 12;
constexpr u32 COMPACT_BLOCKS_PER_SM = 3;
constexpr u32 COMPACT_ARRAYS = 3;

struct Compaction {
    Length len;
    Move arrays[COMPACT_ARRAYS];
    Nullable<const u32> positions;  // Already checked. Null to count by look-back.
    Tiles tiles;
    u32 tile;  // Its entries, of which a thread has at most COMPACT_ITEMS.
    u32* out_len;
    Room room;
};

struct NothingMore {
    DEVICE void operator()(u32, u32) const {}
};

// Keeps entry i of `len` if `keeps(load(i))`, and then calls `on_kept(position, i)`.
template <class Load, class Keeps, class OnKept>
DEVICE void compact(const Step& step, const Compaction& args, u32 len, Load load, Keeps keeps, OnKept on_kept) {
    __shared__ u16 origins[COMPACT_THREADS * COMPACT_ITEMS];
    const u32 tiles = tile_count(len, args.tile);
    if (len == 0) return;

    with_tile(step, args.tiles, tiles, [&](Tile tile) {
        const u32 tile_first = tile.index * args.tile, tile_len = min(args.tile, len - tile_first);
        const u32 first = warp_id() * COMPACT_ITEMS * WARP + lane_id();

        decltype(load(0u)) loaded[COMPACT_ITEMS];
#pragma unroll
        for (u32 i = 0; i < COMPACT_ITEMS; ++i) loaded[i] = load(tile_first + min(first + i * WARP, tile_len - 1));
        u32 kept = 0;
#pragma unroll
        for (u32 i = 0; i < COMPACT_ITEMS; ++i) kept |= (first + i * WARP < tile_len & keeps(loaded[i])) << i;

        const Scanned<u32> scanned = scan_warps(warp_sum(u32(__popc(kept))));
        if (!args.positions) tile.announce(scanned.total);
        u32 next = scanned.before;
#pragma unroll
        for (u32 i = 0; i < COMPACT_ITEMS; ++i) {
            const u32 lanes = __ballot_sync(ALL_LANES, kept >> i & 1);
            if (kept >> i & 1) origins[next + lanes_before(lanes)] = first + i * WARP;
            next += __popc(lanes);
        }
        if (args.positions) __syncthreads();
        const u32 position = args.positions ? args.positions[tile_first] : tile.look_back(scanned.total);
        if (tile.index == tiles - 1 && threadIdx.x == 0 && args.room.claim(step, position + scanned.total)) {
            *args.out_len = position + scanned.total;
        }
        if (!args.room.holds(position + scanned.total)) return;

#pragma unroll 1
        for (const Move& array : args.arrays) {
            array.typed([&](auto from, auto to) {
#pragma unroll 4
                for (u32 i = first_aligned<COMPACT_THREADS>(position); i < scanned.total; i += COMPACT_THREADS) {
                    to[position + i] = load_global(from + tile_first + origins[i]);
                }
            });
        }
#pragma unroll 4
        for (u32 i = threadIdx.x; i < scanned.total; i += COMPACT_THREADS) {
            on_kept(position + i, tile_first + origins[i]);
        }
    });
}

template <class Load, class Keeps, class OnKept = NothingMore>
DEVICE void compact(const Step& step, const Compaction& args, Load load, Keeps keeps, OnKept on_kept = {}) {
    compact(step, args, args.len.get(), load, keeps, on_kept);
}

#define COMPACT_KERNEL(name, Args, ...) KERNEL(name, Args, COMPACT_THREADS, COMPACT_BLOCKS_PER_SM, __VA_ARGS__)
