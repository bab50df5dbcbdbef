// Stable radix sort, least digit first: one histogram, then one pass over memory a digit.
#include "array/sort/pass.cuh"

constexpr u32 SORT_MAX_PASSES = 8;
constexpr u32 HISTOGRAM_THREADS = 512;
constexpr u32 HISTOGRAM_ITEMS = 8;
constexpr u32 HISTOGRAM_BLOCKS_PER_SM = 3;

struct SortHistogramArgs {
    Unsorted input;
    u32* counts;  // SORT_RADIX a pass.
};

template <class Key>
DEVICE void histogram(const Step& step, const SortHistogramArgs& args) {
    constexpr u64 TILE = HISTOGRAM_THREADS * HISTOGRAM_ITEMS;
    __shared__ u32 tallies[SORT_MAX_PASSES * SORT_RADIX];
    count_digits<Key, HISTOGRAM_THREADS, HISTOGRAM_ITEMS>(step, args.input, blockIdx.x * TILE, args.input.len.get(),
                                                          gridDim.x * TILE, tallies, args.counts);
}

KERNEL(sort_histogram_u32, SortHistogramArgs, HISTOGRAM_THREADS, HISTOGRAM_BLOCKS_PER_SM, histogram<u32>)
KERNEL(sort_histogram_u64, SortHistogramArgs, HISTOGRAM_THREADS, HISTOGRAM_BLOCKS_PER_SM, histogram<u64>)

struct SortPassArgs {
    SortMove entries;
    Tiles tiles;
    const u32* counts;
    u32 pass;
};

template <class Key, class Staged>
DEVICE void pass(const Step& step, const SortPassArgs& args) {
    const u32 len = args.entries.input.len.get();
    with_tile(step, args.tiles, tile_count(len, args.entries.input.items * SORT_THREADS),
              [&](Tile tile) { move_tile<Key, Staged>(args.entries, args.pass, 0, len, tile, args.counts); });
}

#define PASS(Key)                                                                            \
    KERNEL(sort_pass4_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, u32>) \
    KERNEL(sort_pass8_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, u64>) \
    KERNEL(sort_pass_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, u16>)
PASS(u32)
PASS(u64)
