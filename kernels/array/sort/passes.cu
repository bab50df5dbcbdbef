// Stable radix sort, least digit first: one histogram, then one pass over memory a digit.
#include "array/sort/pass.cuh"

struct SortHistogramArgs {
    Unsorted input;
    u32* counts;  // SORT_RADIX a pass.
};

template <class Key>
DEVICE void histogram(const Step& step, const SortHistogramArgs& args) {
    count_all_digits<Key>(step, args.input, args.counts);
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
    const u32 len = args.entries.input.len.get(), tile_size = args.entries.input.items * SORT_THREADS;
    with_tile(step, args.tiles, tile_count(len, tile_size), [&](Tile tile) {
        move_tile<Key, Staged>(args.entries, args.pass, 0, tile.index * tile_size, len, tile, args.counts);
    });
}

#define PASS(Key)                                                                            \
    KERNEL(sort_pass4_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, u32>) \
    KERNEL(sort_pass8_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, u64>) \
    KERNEL(sort_pass_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, u16>)
PASS(u32)
PASS(u64)
