// Merges two lists of triplets that have been sorted together into buckets. One pass sorts each small bucket in shared
// memory, sums each list's repeats, combines the two, and writes the result.
#include "core/bulk.cuh"
#include "array/runs.cuh"
#include "array/sort/bins.cuh"
#include "array/sort/joint.cuh"

struct JointMergeArgs {
    Bucketed entries;
    // Its keys and values are where the large buckets are, which are sorted already. Its tags only have to exist.
    RunsArgs runs;
    u32 dtype;
};

// Where the entries of two neighbouring blocks meet. Any between `end` and `begin` are one run, within a large bucket.
struct Border {
    u32 end, begin;
    Straddler bucket;

    template <class Key>
    static DEVICE Border at(const JointMergeArgs& args, u32 index) {
        const Straddler bucket = args.entries.straddlers[index];
        if (!bucket.is_large) return {bucket.end, bucket.end, {~0u, 0}};
        const u32 boundary = index * args.entries.stride;
        const auto key_at = [&](u32 i) { return args.runs.keys.as<Key>()[i] & ~SECOND_TAG<Key>; };
        const Key key = key_at(boundary);
        const u32 before = gallop(0, boundary - bucket.begin, [&](u32 back) { return key_at(boundary - 1 - back) == key; });
        return {boundary - before, before ? gallop(boundary + 1, bucket.end, [&](u32 i) { return key_at(i) == key; }) : boundary, bucket};
    }
};

DEVICE bool is_kept(const RunsArgs& args, Run run) {
    return args.keep & (run.a_len() ? (run.b_len() ? KEEP_BOTH : KEEP_ONLY_A) : KEEP_ONLY_B);
}

// A block's entries in shared memory, in order.
template <class Key, class Bits>
struct Window {
    Key* keys;
    Bits* values;
    u32 len;

    DEVICE Key key_at(u32 rank) const { return keys[rank] & ~SECOND_TAG<Key>; }
    DEVICE bool starts_run(u32 rank) const { return rank < len && (rank == 0 || key_at(rank) != key_at(rank - 1)); }

    DEVICE Run run_from(u32 rank) const {
        const auto is_in_run = [&, key = key_at(rank)](u32 later) { return later < len && key_at(later) == key; };
        const auto is_first = [&](u32 own) { return keys[own] < SECOND_TAG<Key>; };
        if (!is_in_run(rank + 1)) return {rank, rank + is_first(rank), rank + 1};
        if (!is_in_run(rank + 2)) return {rank, rank + is_first(rank) + is_first(rank + 1), rank + 2};
        const u32 end = gallop(rank + 3, len, is_in_run);
        return {rank, partition_point(rank, end, is_first), end};
    }

    // The whole warp calls it, each lane with a range of its own, which may be empty.
    template <class T>
    DEVICE T sum(u32 first, u32 count) const {
        const T* own = reinterpret_cast<const T*>(values);
        return fold_each(REDUCE_SUM, first, count, [own](u32 i) { return own[i]; });
    }
};

// Sorts the entries between two borders into shared memory.
template <class Key, class Bits>
DEVICE Window<Key, Bits> sort_window(const JointMergeArgs& args, Border from, Border to) {
    extern __shared__ uint4 shared[];
    const Bucketed& entries = args.entries;
    const Window<Key, Bits> window{reinterpret_cast<Key*>(shared), reinterpret_cast<Bits*>(reinterpret_cast<Key*>(shared) + BUCKETS_WINDOW),
                                   remaining(from.begin, to.end)};
    const auto is_large = [&](u32 place) { return from.begin + place < from.bucket.end || from.begin + place >= to.bucket.begin; };
    const auto key_at = [&](u32 place) { return static_cast<const Key*>(is_large(place) ? args.runs.keys.data : entries.keys) + from.begin + place; };
    const auto value_at = [&](u32 place) { return static_cast<const Bits*>(is_large(place) ? args.runs.values : entries.values) + from.begin + place; };
    const u32 held = (remaining(threadIdx.x, window.len) + BUCKETS_THREADS - 1) / BUCKETS_THREADS;
    const Bins<BUCKETS_THREADS, BUCKETS_ITEMS> bins{reinterpret_cast<u32*>(window.values), window.keys, BUCKETS_WINDOW_BITS, (1u << held) - 1};

    u32 ranks[BUCKETS_ITEMS];
    if (window.len == 0 || from.bucket.end >= to.bucket.begin) {
        bins.for_each([&](u32 i, u32 place) { ranks[i] = place; });
    } else {
        Key keys[BUCKETS_ITEMS];
#pragma unroll
        for (u32 i = 0; i < BUCKETS_ITEMS; ++i) keys[i] = *key_at(min(threadIdx.x + i * BUCKETS_THREADS, window.len - 1));
        const Key least = (*key_at(0) & ~SECOND_TAG<Key>) >> entries.bucket_bit;
        const Key last = (*key_at(window.len - 1) & ~SECOND_TAG<Key>) >> entries.bucket_bit;
        bins.clear();
        __syncthreads();
        for (Key& key : keys) key = (key & ~SECOND_TAG<Key>) - (least << entries.bucket_bit);
        bins.rank([&](u32 i) { return keys[i]; }, 32 - __clz(u32(last - least)) + entries.bucket_bit, ranks);
    }
    // Reading the keys again costs less than the registers to keep them would.
    bins.for_each([&](u32 i, u32 place) { copy_async(window.keys + ranks[i], key_at(place)), copy_async(window.values + ranks[i], value_at(place)); });
    await_copies();
    return window;
}

// The run that crosses the far border, if it is kept and starts in this block's share. Otherwise an empty one.
template <class Key>
DEVICE Run crossing_run(const RunsArgs& args, Border from, Border to) {
    if (to.end == to.begin || to.end < from.begin) return {};
    const Run run{to.end, partition_point(to.end, to.begin, [&](u32 i) { return args.keys.as<Key>()[i] < SECOND_TAG<Key>; }), to.begin};
    return is_kept(args, run) ? run : Run{};
}

template <class Key, class Bits>
DEVICE void merge(const Step& step, const JointMergeArgs& args) {
    const RunsArgs& out = args.runs;
    const Bucketed& entries = args.entries;
    with_tile(step, out.tiles, entries.strides(), [&](Tile tile) {
        __shared__ Border borders[2];
        if (threadIdx.x < 2) borders[threadIdx.x] = Border::at<Key>(args, tile.index + threadIdx.x);
        if (const u64 ahead = u64(tile.index + BUCKETS_LOOK_AHEAD) * entries.stride; ahead + entries.stride <= entries.len.get()) {
            if (warp_id() == 1) prefetch_for_later(static_cast<const Key*>(entries.keys) + ahead, entries.stride * sizeof(Key));
            if (warp_id() == 2) prefetch_for_later(static_cast<const Bits*>(entries.values) + ahead, entries.stride * sizeof(Bits));
        }
        __syncthreads();
        const Window<Key, Bits> window = sort_window<Key, Bits>(args, borders[0], borders[1]);

        // Each warp takes a range of the ranks. The last also has the crossing run.
        const u32 items = (window.len + BUCKETS_THREADS - 1) / BUCKETS_THREADS, first = warp_id() * items * WARP + lane_id();
        Run crossing = threadIdx.x + 1 == BUCKETS_THREADS ? crossing_run<Key>(out, borders[0], borders[1]) : Run{};
        u32 kept = 0;
        for (u32 i = 0; i < items; ++i) {
            const u32 rank = first + i * WARP;
            kept |= u32(window.starts_run(rank) && (out.keep != KEEP_BOTH || is_kept(out, window.run_from(rank)))) << i;
        }
        const Scanned<u32> scanned = scan_warps(warp_sum(u32(__popc(kept) + (crossing.end > 0))));
        tile.announce(scanned.total);
        const u32 position = tile.look_back(scanned.total);
        if (threadIdx.x == 0 && tile.index + 1 == tile.count) *out.out_len = position + scanned.total;

        with_number(args.dtype, [&](auto type) {
            using T = decltype(type);
            if constexpr (sizeof(T) == sizeof(Bits)) {
                u32 next = position + scanned.before;
#pragma unroll 1
                for (u32 i = 0; i < items; ++i) {
                    const u32 lanes = __ballot_sync(ALL_LANES, kept >> i & 1), own = next + lanes_before(lanes);
                    const Run run = kept >> i & 1 ? window.run_from(first + i * WARP) : Run{};
                    const T a = window.template sum<T>(run.begin, run.a_len()), b = window.template sum<T>(run.split, run.b_len());
                    if (run.end) {
                        out.out_keys.store(own, window.key_at(run.begin));
                        static_cast<T*>(out.out_values)[own] = combine(step, out.op, run.a_len(), a, run.b_len(), b, 0);
                    }
                    next += __popc(lanes);
                }
                if (!__any_sync(ALL_LANES, crossing.end)) return;
                crossing.position = next;
                if (crossing.end) out.out_keys.store(next, out.keys.as<Key>()[crossing.begin] & ~SECOND_TAG<Key>);
                Folder<T>{step, out}.reduce(crossing);
            }
        });
    });
}

#define JOINT_MERGE(Key)                                                                             \
    KERNEL(merge_joint4_##Key, JointMergeArgs, BUCKETS_THREADS, BUCKETS_BLOCKS_PER_SM, merge<Key, u32>) \
    KERNEL(merge_joint8_##Key, JointMergeArgs, BUCKETS_THREADS, BUCKETS_BLOCKS_PER_SM, merge<Key, u64>)
JOINT_MERGE(u32)
JOINT_MERGE(u64)
