// Going between a compressed matrix's offsets and the line of each of its entries.
#include "core/elements.cuh"
#include "sparse/formats/ranks.cuh"

constexpr u32 RANK_ITEMS = 8;

// Both directions ask the same of a sorted array: how many of its elements are below each integer in turn.
struct RankArgs {
    const u32* sorted;
    Length sorted_len;
    u32* ranks;
    Length ranks_len;  // Up to 2^32 if it is known.
    u32 first;         // The integer that `ranks[0]` answers for.
};

template <u32 ITEMS>
DEVICE void rank(const Step&, const RankArgs& args) {
    constexpr u32 TILE = RANK_THREADS * ITEMS;
    const u64 len = args.ranks_len.counted ? args.ranks_len.get() : args.ranks_len.known;
    const u64 tile_first = u64(blockIdx.x) * TILE;
    if (tile_first >= len) return;
    const u32 last = u32(min(u64(TILE), len - tile_first)) - 1, least = args.first + u32(tile_first);
    u32 ranks[ITEMS];
    rank_tile(args.sorted, args.sorted_len.get(), least, last, ranks);
#pragma unroll
    for (u32 i = 0; i < ITEMS; ++i) {
        if (threadIdx.x + i * RANK_THREADS <= last) args.ranks[tile_first + threadIdx.x + i * RANK_THREADS] = ranks[i];
    }
}

struct LineLengthsArgs {
    const u32* offsets;
    u32* lengths;
    u32 lines;
};

DEVICE void measure_lines(const Step&, const LineLengthsArgs& args) {
    fill_elements(args.lengths, args.lines, [&](u64 line) { return args.offsets[line + 1] - args.offsets[line]; });
}

KERNEL(rank_integers, RankArgs, RANK_THREADS, RANK_BLOCKS_PER_SM, rank<RANK_ITEMS>)
KERNEL(rank_few_integers, RankArgs, RANK_THREADS, RANK_BLOCKS_PER_SM, rank<1>)
MAP_KERNEL(line_lengths, LineLengthsArgs, measure_lines)
