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

// A block's entries in shared memory, in order. The values follow the keys, so those can be read a little past their end.
template <class Key, class Bits>
struct Window {
    Key* keys;
    Bits* values;
    u32 len;

    DEVICE bool starts_run(u32 rank) const { return (rank < len) & ((rank == 0) | ((keys[rank] ^ keys[rank - (rank > 0)]) << 1 != 0)); }

    DEVICE Run run_from(u32 rank) const {
        const Key own = keys[rank], next = keys[rank + 1], after = keys[rank + 2];
        const bool is_alone = (rank + 1 >= len) | ((own ^ next) << 1 != 0);
        const bool is_pair = (rank + 1 < len) & (own + SECOND_TAG<Key> == next) & ((rank + 2 >= len) | (next != after));
        if (is_alone | is_pair) return {rank, rank + (own < SECOND_TAG<Key>), rank + 1 + is_pair};
        const u32 end = gallop(rank + 2, len, [&](u32 later) { return (keys[later] ^ own) << 1 == 0; });
        return {rank, partition_point(rank, end, [&](u32 other) { return keys[other] < SECOND_TAG<Key>; }), end};
    }

    // Leaves a run's result in its first value. The whole warp calls it, each lane with a run of its own or an empty one.
    template <class T>
    DEVICE void combine_run(const Step& step, u32 op, Run run) const {
        T* own = reinterpret_cast<T*>(values);
        T a = run.a_len() ? own[run.begin] : T{}, b = run.b_len() ? own[run.split] : T{};
        if (__any_sync(ALL_LANES, (run.a_len() | run.b_len()) > 1)) {
            const auto value_at = [own](u32 rank) { return own[rank]; };
            a = fold_each(REDUCE_SUM, run.begin, run.a_len(), value_at), b = fold_each(REDUCE_SUM, run.split, run.b_len(), value_at);
            __syncwarp();
        }
        if (run.end) own[run.begin] = combine(step, op, run.a_len(), a, run.b_len(), b, 0);
    }
};

// Sorts the entries between two borders into shared memory.
template <class Key, class Bits>
DEVICE Window<Key, Bits> sort_window(const JointMergeArgs& args, Border from, Border to) {
    extern __shared__ uint4 shared[];
    const Bucketed& entries = args.entries;
    const Window<Key, Bits> window{reinterpret_cast<Key*>(shared), reinterpret_cast<Bits*>(reinterpret_cast<Key*>(shared) + BUCKETS_WINDOW),
                                   remaining(from.begin, to.end)};
    // Large buckets lie at the window's ends, and in a buffer of their own.
    const u32 small_begin = remaining(from.begin, from.bucket.end), smalls = remaining(small_begin, remaining(from.begin, to.bucket.begin));
    const auto locate = [&](auto* small, const void* large) {
        return [=, small = small + from.begin, large = decltype(small)(large) + from.begin](u32 place) {
            return (place - small_begin < smalls ? small : large) + place;
        };
    };
    const auto key_at = locate(static_cast<const Key*>(entries.keys), args.runs.keys.data);
    const auto value_at = locate(static_cast<const Bits*>(entries.values), args.runs.values);
    const u32 held = (remaining(threadIdx.x, window.len) + BUCKETS_THREADS - 1) / BUCKETS_THREADS;
    const Bins<BUCKETS_THREADS, BUCKETS_ITEMS> bins{reinterpret_cast<u32*>(window.values), window.keys, BUCKETS_WINDOW_BITS, (1u << held) - 1};

    u32 ranks[BUCKETS_ITEMS];
    if (window.len == 0 || smalls == 0) {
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

// As `with_number`, for the types of one width.
template <class Bits, class Use>
DEVICE void with_type(u32 dtype, Use use) {
    with_number(dtype, [&](auto type) {
        if constexpr (sizeof(type) == sizeof(Bits)) use(type);
    });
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
#pragma unroll
        for (u32 i = 0; i < BUCKETS_ITEMS; ++i) {
            if (i >= items) break;
            kept |= u32(window.starts_run(first + i * WARP)) << i;
        }
        for (u32 left = out.keep == KEEP_BOTH ? kept : 0; left; left &= left - 1) {
            if (!is_kept(out, window.run_from(first + (__ffs(left) - 1) * WARP))) kept ^= left & -left;
        }
        const Scanned<u32> scanned = scan_warps(warp_sum(u32(__popc(kept) + (crossing.end > 0))));
        tile.announce(scanned.total);

        // The arithmetic comes before the look-back, which by then has less to wait for.
        with_type<Bits>(args.dtype, [&](auto type) {
#pragma unroll 1
            for (u32 i = 0; i < items; ++i) {
                window.template combine_run<decltype(type)>(step, out.op, kept >> i & 1 ? window.run_from(first + i * WARP) : Run{});
            }
        });
        const u32 position = tile.look_back(scanned.total);
        if (threadIdx.x == 0 && tile.index + 1 == tile.count) *out.out_len = position + scanned.total;

        u32 next = position + scanned.before;
        const auto store_key = [&](u32 at, Key key) {
            out.out_keys.as<u32>()[at] = u64(key & ~SECOND_TAG<Key>) >> out.out_keys.col_bits;
            out.out_keys.cols[at] = u32(key & ~SECOND_TAG<Key>) & u32((1ull << out.out_keys.col_bits) - 1);
        };
#pragma unroll
        for (u32 i = 0; i < BUCKETS_ITEMS; ++i) {
            if (i >= items) break;
            const u32 lanes = __ballot_sync(ALL_LANES, kept >> i & 1), own = next + lanes_before(lanes), rank = first + i * WARP;
            if (kept >> i & 1) store_key(own, window.keys[rank]), static_cast<Bits*>(out.out_values)[own] = window.values[rank];
            next += __popc(lanes);
        }
        if (!__any_sync(ALL_LANES, crossing.end)) return;
        crossing.position = next;
        if (crossing.end) store_key(next, out.keys.as<Key>()[crossing.begin]);
        with_type<Bits>(args.dtype, [&](auto type) { Folder<decltype(type)>{step, out}.reduce(crossing); });
    });
}

#define JOINT_MERGE(Key)                                                                             \
    KERNEL(merge_joint4_##Key, JointMergeArgs, BUCKETS_THREADS, BUCKETS_BLOCKS_PER_SM, merge<Key, u32>) \
    KERNEL(merge_joint8_##Key, JointMergeArgs, BUCKETS_THREADS, BUCKETS_BLOCKS_PER_SM, merge<Key, u64>)
JOINT_MERGE(u32)
JOINT_MERGE(u64)
