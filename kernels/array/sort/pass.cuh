// One tile's part in a stable pass over a digit (Adinets and Merrill, "Onesweep", 2022).
#pragma once

#include "core/elements.cuh"
#include "core/staging.cuh"
#include "core/tiles.cuh"
#include "array/sort/radix.cuh"

constexpr u32 SORT_THREADS = 384;
constexpr u32 SORT_BLOCKS_PER_SM = 2;
constexpr u32 SORT_MAX_ITEMS_32 = 28;
constexpr u32 SORT_MAX_ITEMS_64 = 21;
// Earlier tiles whose counts a thread loads at once.
constexpr u32 SORT_LOOK_BACK = 2;
// Up to this many tiles run together, so none has a predecessor that is long finished, and each looks much further.
constexpr u32 SORT_WAVE_TILES = 264;
constexpr u32 SORT_WAVE_LOOK_BACK = 8;
constexpr u32 SORT_MAX_PASSES = 8;
constexpr u32 HISTOGRAM_THREADS = 512;
constexpr u32 HISTOGRAM_ITEMS = 8;
constexpr u32 HISTOGRAM_BLOCKS_PER_SM = 3;

struct SortMove {
    Unsorted input;
    Keys out_keys;
    Move values;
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

// Moves the tile that starts at `tile_first`, of entries that stop at `end`. The pass's output starts at `begin`, and its
// digits are `counts` if it has more than one tile. Every tile but the last has SORT_RADIX states. Each key gains `tag`.
//
// Values of 4 or 8 bytes fly to their ranks in shared memory while the block looks back, and use no register.
// For other widths a value's place in the tile stands in for it.
//
// With `IS_OFTEN_SHORT`, a short tile takes only as many steps as it needs, for one more register.
template <class Key, class Staged, bool IS_OFTEN_SHORT = false>
DEVICE void move_tile(const SortMove& move, u32 pass, u32 begin, u32 tile_first, u32 end, const Tile& tile, const u32* counts,
                      Key tag = 0) {
    constexpr u32 MAX_ITEMS = sizeof(Key) == 4 ? SORT_MAX_ITEMS_32 : SORT_MAX_ITEMS_64;
    constexpr bool DIRECT = sizeof(Staged) > 2;
    __shared__ Ranker<SORT_THREADS> ranker;
    __shared__ u32 shifts[SORT_RADIX];  // From a rank in the tile to a place in the output.
    extern __shared__ uint4 shared[];
    const Unsorted& input = move.input;
    const u32 tile_size = input.items * SORT_THREADS;
    Key* ranked_keys = reinterpret_cast<Key*>(shared);
    Staged* ranked_values = reinterpret_cast<Staged*>(ranked_keys + tile_size);
    const auto digit_of = [&](Key key) { return input.digit(key, pass); };

    const u32 tile_len = min(tile_size, end - tile_first);
    const u32 items = IS_OFTEN_SHORT ? (tile_len + SORT_THREADS - 1) / SORT_THREADS : input.items;
    const u32 first = warp_id() * items * WARP + lane_id();
    const u32 limit = min(tile_len, (warp_id() + 1) * items * WARP);
    const auto publish = [&](u32 sum, bool inclusive) {
        if (tile.index + 1 < tile.count) tile.write(u64(tile.index) * SORT_RADIX + threadIdx.x, sum, inclusive);
    };

    Key keys[MAX_ITEMS];
    input.keys.load<WARP>(keys, u64(tile_first) + first, remaining(first, limit));
    prefetch(static_cast<const char*>(move.values.from) + tile_first * move.values.width, tile_len, move.values.width);
    ranker.clear();
#pragma unroll
    for (u32 i = 0; i < MAX_ITEMS; ++i) {
        if (i < items) ranker.count(digit_of(keys[i]));
    }
    u32 count = 0;
    const u32 first_rank = ranker.scan([&](u32 digit_count) {
        // A short tile is padded with the greatest digit.
        count = digit_count - (threadIdx.x + 1 == 1u << input.digit_bits ? items * SORT_THREADS - tile_len : 0);
        if (tile.index > 0) publish(count, false);
    });
    u32 start = begin + first_rank;
    if (tile.index == 0 && tile.count > 1) {
        start = begin + scan_block(threadIdx.x < SORT_RADIX ? counts[pass * SORT_RADIX + threadIdx.x] : 0).before;
        if (threadIdx.x < SORT_RADIX) publish(start + count, true);
    }

    const Staged* values = static_cast<const Staged*>(move.values.from) + tile_first + first;
#pragma unroll
    for (u32 i = 0; i < MAX_ITEMS; ++i) {
        if (i >= items) break;
        const u32 rank = ranker.rank(digit_of(keys[i]));
        ranked_keys[rank] = keys[i] | tag;
        if constexpr (!DIRECT) ranked_values[rank] = first + i * WARP;
        else if (first + i * WARP < limit) copy_async(ranked_values + rank, values + i * WARP);
    }
    if (threadIdx.x < SORT_RADIX) {
        if (tile.index > 0) {
            start = tile.count <= SORT_WAVE_TILES ? digit_look_back<SORT_WAVE_LOOK_BACK>(tile)
                                                  : digit_look_back<SORT_LOOK_BACK>(tile);
            publish(start + count, true);
        }
        shifts[threadIdx.x] = start - first_rank;
    }
    await_copies();

    const auto scatter = [&](auto store_value) {
#pragma unroll 6
        for (u32 rank = threadIdx.x; rank < tile_len; rank += SORT_THREADS) {
            const Key key = ranked_keys[rank];
            const u32 place = rank + shifts[digit_of(key)];
            move.out_keys.store(place, key);
            store_value(place, ranked_values[rank]);
        }
    };
    if constexpr (DIRECT) {
        scatter([&](u32 place, Staged value) { static_cast<Staged*>(move.values.to)[place] = value; });
    } else {
        move.values.typed([&](auto from, auto to) {
            scatter([&](u32 place, Staged origin) { to[place] = from[tile_first + origin]; });
        });
    }
}

// Adds the digits of the entries [first, end) to `counts`, which has SORT_RADIX for each pass. The block takes one tile
// from each `stride` entries, and reports the first key out of range.
template <class Key, u32 THREADS, u32 ITEMS>
DEVICE void count_digits(const Step& step, const Unsorted& input, u64 first, u32 end, u64 stride, u32* tallies,
                         u32* counts) {
    for (u32 i = threadIdx.x; i < input.passes * SORT_RADIX; i += THREADS) tallies[i] = 0;
    __syncthreads();

    const auto count = [&](u64 first, u32 left) {
        Key keys[ITEMS];
        input.load_checked<THREADS>(step, keys, first, left);
#pragma unroll 1
        for (u32 pass = 0; pass < input.passes; ++pass) {
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) {
                if (i * THREADS < left) atomicAdd(&tallies[pass * SORT_RADIX + input.digit(keys[i], pass)], 1);
            }
        }
    };
    // A constant length spares whole tiles a branch around each load and each atomic.
    for (; first + THREADS * ITEMS <= end; first += stride) count(first + threadIdx.x, THREADS * ITEMS);
    first += threadIdx.x;
    if (first < end) count(first, end - u32(first));
    __syncthreads();
    for (u32 i = threadIdx.x; i < input.passes * SORT_RADIX; i += THREADS) {
        if (tallies[i]) atomicAdd(&counts[i], tallies[i]);
    }
}

// The same for a whole input, by a whole grid.
template <class Key>
DEVICE void count_all_digits(const Step& step, const Unsorted& input, u32* counts) {
    constexpr u64 TILE = HISTOGRAM_THREADS * HISTOGRAM_ITEMS;
    __shared__ u32 tallies[SORT_MAX_PASSES * SORT_RADIX];
    count_digits<Key, HISTOGRAM_THREADS, HISTOGRAM_ITEMS>(step, input, blockIdx.x * TILE, input.len.get(), gridDim.x * TILE, tallies, counts);
}
