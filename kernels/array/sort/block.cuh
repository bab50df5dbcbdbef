// Sorting an input that fits in one block. At that size each launch costs more than the work.
#pragma once

#include "array/sort/bins.cuh"
#include "support/fold.cuh"

constexpr u32 BLOCK_SORT_THREADS = 1024;
constexpr u32 BLOCK_SORT_MAX_ITEMS = 8;

struct BlockSort {
    u32 first_bit, bits;  // That count in a key.
    u32 place_bits;       // As `Bins` has them.
};

// The sorted keys in shared memory, and where each came from.
template <class Key>
struct Sorted {
    u32 len;
    Key* keys;
    u16* origins;

    // `load(own, left)` gives a thread the keys at its own place and each BLOCK_SORT_THREADS on, within `left` of it.
    // `key_at(place)` reads one again, which costs less than the registers to keep it would.
    template <class Load, class KeyAt>
    DEVICE Sorted(const BlockSort& sort, u32 len, Load load, KeyAt key_at) : len(len) {
        extern __shared__ uint4 shared[];
        u32* const words = reinterpret_cast<u32*>(shared);
        origins = reinterpret_cast<u16*>(words), keys = reinterpret_cast<Key*>(words + (1u << sort.place_bits));

        const u32 left = remaining(threadIdx.x, len), held = items_for(left);
        const Bins<BLOCK_SORT_THREADS, BLOCK_SORT_MAX_ITEMS> bins{words, keys, sort.place_bits, (1u << held) - 1, items_for(len)};
        bins.clear();
        Key own[BLOCK_SORT_MAX_ITEMS];
        load(own, left);
        __syncthreads();

        u32 ranks[BLOCK_SORT_MAX_ITEMS];
        bins.rank([&](u32 i) { return own[i] >> sort.first_bit; }, sort.bits, ranks);
        bins.for_each([&](u32 i, u32 place) { keys[ranks[i]] = Key(key_at(place)), origins[ranks[i]] = place; });
        __syncthreads();
    }

    static DEVICE u32 items_for(u32 len) { return (len + BLOCK_SORT_THREADS - 1) / BLOCK_SORT_THREADS; }

    DEVICE bool starts_run(u32 place) const { return place < len && (place == 0 || keys[place] != keys[place - 1]); }

    // Keys out of range are not in order, so a run of them may be measured wrongly. That run has failed anyway.
    DEVICE u32 run_end(u32 place) const {
        const auto is_in_run = [&, key = keys[place]](u32 later) { return later < len && keys[later] == key; };
        if (!is_in_run(place + 1)) return place + 1;
        return is_in_run(place + 2) ? gallop(place + 3, len, is_in_run) : place + 2;
    }

    // Reduces the values of the entries [first, end), which `value_at` gives by origin. The whole warp calls it, each
    // lane with a range of its own, which may be empty.
    template <class ValueAt>
    DEVICE auto fold(u32 reduce, u32 first, u32 end, ValueAt value_at) const {
        return fold_each(reduce, first, end - first, [value_at, origins = origins](u32 i) { return value_at(origins[i]); });
    }
};
