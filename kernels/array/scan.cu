// Prefix sums of integers, in one pass.
#include "core/pack.cuh"
#include "core/bulk.cuh"
#include "core/tiles.cuh"

constexpr u32 SCAN_THREADS = 512;
constexpr u32 SCAN_BLOCKS_PER_SM = 2;
// A thread writes this many 16-byte vectors a tile.
constexpr u32 SCAN_VECTORS = 10;

// A tile prefetches the one this far ahead.
constexpr u32 SCAN_LOOK_AHEAD = 64;

struct ScanArgs {
    const void* input;
    Length len;
    void *sums, *total;
    Tiles tiles;
    Flag inclusive;
};

template <class In, class Sum>
DEVICE void scan(const Step& step, const ScanArgs& args) {
    constexpr u32 WIDTH = 16 / sizeof(Sum), ROW = WARP * WIDTH, TILE = SCAN_THREADS * SCAN_VECTORS * WIDTH;
    const u32 len = args.len.get(), tiles = tile_count(len, TILE);

    with_tile(step, args.tiles, tiles, [&](Tile tile) {
        const u32 tile_len = min(TILE, len - tile.index * TILE);
        const u32 first = warp_id() * SCAN_VECTORS * ROW + lane_id() * WIDTH;
        const In* input = static_cast<const In*>(args.input) + tile.index * TILE + first;
        Sum* sums = static_cast<Sum*>(args.sums) + tile.index * TILE + first;

        Pack<In, WIDTH> rows[SCAN_VECTORS];
        if (tile_len == TILE) {
#pragma unroll
            for (u32 r = 0; r < SCAN_VECTORS; ++r) rows[r] = *reinterpret_cast<const Pack<In, WIDTH>*>(input + r * ROW);
        } else {
#pragma unroll
            for (u32 r = 0; r < SCAN_VECTORS; ++r) {
                for (u32 i = 0; i < WIDTH; ++i) rows[r].elements[i] = first + r * ROW + i < tile_len ? input[r * ROW + i] : 0;
            }
        }
        if (warp_id() == 0 && tile.index + SCAN_LOOK_AHEAD + 1 < tiles) {
            prefetch_for_later(input + SCAN_LOOK_AHEAD * TILE, TILE * sizeof(In));
        }
        const auto sum_of = [](const Pack<In, WIDTH>& row) {
            Sum sum = 0;
            for (const In element : row.elements) sum += element;
            return sum;
        };

        Sum own = 0;
#pragma unroll
        for (u32 r = 0; r < SCAN_VECTORS; ++r) own += sum_of(rows[r]);
        const Scanned<Sum> warps = scan_warps(warp_sum(own));
        tile.announce(warps.total);
        const Sum before = tile.look_back(warps.total);

        Sum row_start = before + warps.before;
#pragma unroll
        for (u32 r = 0; r < SCAN_VECTORS; ++r) {
            const Sum in_row = sum_of(rows[r]), through = warp_inclusive_sum(in_row);
            Sum next = row_start + through - in_row;
            row_start += from_lane(through, WARP - 1);
            Pack<Sum, WIDTH> out;
            for (u32 i = 0; i < WIDTH; ++i) {
                out.elements[i] = args.inclusive ? next + rows[r].elements[i] : next;
                next += rows[r].elements[i];
            }
            if (tile_len == TILE) {
                *reinterpret_cast<Pack<Sum, WIDTH>*>(sums + r * ROW) = out;
            } else {
                for (u32 i = 0; i < WIDTH; ++i) {
                    if (first + r * ROW + i < tile_len) sums[r * ROW + i] = out.elements[i];
                }
            }
        }
        if (tile.index == tiles - 1 && threadIdx.x == 0) *static_cast<Sum*>(args.total) = before + warps.total;
    });
}

KERNEL(scan_bool, ScanArgs, SCAN_THREADS, SCAN_BLOCKS_PER_SM, scan<u8, u32>)
KERNEL(scan_u32, ScanArgs, SCAN_THREADS, SCAN_BLOCKS_PER_SM, scan<u32, u32>)
KERNEL(scan_u64, ScanArgs, SCAN_THREADS, SCAN_BLOCKS_PER_SM, scan<u64, u64>)
