// Stable radix sort, least digit first: one histogram, then one pass over memory a digit
// (Adinets and Merrill, "Onesweep", 2022). Inputs that fit in one block are sorted there whole.
#include "core/elements.cuh"
#include "core/keys.cuh"
#include "core/staging.cuh"
#include "core/tiles.cuh"

constexpr u32 SORT_DIGIT_BITS = 8;
constexpr u32 SORT_RADIX = 1 << SORT_DIGIT_BITS;
constexpr u32 SORT_MAX_PASSES = 8;
constexpr u32 SORT_THREADS = 384;
constexpr u32 SORT_BLOCKS_PER_SM = 2;
constexpr u32 SORT_MAX_ITEMS_32 = 28;
constexpr u32 SORT_MAX_ITEMS_64 = 21;
// Earlier tiles whose counts a thread loads at once.
constexpr u32 SORT_LOOK_BACK = 2;
constexpr u32 HISTOGRAM_THREADS = 512;
constexpr u32 HISTOGRAM_ITEMS = 8;
constexpr u32 HISTOGRAM_BLOCKS_PER_SM = 3;
constexpr u32 BLOCK_SORT_THREADS = 1024;
constexpr u32 BLOCK_SORT_MAX_ITEMS_32 = 12;
constexpr u32 BLOCK_SORT_MAX_ITEMS_64 = 8;

// The keys to sort, and which of their bits count.
struct Unsorted {
    Keys keys;
    Length len;
    u64 greatest_low;  // The last column, or the greatest valid key.
    u32 high_count;    // Rows, or 1 for plain keys. Zero if no entry can be valid.
    u32 first_bit;     // Lower bits are ignored.
    u32 digit_bits;
    u32 passes;
    u32 items;         // Entries a thread.

    template <class Key>
    DEVICE u32 digit(Key key, u32 pass) const {
        return u32(key >> (first_bit + pass * digit_bits)) & ((1u << digit_bits) - 1);
    }

    // As `Keys::load`, and reports the first key out of range.
    template <u32 STRIDE, class Key, u32 N>
    DEVICE void load_checked(const Step& step, Key (&loaded)[N], u64 first, u32 count) const {
        u32 bad = 0;
        keys.load<STRIDE>(loaded, first, count, [&](u32 i, u32 high, u64 low) {
            bad |= u32(i * STRIDE < count && (high >= high_count || low > greatest_low)) << i;
        });
        if (bad) step.fail(u32(first + (__ffs(bad) - 1) * STRIDE), FAULT_OUT_OF_RANGE);
    }
};

// The lanes whose digit equals this lane's. A ballot a bit is faster than the match instruction on varied digits.
DEVICE u32 lanes_with_same(u32 digit) {
    u32 peers = ALL_LANES;
#pragma unroll
    for (u32 bit = 0; bit < SORT_DIGIT_BITS; ++bit) {
        u32 agree;
        asm volatile(
            "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
            : "=r"(agree)
            : "r"(digit & 1 << bit));
        peers &= agree;
    }
    return peers;
}

// Ranks a block's keys by one digit. Each warp holds a contiguous range of them, 32 at a time.
template <u32 THREADS>
struct Ranker {
    u32 counters[THREADS / WARP][SORT_RADIX];

    DEVICE void clear() {
        for (u32 digit = lane_id(); digit < SORT_RADIX; digit += WARP) counters[warp_id()][digit] = 0;
        __syncwarp();
    }

    DEVICE void count(u32 digit) { atomicAdd(&counters[warp_id()][digit], 1); }

    // Turns the counts into each warp's first ranks. Thread d is told digit d's count, and returns its first rank.
    template <class Counted>
    DEVICE u32 scan(Counted counted) {
        __syncthreads();
        u32 count = 0;
        if (threadIdx.x < SORT_RADIX) {
            for (auto& warp : counters) count += warp[threadIdx.x];
            counted(count);
        }
        const u32 first = scan_block(count).before;
        if (threadIdx.x < SORT_RADIX) {
            u32 next = first;
            for (auto& warp : counters) {
                const u32 in_warp = warp[threadIdx.x];
                warp[threadIdx.x] = next;
                next += in_warp;
            }
        }
        __syncthreads();
        return first;
    }

    DEVICE u32 rank(u32 digit) {
        const u32 peers = lanes_with_same(digit), before = lanes_before(peers);
        u32 first;
        if (before == 0) first = atomicAdd(&counters[warp_id()][digit], __popc(peers));
        return __shfl_sync(ALL_LANES, first, __ffs(peers) - 1) + before;
    }
};

struct HistogramArgs {
    Unsorted input;
    u32* counts;  // SORT_RADIX a pass.
};

template <class Key>
DEVICE void histogram(const Step& step, const HistogramArgs& args) {
    __shared__ u32 counts[SORT_MAX_PASSES * SORT_RADIX];
    const Unsorted& input = args.input;
    for (u32 i = threadIdx.x; i < input.passes * SORT_RADIX; i += HISTOGRAM_THREADS) counts[i] = 0;
    __syncthreads();

    constexpr u64 TILE = HISTOGRAM_THREADS * HISTOGRAM_ITEMS;
    const u32 len = input.len.get();
    for (u64 first = blockIdx.x * TILE + threadIdx.x; first < len; first += gridDim.x * TILE) {
        Key keys[HISTOGRAM_ITEMS];
        const u32 left = len - u32(first);
        input.load_checked<HISTOGRAM_THREADS>(step, keys, first, left);
        for (u32 pass = 0; pass < input.passes; ++pass) {
#pragma unroll
            for (u32 i = 0; i < HISTOGRAM_ITEMS; ++i) {
                if (i * HISTOGRAM_THREADS < left) atomicAdd(&counts[pass * SORT_RADIX + input.digit(keys[i], pass)], 1);
            }
        }
    }
    __syncthreads();
    for (u32 i = threadIdx.x; i < input.passes * SORT_RADIX; i += HISTOGRAM_THREADS) {
        if (counts[i]) atomicAdd(&args.counts[i], counts[i]);
    }
}

KERNEL(sort_histogram_u32, HistogramArgs, HISTOGRAM_THREADS, HISTOGRAM_BLOCKS_PER_SM, histogram<u32>)
KERNEL(sort_histogram_u64, HistogramArgs, HISTOGRAM_THREADS, HISTOGRAM_BLOCKS_PER_SM, histogram<u64>)

struct PassArgs {
    Unsorted input;
    Keys out_keys;
    Move values;
    Tiles tiles;  // SORT_RADIX states a tile.
    const u32* counts;
    u32 pass;
};

// Where this thread's digit starts in the output, for a tile other than the first.
DEVICE u32 digit_look_back(const Tile& tile) {
    u32 sum = 0;
    for (i32 nearest = tile.index - 1;; nearest -= SORT_LOOK_BACK) {
        const auto slot = [&](i32 back) { return u64(max(nearest - back, 0)) * SORT_RADIX + threadIdx.x; };
        u64 words[SORT_LOOK_BACK];
#pragma unroll
        for (u32 back = 0; back < SORT_LOOK_BACK; ++back) words[back] = tile.read(slot(back));
#pragma unroll
        for (u32 back = 0; back < SORT_LOOK_BACK; ++back) {
            while (!tile.is_ready(words[back])) words[back] = tile.read(slot(back));
            sum += u32(words[back]);
            if (Tile::is_inclusive(words[back])) return sum;
        }
    }
}

// Values of 4 or 8 bytes fly to their ranks in shared memory while the block looks back, and use no register.
// For other widths a value's place in the tile stands in for it.
template <class Key, u32 MAX_ITEMS, class Staged, bool DIRECT>
DEVICE void pass(const Step& step, const PassArgs& args) {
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
                start = digit_look_back(tile);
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
    KERNEL(sort_pass4_##Key, PassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, ITEMS, u32, true>) \
    KERNEL(sort_pass8_##Key, PassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, ITEMS, u64, true>) \
    KERNEL(sort_pass_##Key, PassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, pass<Key, ITEMS, u16, false>)
PASS(u32, SORT_MAX_ITEMS_32)
PASS(u64, SORT_MAX_ITEMS_64)

struct BlockSortArgs {
    Unsorted input;
    Keys out_keys;
    Move values;
};

template <class Key, u32 MAX_ITEMS>
DEVICE void block_sort(const Step& step, const BlockSortArgs& args) {
    __shared__ Ranker<BLOCK_SORT_THREADS> ranker;
    extern __shared__ uint4 shared[];
    const Unsorted& input = args.input;
    const u32 len = input.len.get(), items = (len + BLOCK_SORT_THREADS - 1) / BLOCK_SORT_THREADS;
    const u32 first = warp_id() * items * WARP + lane_id();
    Key* ranked_keys = reinterpret_cast<Key*>(shared);
    u16* ranked_origins = reinterpret_cast<u16*>(ranked_keys + items * BLOCK_SORT_THREADS);
    const auto for_each_item = [&](auto work) {
#pragma unroll
        for (u32 i = 0; i < MAX_ITEMS; ++i) {
            if (i >= items) break;
            work(i, first + i * WARP);
        }
    };

    Key keys[MAX_ITEMS];
    u32 origins[MAX_ITEMS];
    input.load_checked<WARP>(step, keys, first, remaining(first, min(len, (warp_id() + 1) * items * WARP)));
    for_each_item([&](u32 i, u32 place) { origins[i] = place; });
    for (u32 pass = 0; pass < input.passes; ++pass) {
        ranker.clear();
        for_each_item([&](u32 i, u32) { ranker.count(input.digit(keys[i], pass)); });
        ranker.scan([](u32) {});
        for_each_item([&](u32 i, u32) {
            const u32 rank = ranker.rank(input.digit(keys[i], pass));
            ranked_keys[rank] = keys[i], ranked_origins[rank] = origins[i];
        });
        __syncthreads();
        for_each_item([&](u32 i, u32 place) { keys[i] = ranked_keys[place], origins[i] = ranked_origins[place]; });
    }
    args.values.typed([&](auto from, auto to) {
#pragma unroll 4
        for (u32 place = threadIdx.x; place < len; place += BLOCK_SORT_THREADS) {
            to[place] = from[ranked_origins[place]];
            args.out_keys.store(place, ranked_keys[place]);
        }
    });
}

KERNEL(sort_block_u32, BlockSortArgs, BLOCK_SORT_THREADS, 1, block_sort<u32, BLOCK_SORT_MAX_ITEMS_32>)
KERNEL(sort_block_u64, BlockSortArgs, BLOCK_SORT_THREADS, 1, block_sort<u64, BLOCK_SORT_MAX_ITEMS_64>)
