// Finishes a sort whose top digits are in order. The keys that share those are a bucket, and most buckets are small
// enough to sort in shared memory, which takes one pass however many digits are left.
#include "core/elements.cuh"
#include "core/bulk.cuh"
#include "array/sort/bins.cuh"
#include "array/sort/large.cuh"

struct SortBucketsArgs {
    Keys keys, out_keys;  // They may be the same.
    Move values;
    Length len;
    LargeBuckets large;
    u32 first_bit, bucket_bit;  // The keys are in order from the second up, and are to be from the first.
    u32 stride;                 // From one block's window to the next.
};

DEVICE void prefetch_window(const SortBucketsArgs& args, u64 first, u32 len) {
    if (warp_id() > 2 || first + args.stride > len) return;
    const void* data = warp_id() == 0 ? args.values.from : warp_id() == 1 ? args.keys.data : args.keys.cols;
    const u32 width = warp_id() == 0 ? args.values.width : args.keys.width;
    if (data) prefetch_for_later(static_cast<const char*>(data) + first * width, args.stride * width);
}

// A block owns the buckets that start in the first `stride` entries of its window. The last is large if it runs past
// the window's end. Of other blocks' entries it uses only the bucket, which their sorting does not change.
template <class Key>
DEVICE void sort_buckets(const Step&, const SortBucketsArgs& args) {
    extern __shared__ uint4 shared[];
    __shared__ u32 skipped;  // Entries at the start of the window that an earlier block owns.
    const u32 len = args.len.get();
    if (u64(blockIdx.x) * args.stride >= len) return;
    const u32 first = blockIdx.x * args.stride, left = len - first;
    const auto bucket_at = [&](u32 i) { return u32(Key(args.keys[i]) >> args.bucket_bit); };

    const u32 least = first == 0 ? 0 : bucket_at(first - 1) + 1, last = bucket_at(first + min(args.stride, left) - 1);
    const bool ends_large = left > BUCKETS_WINDOW && bucket_at(first + BUCKETS_WINDOW) == last;
    if (least > last) return;
    Key keys[BUCKETS_ITEMS];
    args.keys.load<BUCKETS_THREADS>(keys, u64(first) + threadIdx.x, remaining(threadIdx.x, left));
    prefetch_window(args, first + u64(BUCKETS_LOOK_AHEAD) * args.stride, len);

    Key* sorted_keys = reinterpret_cast<Key*>(shared);
    u32* rest = reinterpret_cast<u32*>(sorted_keys + BUCKETS_WINDOW);
    Bins<BUCKETS_THREADS, BUCKETS_ITEMS> bins{rest, sorted_keys, BUCKETS_WINDOW_BITS, 0};
    bins.clear();
    if (threadIdx.x == 0) skipped = 0;
    __syncthreads();

    const Key base = Key(least) << args.bucket_bit;
    u32 earlier = 0;
#pragma unroll
    for (u32 i = 0; i < BUCKETS_ITEMS; ++i) {
        const u32 bucket = u32(keys[i] >> args.bucket_bit);
        const bool exists = threadIdx.x + i * BUCKETS_THREADS < left;
        earlier += exists && bucket < least;
        bins.present |= u32(exists && bucket >= least && bucket + ends_large <= last) << i;
        keys[i] -= base;
    }
    earlier = warp_sum(earlier);
    if (lane_id() == 0 && earlier) atomicAdd(&skipped, earlier);

    u32 ranks[BUCKETS_ITEMS];
    const u32 bits = 32 - __clz(last - least) + args.bucket_bit - args.first_bit;
    const u32 count = bins.rank([&](u32 i) { return keys[i] >> args.first_bit; }, bits, ranks);
    const u32 begin = first + skipped;
    // Reading the keys again costs less than the registers to keep them would.
    if (sizeof(Key) == args.keys.width && !args.keys.cols && !args.keys.sign) {
        bins.place(sorted_keys, args.keys.as<Key>() + first, ranks);
    } else {
        bins.for_each([&](u32 i, u32 place) { sorted_keys[ranks[i]] = Key(args.keys[first + place]); });
    }
    args.values.typed([&](auto from, auto to) {
        const auto sorted_values = reinterpret_cast<decltype(to)>(rest);
        bins.place(sorted_values, from + first, ranks);
        await_copies();
#pragma unroll 2
        for (u32 rank = threadIdx.x; rank < count; rank += BUCKETS_THREADS) {
            args.out_keys.store(begin + rank, sorted_keys[rank]);
            to[begin + rank] = sorted_values[rank];
        }
    });

    if (!ends_large || warp_id() > 0) return;
    const auto is_in_last = [&](u32 i) { return bucket_at(i) == last; };
    args.large.add(begin + count, group_partition_point<WARP>(first + BUCKETS_WINDOW, len, is_in_last));
}

KERNEL(sort_buckets_u32, SortBucketsArgs, BUCKETS_THREADS, BUCKETS_BLOCKS_PER_SM, sort_buckets<u32>)
KERNEL(sort_buckets_u64, SortBucketsArgs, BUCKETS_THREADS, BUCKETS_BLOCKS_PER_SM, sort_buckets<u64>)
