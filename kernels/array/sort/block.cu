// Sorts, or coalesces, with one block.
#include "core/elements.cuh"
#include "core/staging.cuh"
#include "array/sort/block.cuh"
#include "array/sort/radix.cuh"

struct BlockSortArgs {
    Unsorted input;
    Keys out_keys;
    Move values;
    BlockSort sort;
    Nullable<u32> out_len;  // Coalescing alone has this and what follows.
    u32 dtype, reduce;
};

template <class Key>
DEVICE Sorted<Key> sort_keys(const Step& step, const BlockSortArgs& args) {
    const Unsorted& input = args.input;
    prefetch(args.values.from, input.len.get(), args.values.width);
    const auto load = [&](auto& own, u32 left) {
        input.load_checked<BLOCK_SORT_THREADS>(step, own, threadIdx.x, left);
    };
    return {args.sort, input.len.get(), load, [&](u32 place) { return input.keys[place]; }};
}

template <class Key>
DEVICE void sort(const Step& step, const BlockSortArgs& args) {
    const Sorted<Key> sorted = sort_keys<Key>(step, args);
    args.values.typed([&](auto from, auto to) {
#pragma unroll 4
        for (u32 place = threadIdx.x; place < sorted.len; place += BLOCK_SORT_THREADS) {
            to[place] = from[sorted.origins[place]];
            args.out_keys.store(place, sorted.keys[place]);
        }
    });
}

// A warp has consecutive places, 32 at a time.
template <class Key>
DEVICE void coalesce(const Step& step, const BlockSortArgs& args) {
    const Sorted<Key> sorted = sort_keys<Key>(step, args);
    const u32 items = sorted.items_for(sorted.len);
    const u32 first = warp_id() * items * WARP + lane_id();
    u32 heads = 0;
    for (u32 i = 0; i < items; ++i) heads |= u32(sorted.starts_run(first + i * WARP)) << i;
    const Scanned<u32> scanned = scan_warps(warp_sum(u32(__popc(heads))));
    if (threadIdx.x == 0) *args.out_len = scanned.total;

#pragma unroll 1
    for (u32 i = 0, next = scanned.before; i < items; ++i) {
        const bool is_head = heads >> i & 1;
        const u32 place = first + i * WARP, lanes = __ballot_sync(ALL_LANES, is_head);
        const u32 position = next + lanes_before(lanes), end = is_head ? sorted.run_end(place) : place;
        if (is_head) args.out_keys.store(position, sorted.keys[place]);
        with_number(args.dtype, [&](auto type) {
            using T = decltype(type);
            const auto value_at = [values = static_cast<const T*>(args.values.from)](u32 origin) {
                return values[origin];
            };
            const T value = sorted.fold(args.reduce, place, end, value_at);
            if (is_head) static_cast<T*>(args.values.to)[position] = value;
        });
        next += __popc(lanes);
    }
}

KERNEL(sort_block_u32, BlockSortArgs, BLOCK_SORT_THREADS, 1, sort<u32>)
KERNEL(sort_block_u64, BlockSortArgs, BLOCK_SORT_THREADS, 1, sort<u64>)
KERNEL(coalesce_block_u32, BlockSortArgs, BLOCK_SORT_THREADS, 1, coalesce<u32>)
KERNEL(coalesce_block_u64, BlockSortArgs, BLOCK_SORT_THREADS, 1, coalesce<u64>)
