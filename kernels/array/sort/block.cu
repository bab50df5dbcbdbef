// Sorting, and coalescing, an input that fits in one block. At that size each launch costs more than the work.
#include "core/elements.cuh"
#include "core/staging.cuh"
#include "array/sort/bins.cuh"
#include "array/sort/radix.cuh"
#include "support/fold.cuh"

constexpr u32 BLOCK_SORT_THREADS = 1024;
constexpr u32 BLOCK_SORT_MAX_ITEMS_32 = 12;
constexpr u32 BLOCK_SORT_MAX_ITEMS_64 = 8;

struct BlockSortArgs {
    Unsorted input;
    Keys out_keys;
    Move values;
    u32 bits, place_bits;   // Of the keys from the first bit up, and as `Bins` has them.
    Nullable<u32> out_len;  // Coalescing alone has this and what follows.
    u32 dtype, reduce;
};

// The sorted keys in shared memory, and where each came from. A warp has `items` × 32 places, from `first` on.
template <class Key>
struct Sorted {
    static constexpr u32 MAX_ITEMS = sizeof(Key) == 4 ? BLOCK_SORT_MAX_ITEMS_32 : BLOCK_SORT_MAX_ITEMS_64;

    u32 len, items, first;
    Key* keys;
    u16* origins;

    DEVICE Sorted(const Step& step, const BlockSortArgs& args) {
        extern __shared__ uint4 shared[];
        const Unsorted& input = args.input;
        len = input.len.get(), items = (len + BLOCK_SORT_THREADS - 1) / BLOCK_SORT_THREADS;
        first = warp_id() * items * WARP + lane_id();
        origins = reinterpret_cast<u16*>(shared);
        keys = reinterpret_cast<Key*>(reinterpret_cast<u32*>(shared) + (1u << args.place_bits));

        const u32 left = remaining(threadIdx.x, len), held = (left + BLOCK_SORT_THREADS - 1) / BLOCK_SORT_THREADS;
        const Bins<BLOCK_SORT_THREADS, MAX_ITEMS> bins{reinterpret_cast<u32*>(shared), keys, args.place_bits, (1u << held) - 1};
        prefetch(static_cast<const char*>(args.values.from), len, args.values.width);
        bins.clear();
        Key own[MAX_ITEMS];
        input.load_checked<BLOCK_SORT_THREADS>(step, own, threadIdx.x, left);
        __syncthreads();

        u32 ranks[MAX_ITEMS];
        bins.rank([&](u32 i) { return own[i] >> input.first_bit; }, args.bits, ranks);
        bins.for_each([&](u32 i, u32 place) { keys[ranks[i]] = Key(input.keys[place]), origins[ranks[i]] = place; });
        __syncthreads();
    }

    template <class Work>
    DEVICE void for_each_item(Work work) const {
#pragma unroll
        for (u32 i = 0; i < MAX_ITEMS; ++i) {
            if (i >= items) break;
            work(i, first + i * WARP);
        }
    }
};

template <class Key>
DEVICE void sort(const Step& step, const BlockSortArgs& args) {
    const Sorted<Key> sorted(step, args);
    args.values.typed([&](auto from, auto to) {
#pragma unroll 4
        for (u32 place = threadIdx.x; place < sorted.len; place += BLOCK_SORT_THREADS) {
            to[place] = from[sorted.origins[place]];
            args.out_keys.store(place, sorted.keys[place]);
        }
    });
}

// Each lane writes the reduction of `count` values to `position`. The whole warp calls it; a lane with none passes 0.
template <class T>
DEVICE void fold_runs(const BlockSortArgs& args, const u16* origins, u32 first, u32 count, u32 position) {
    const auto load = [values = static_cast<const T*>(args.values.from), origins](u32 place) {
        return typename Arithmetic<T>::Wide(values[origins[place]]);
    };
    T* out = static_cast<T*>(args.values.to) + position;
    if (count > 0 && count <= FOLD_WIDTH) *out = T(fold_in_thread(args.reduce, first, count, load));
    for (u32 lanes = __ballot_sync(ALL_LANES, count > FOLD_WIDTH); lanes; lanes &= lanes - 1) {
        const u32 lane = __ffs(lanes) - 1;
        const T value = T(fold_in_warp(args.reduce, from_lane(first, lane), from_lane(count, lane), load));
        if (lane_id() == lane) *out = value;
    }
}

template <class Key>
DEVICE void coalesce(const Step& step, const BlockSortArgs& args) {
    const Sorted<Key> sorted(step, args);
    u32 heads = 0;
    sorted.for_each_item([&](u32 i, u32 place) {
        heads |= u32(place < sorted.len && (place == 0 || sorted.keys[place] != sorted.keys[place - 1])) << i;
    });
    const Scanned<u32> scanned = scan_warps(warp_sum(u32(__popc(heads))));
    if (threadIdx.x == 0) *args.out_len = scanned.total;

#pragma unroll 1
    for (u32 i = 0, next = scanned.before; i < sorted.items; ++i) {
        const u32 place = sorted.first + i * WARP, lanes = __ballot_sync(ALL_LANES, heads >> i & 1);
        const u32 position = next + lanes_before(lanes);
        u32 end = place;
        if (heads >> i & 1) {
            const Key key = sorted.keys[place];
            // Keys out of range are not in order, so a run of them may be measured wrongly. That run has failed anyway.
            end = gallop(place + 1, sorted.len, [&](u32 later) { return sorted.keys[later] == key; });
            args.out_keys.store(position, key);
        }
        with_number(args.dtype, [&](auto type) {
            fold_runs<decltype(type)>(args, sorted.origins, place, end - place, position);
        });
        next += __popc(lanes);
    }
}

KERNEL(sort_block_u32, BlockSortArgs, BLOCK_SORT_THREADS, 1, sort<u32>)
KERNEL(sort_block_u64, BlockSortArgs, BLOCK_SORT_THREADS, 1, sort<u64>)
KERNEL(coalesce_block_u32, BlockSortArgs, BLOCK_SORT_THREADS, 1, coalesce<u32>)
KERNEL(coalesce_block_u64, BlockSortArgs, BLOCK_SORT_THREADS, 1, coalesce<u64>)
