// Stable radix sort, least digit first: one histogram, then one pass over memory a digit
// (Adinets and Merrill, "Onesweep", 2022).
#include "core/elements.cuh"
#include "core/staging.cuh"
#include "core/tiles.cuh"
#include "array/sort/radix.cuh"

constexpr u32 SORT_MAX_PASSES = 8;
constexpr u32 SORT_THREADS = 384;
constexpr u32 SORT_BLOCKS_PER_SM = 2;
constexpr u32 SORT_MAX_ITEMS_32 = 28;
constexpr u32 SORT_MAX_ITEMS_64 = 21;
// Earlier tiles whose counts a thread loads at once.
constexpr u32 SORT_LOOK_BACK = 2;
// Up to this many tiles run together, so none has a predecessor that is long finished, and each looks much further.
constexpr u32 SORT_WAVE_TILES = 264;
constexpr u32 SORT_WAVE_LOOK_BACK = 8;
constexpr u32 HISTOGRAM_THREADS = 512;
constexpr u32 HISTOGRAM_ITEMS = 8;
constexpr u32 HISTOGRAM_BLOCKS_PER_SM = 3;

struct SortHistogramArgs {
    Unsorted input;
    u32* counts;  // SORT_RADIX a pass.
};

template <class Key>
DEVICE void histogram(const Step& step, const SortHistogramArgs& args) {
    __shared__ u32 counts[SORT_MAX_PASSES * SORT_RADIX];
    const Unsorted& input = args.input;
    for (u32 i = threadIdx.x; i < input.passes * SORT_RADIX; i += HISTOGRAM_THREADS) counts[i] = 0;
    __syncthreads();

    constexpr u64 TILE = HISTOGRAM_THREADS * HISTOGRAM_ITEMS;
    const u32 len = input.len.get();
    const auto count = [&](u64 first, u32 left) {
        Key keys[HISTOGRAM_ITEMS];
        input.load_checked<HISTOGRAM_THREADS>(step, keys, first, left);
#pragma unroll 1
        for (u32 pass = 0; pass < input.passes; ++pass) {
#pragma unroll
            for (u32 i = 0; i < HISTOGRAM_ITEMS; ++i) {
                if (i * HISTOGRAM_THREADS < left) atomicAdd(&counts[pass * SORT_RADIX + input.digit(keys[i], pass)], 1);
            }
        }
    };
    // A constant length spares whole tiles a branch around each load and each atomic.
    u64 first = blockIdx.x * TILE;
    for (; first + TILE <= len; first += gridDim.x * TILE) count(first + threadIdx.x, TILE);
    first += threadIdx.x;
    if (first < len) count(first, len - u32(first));
    __syncthreads();
    for (u32 i = threadIdx.x; i < input.passes * SORT_RADIX; i += HISTOGRAM_THREADS) {
        if (counts[i]) atomicAdd(&args.counts[i], counts[i]);
    }
}

KERNEL(sort_histogram_u32, SortHistogramArgs, HISTOGRAM_THREADS, HISTOGRAM_BLOCKS_PER_SM, histogram<u32>)
KERNEL(sort_histogram_u64, SortHistogramArgs, HISTOGRAM_THREADS, HISTOGRAM_BLOCKS_PER_SM, histogram<u64>)

struct SortPassArgs {
    Unsorted input;
    Keys out_keys;
    Move values;
    Tiles tiles;  // SORT_RADIX states a tile.
    const u32* counts;
    u32 pass;
};

// Where this thread's digit starts in the output, for a tile other than the first.
template <u32 DEPTH>
DEVICE u32 digit_look_back(const Tile& tile) {
    u32 sum = 0;
    for (i32 nearest = tile.index - 1;; nearest -= DEPTH) {
        const auto slot = [&](i32 back) { return u64(max(nearest - back, 0)) * SORT_RADIX + threadIdx.x; };
        u64 words[DEPTH];
#pragma unroll
        for (u32 back = 0; back < DEPTH; ++back) words[back] = tile.read(slot(back));
#pragma unroll
        for (u32 back = 0; back < DEPTH; ++back) {
            while (!tile.is_ready(words[back])) words[back] = tile.read(slot(back));
            sum += u32(words[back]);
            if (Tile::is_inclusive(words[back])) return sum;
        }
    }
}

// Values of 4 or 8 bytes fly to their ranks in shared memory while the block looks back, and use no register.
// For other widths a value's place in the tile stands in for it.
template <class Key, u32 MAX_ITEMS, class Staged, bool DIRECT>
DEVICE void pass(const Step& step, const SortPassArgs& args) {
    __shared__ Ranker<SORT_THREADS> ranker;
    __shared__ u32 shifts[SORT_RADIX];  // From a rank in the tile to a place in the output.
    extern __shared__ uint4 shared[];
    const Unsorted& input = args.input;
    const u32 len = input.len.get(), tile_size = input.items * SORT_THREADS;
    Key* ranked_keys = reinterpret_cast<Key*>(shared);
    Staged* ranked_values = reinterpret_cast<Staged*>(ranked_keys + tile_size);
    const auto digit_of = [&](Key key) { return input.digit(key, args.pass); };

    with_tile(step, args.tiles, tile_count(len, tile_size), [&](Tile tile) {
        const u32 tile_first = tile.index * tile_size, tile_len = min(tile_size, len - tile_first);
        const u32 first = warp_id() * input.items * WARP + lane_id();
        const u32 limit = min(tile_len, (warp_id() + 1) * input.items * WARP);
        const u64 slot = u64(tile.index) * SORT_RADIX + threadIdx.x;

        Key keys[MAX_ITEMS];
        input.keys.load<WARP>(keys, u64(tile_first) + first, remaining(first, limit));
        prefetch(static_cast<const char*>(args.values.from) + tile_first * args.values.width, tile_len, args.values.width);
        ranker.clear();
#pragma unroll
        for (u32 i = 0; i < MAX_ITEMS; ++i) {
            if (i < input.items) ranker.count(digit_of(keys[i]));
        }
        u32 count = 0;
        const u32 first_rank = ranker.scan([&](u32 digit_count) {
            count = digit_count;
            if (tile.index > 0) tile.write(slot, count, false);
        });
        u32 start = 0;
        if (tile.index == 0) {
            start = scan_block(threadIdx.x < SORT_RADIX ? args.counts[args.pass * SORT_RADIX + threadIdx.x] : 0).before;
            if (threadIdx.x < SORT_RADIX) tile.write(slot, start + count, true);
        }

        const Staged* values = static_cast<const Staged*>(args.values.from) + tile_first + first;
#pragma unroll
        for (u32 i = 0; i < MAX_ITEMS; ++i) {
            if (i >= input.items) break;
            const u32 rank = ranker.rank(digit_of(keys[i]));
            ranked_keys[rank] = keys[i];
            if constexpr (!DIRECT) ranked_values[rank] = first + i * WARP;
            else if (first + i * WARP < limit) copy_async(ranked_values + rank, values + i * WARP);
        }
        if (threadIdx.x < SORT_RADIX) {
            if (tile.index > 0) {
                start = tile.count <= SORT_WAVE_TILES ? digit_look_back<SORT_WAVE_LOOK_BACK>(tile)
                                                      : digit_look_back<SORT_LOOK_BACK>(tile);
                tile.write(slot, start + count, true);
            }
            shifts[threadIdx.x] = start - first_rank;
        }
        await_copies();

        const auto scatter = [&](auto store_value) {
#pragma unroll 6
            for (u32 rank = threadIdx.x; rank < tile_len; rank += SORT_THREADS) {
                const Key key = ranked_keys[rank];
                const u32 place = rank + shifts[digit_of(key)];
                args.out_keys.store(place, key);
                store_value(place, ranked_values[rank]);
            }
        };
        if constexpr (DIRECT) {
            scatter([&](u32 place, Staged value) { static_cast<Staged*>(args.values.to)[place] = value; });
        } else {
            args.values.typed([&](auto from, auto to) {
                scatter([&](u32 place, Staged origin) { to[place] = from[tile_first + origin]; });
            });
        }
    });
}

#define PASS(Key, ITEMS)                                                                                          \
    KERNEL(sort_pass4_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, ITEMS, u32, true>) \
    KERNEL(sort_pass8_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, ITEMS, u64, true>) \
    KERNEL(sort_pass_##Key, SortPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, ITEMS, u16, false>)
PASS(u32, SORT_MAX_ITEMS_32)
PASS(u64, SORT_MAX_ITEMS_64)
