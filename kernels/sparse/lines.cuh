// Results whose lines have lengths that only the data knows: counting them, and then sharing out their entries evenly.
#pragma once

#include "core/load.cuh"
#include "core/room.cuh"
#include "core/tiles.cuh"

constexpr u32 LINES_THREADS = 256;
constexpr u32 LINES_BLOCKS_PER_SM = 5;
constexpr u32 LINES_A_THREAD = 4;
constexpr u32 ENTRIES_A_THREAD = 8;

#define LINES_KERNEL(name, Args, ...) KERNEL(name, Args, LINES_THREADS, LINES_BLOCKS_PER_SM, __VA_ARGS__)

struct LineCounts {
    Length lines;
    Tiles tiles;
    u32 *offsets, *total;
    Room room;
};

// Calls `write(line, offset)` for lines of these lengths, and one thread calls `finish(total)`.
template <class LengthOf, class Write, class Finish>
DEVICE void scan_lines(const Step& step, const Tiles& tiles, u32 lines, LengthOf length_of, Write write, Finish finish) {
    constexpr u32 TILE = LINES_THREADS * LINES_A_THREAD;
    with_tile(step, tiles, tile_count(lines, TILE), [&](Tile tile) {
        // A thread measures its lines one after another, so a few go to a thread each.
        const u32 share = lines <= LINES_THREADS ? 1 : LINES_A_THREAD;
        const u32 first = tile.index * TILE + threadIdx.x * share, own = min(share, remaining(first, lines));
        decltype(length_of(0)) lengths[LINES_A_THREAD];
        u64 sum = 0;
#pragma unroll
        for (u32 i = 0; i < LINES_A_THREAD; ++i) lengths[i] = i < own ? length_of(first + i) : 0;
        for (const auto length : lengths) sum += length;
        const Scanned<u64> scanned = scan_block(sum);
        tile.announce(scanned.total);
        const u64 before = tile.look_back(scanned.total);

        u64 offset = before + scanned.before;
#pragma unroll
        for (u32 i = 0; i < LINES_A_THREAD; offset += lengths[i++]) {
            if (i < own) write(first + i, offset);
        }
        if (tile.index == tile.count - 1 && threadIdx.x == 0) finish(before + scanned.total);
    });
}

// Writes the offsets of lines of these lengths, and claims room for their entries.
template <class LengthOf>
DEVICE void count_lines(const Step& step, const LineCounts& args, LengthOf length_of) {
    const u32 lines = args.lines.get();
    const auto finish = [&](u64 total) {
        if (args.room.claim(step, total)) *args.total = args.offsets[lines] = total;
    };
    scan_lines(step, args.tiles, lines, length_of, [&](u32 line, u32 offset) { args.offsets[line] = offset; }, finish);
}

struct CountedLines {
    Length lines, entries;
    const u32* offsets;

    DEVICE u32 line_of(u32 entry) const {
        return partition_point(0, lines.get(), [&](u32 line) { return offsets[line + 1] <= entry; });
    }
};

struct Placed {
    u32 entry, line, place;
};

// Calls `visit` with each thread's entries, a tile at a time. A warp's entries are consecutive, and the last entry is
// repeated to fill a tile.
template <class Visit>
DEVICE void for_each_entry(const CountedLines& counted, Visit visit) {
    constexpr u32 TILE = LINES_THREADS * ENTRIES_A_THREAD;
    __shared__ u32 edges[2];
    const u32 lines = counted.lines.get(), entries = counted.entries.get(), *ends = counted.offsets + 1;
    for (u64 first = u64(blockIdx.x) * TILE; first < entries; first += u64(gridDim.x) * TILE) {
        const u32 last = min(first + TILE, u64(entries)) - 1;
        __syncthreads();
        if (warp_id() < 2) {
            const u32 entry = warp_id() ? last : first;
            const u32 edge = group_partition_point<WARP>(0, lines, [&](u32 line) { return ends[line] <= entry; });
            if (lane_id() == 0) edges[warp_id()] = edge;
        }
        __syncthreads();

        const u32 own_first = min(first + warp_id() * WARP * ENTRIES_A_THREAD + lane_id(), u64(last));
        const auto entry = [&](u32 i) { return own_first + min(i * WARP, last - own_first); };
        u32 found[ENTRIES_A_THREAD];
        partition_points(found, edges[0], edges[1], [&](u32 i, u32 line) { return load_global(ends + line) <= entry(i); });
        Placed own[ENTRIES_A_THREAD];
#pragma unroll
        for (u32 i = 0; i < ENTRIES_A_THREAD; ++i) own[i] = {entry(i), found[i], entry(i) - load_global(counted.offsets + found[i])};
        visit(own);
    }
}
