// Sorting two lists as one: the histogram and the first pass, which read both, and finding the large buckets.
#include "core/indices.cuh"
#include "array/sort/joint.cuh"
#include "array/sort/pass.cuh"

struct JointHistogramArgs {
    Unsorted first, second;
    u32* counts;
    u32* len;  // Of both.
};

template <class Key>
DEVICE void histogram(const Step& step, const JointHistogramArgs& args) {
    if (blockIdx.x == 0 && threadIdx.x == 0) *args.len = args.first.len.get() + args.second.len.get();
    count_all_digits<Key>(step, args.first, args.counts);
    __syncthreads();
    count_all_digits<Key>(step, args.second, args.counts);
}

struct JointPassArgs {
    SortMove lists[2];
    Tiles tiles;
    const u32* counts;
};

template <class Key, class Staged>
DEVICE void first_pass(const Step& step, const JointPassArgs& args) {
    const u32 tile_size = args.lists[0].input.items * SORT_THREADS;
    const u32 first_len = args.lists[0].input.len.get(), second_len = args.lists[1].input.len.get();
    const u32 first_tiles = tile_count(first_len, tile_size);
    with_tile(step, args.tiles, first_tiles + tile_count(second_len, tile_size), [&](Tile tile) {
        const bool is_second = tile.index >= first_tiles;
        const u32 tile_first = (tile.index - (is_second ? first_tiles : 0)) * tile_size;
        move_tile<Key, Staged>(args.lists[is_second], 0, 0, tile_first, is_second ? second_len : first_len, tile, args.counts,
                               is_second ? SECOND_TAG<Key> : 0);
    });
}

struct FindStraddlersArgs {
    Bucketed entries;
    LargeBuckets large;
};

// A bucket belongs to the stride that it starts in, and is large if it runs past the end of that one's window.
template <class Key>
DEVICE void find(const Step&, const FindStraddlersArgs& args) {
    const Bucketed& entries = args.entries;
    const u32 len = entries.len.get(), stride = entries.stride;
    const auto bucket_at = [&](u32 i) { return (static_cast<const Key*>(entries.keys)[i] & ~SECOND_TAG<Key>) >> entries.bucket_bit; };
    for_each_index(u64(entries.strides() + 1) * WARP, [&](u64 thread) {
        const u32 index = thread / WARP, boundary = min(u64(index) * stride, u64(len));
        Straddler straddler{boundary, boundary, false};
        if (0 < boundary && boundary < len && bucket_at(boundary - 1) == bucket_at(boundary)) {
            const Key own = bucket_at(boundary);
            straddler.begin = warp_partition_point_near(0, boundary, boundary, [&](u32 i) { return bucket_at(i) < own; });
            straddler.end = warp_partition_point_near(boundary, len, boundary, [&](u32 i) { return bucket_at(i) == own; });
            straddler.is_large = straddler.end - straddler.begin / stride * stride > BUCKETS_WINDOW;
            if (straddler.is_large && straddler.begin / stride + 1 == index) args.large.add(straddler.begin, straddler.end);
        }
        if (lane_id() == 0) entries.straddlers[index] = straddler;
    });
}

#define JOINT(Key)                                                                                                 \
    KERNEL(joint_histogram_##Key, JointHistogramArgs, HISTOGRAM_THREADS, HISTOGRAM_BLOCKS_PER_SM, histogram<Key>) \
    KERNEL(joint_pass4_##Key, JointPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, first_pass<Key, u32>)              \
    KERNEL(joint_pass8_##Key, JointPassArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, first_pass<Key, u64>)              \
    KERNEL(find_straddlers_##Key, FindStraddlersArgs, INDEX_THREADS, 2 * INDEX_BLOCKS_PER_SM, find<Key>)
JOINT(u32)
JOINT(u64)
