// Reduces each segment of a list of members to one, in the order of support/fold.cuh. A member is a value or a row.
//
// A first kernel folds the segments of at most FOLD_WIDTH members and lists the others. A second folds those a group
// of FOLD_WIDTH at a time, so a long segment spreads over the whole grid. Columns of rows never meet, so each pack of
// them has a thread of its own.
#include "core/pack.cuh"
#include "support/fold.cuh"

constexpr u32 SEGMENT_THREADS = 256;
constexpr u32 SEGMENT_MAX_ITEMS = 4;
constexpr u32 SEGMENT_STAGED_BYTES = 24576;
constexpr u32 LONG_SEGMENT_BYTES = 16;

struct Segment {
    u32 index, begin, end;

    DEVICE u32 len() const { return end - begin; }
};

struct LongSegment {
    Segment segment;
    u32 first_group;  // Among the groups of all long segments.
};
static_assert(sizeof(LongSegment) == LONG_SEGMENT_BYTES);

struct SegmentsArgs {
    Length count, len;  // Segments, and members.
    const u32* ends;    // Proved or checked never to fall, and to finish at `len`.
    Nullable<const void> values;
    Nullable<const u32> order;         // Each member's place among `values`, not yet checked. Null if it is its own.
    Nullable<const void* const> rows;  // Each member's address, or null if members are values.
    void* out;
    LongSegment* long_segments;
    u64* long_counts;  // Segments in the high half, and their groups in the low.
    void* partials;    // Two rows for each FOLD_WIDTH members.
    u64* arrivals;     // A row of packs for each FOLD_WIDTH members. Each has a byte for each level of the tree.
    u32 packs;         // In a member.
    u32 tile;          // Segments a block, where members are values.
    u32 reduce;
    Flag scaled;  // Whether each reduced row is multiplied by `factor`.
    Scalar factor;
};

DEVICE u32 groups_in(u32 len) { return (len - 1) / FOLD_WIDTH + 1; }

// One thread's way to the members. A place out of range is reported afterwards, which keeps branches away from loads.
template <class Member>
struct Members {
    const SegmentsArgs& args;
    const u32 len = args.len.get();
    u32 first_stray = ~0u;

    DEVICE const Member* value(u32 i) {
        const u32 place = args.order ? args.order[i] : i;
        first_stray = place < len ? first_stray : min(first_stray, i);
        return static_cast<const Member*>(args.values) + min(place, len - 1);
    }

    DEVICE const Member* row(u32 i) const { return static_cast<const Member*>(args.rows[i]); }

    DEVICE void report(const Step& step) const {
        if (first_stray != ~0u) step.fail(first_stray, FAULT_OUT_OF_RANGE);
    }
};

// Folds the 1 to FOLD_WIDTH packs at `address(0)` and so on, loading a few at a time.
template <class Wide, u32 N, class T, class Address>
DEVICE Pack<Wide, N> fold_packs(u32 reduce, u32 count, Address address) {
    constexpr u32 BATCH = sizeof(Pack<T, N>) > PACK_BYTES ? 2 : 4;
    Pack<Wide, N> folded{};
#pragma unroll 1
    for (u32 first = 0; first < count; first += BATCH) {
        const Pack<T, N>* addresses[BATCH];
#pragma unroll
        for (u32 i = 0; i < BATCH; ++i) addresses[i] = address(min(first + i, count - 1));
        Pack<T, N> loaded[BATCH];
#pragma unroll
        for (u32 i = 0; i < BATCH; ++i) loaded[i] = *addresses[i];

        const auto fold_batch = [&](u32 reduce) {
#pragma unroll
            for (u32 i = 0; i < BATCH; ++i) {
                if (first + i >= count) break;
                folded = loaded[i].map([&](T element, u32 j) {
                    return first + i == 0 ? Wide(element) : reduce_pair(reduce, folded.elements[j], Wide(element));
                });
            }
        };
        // Sums are the common case, and are spared the choice at each element.
        if (reduce == REDUCE_SUM) fold_batch(REDUCE_SUM);
        else fold_batch(reduce);
    }
    return folded;
}

// Rounds one pack of a segment's result, and then scales it as a separate op would.
template <class T, class Wide, u32 N>
DEVICE void store_pack(const SegmentsArgs& args, Segment segment, u32 pack, Pack<Wide, N> folded) {
    Pack<T, N> rounded = folded.template as<T>();
    if (args.scaled) {
        const T factor = args.factor.get<T>();
        rounded = rounded.map([&](T value, u32) { return Arithmetic<T>::times(factor, value); });
    }
    static_cast<Pack<T, N>*>(args.out)[segment.index * args.packs + pack] = rounded;
}

// Leaves one pack of a long segment to the second kernel.
DEVICE void defer(const SegmentsArgs& args, Segment segment, u32 pack) {
    const u32 groups = groups_in(segment.len());
    u64* arrivals = args.arrivals + u64(segment.begin / FOLD_WIDTH) * args.packs + pack;
    for (u32 i = 0; i < groups_in(groups); ++i) arrivals[u64(i) * args.packs] = 0;
    if (pack > 0) return;
    const u64 counts = atomicAdd(args.long_counts, 1ull << 32 | groups);
    args.long_segments[counts >> 32] = {segment, u32(counts)};
}

// Runs `work(unit, pack)` for each pack of `units` rows, across the grid.
template <class Work>
DEVICE void for_each_pack(u32 units, u32 packs, Work work) {
    const u32 first = blockIdx.x * SEGMENT_THREADS + threadIdx.x, threads = gridDim.x * SEGMENT_THREADS;
#pragma unroll 1
    for (u64 i = first; i < u64(units) * packs; i += threads) work(u32(i) / packs, u32(i) % packs);
}

// A block gathers its segments' values side by side, which lets all those loads be in flight together.
template <class T>
DEVICE void reduce_values(const Step& step, const SegmentsArgs& args) {
    using Wide = typename Arithmetic<T>::Wide;
    constexpr u32 STAGED = SEGMENT_STAGED_BYTES / sizeof(T), BATCH = 6;
    __shared__ u32 edges[SEGMENT_THREADS * SEGMENT_MAX_ITEMS + 1];
    __shared__ T staged[STAGED];
    const u32 first = blockIdx.x * args.tile, count = min(args.tile, remaining(first, args.count.get()));
    if (count == 0) return;

    u32 ends[SEGMENT_MAX_ITEMS];
    const u32 begin = first ? args.ends[first - 1] : 0;
#pragma unroll
    for (u32 i = 0; i < SEGMENT_MAX_ITEMS; ++i) {
        ends[i] = args.ends[first + min(threadIdx.x + i * SEGMENT_THREADS, count - 1)];
    }
    const u32 staged_len = min(args.ends[first + count - 1] - begin, STAGED);

    Members<T> members{args};
#pragma unroll 1
    for (u32 slot = threadIdx.x; slot < staged_len; slot += BATCH * SEGMENT_THREADS) {
        const T* addresses[BATCH];
#pragma unroll
        for (u32 i = 0; i < BATCH; ++i) {
            addresses[i] = members.value(begin + min(slot + i * SEGMENT_THREADS, staged_len - 1));
        }
        T loaded[BATCH];
#pragma unroll
        for (u32 i = 0; i < BATCH; ++i) loaded[i] = *addresses[i];
#pragma unroll
        for (u32 i = 0; i < BATCH; ++i) {
            if (slot + i * SEGMENT_THREADS < staged_len) staged[slot + i * SEGMENT_THREADS] = loaded[i];
        }
    }
    if (threadIdx.x == 0) edges[0] = begin;
#pragma unroll
    for (u32 i = 0; i < SEGMENT_MAX_ITEMS; ++i) edges[1 + threadIdx.x + i * SEGMENT_THREADS] = ends[i];
    __syncthreads();

#pragma unroll 1
    for (u32 slot = threadIdx.x; slot < count; slot += SEGMENT_THREADS) {
        const Segment segment{first + slot, edges[slot], edges[slot + 1]};
        const auto fold = [&](u32 reduce, auto load) {
            return T(fold_in_thread(reduce, segment.begin, segment.len(), load));
        };
        const auto near = [&](u32 i) { return Wide(staged[i - begin]); };
        const auto anywhere = [&](u32 i) { return i - begin < STAGED ? near(i) : Wide(*members.value(i)); };
        T& out = static_cast<T*>(args.out)[segment.index];
        if (segment.len() == 0) out = T{};
        else if (segment.len() > FOLD_WIDTH) defer(args, segment, 0);
        else if (args.reduce == REDUCE_SUM && segment.end - begin <= STAGED) out = fold(REDUCE_SUM, near);
        else out = fold(args.reduce, anywhere);
    }
    members.report(step);
}

template <class T, u32 N>
DEVICE void reduce_rows(const Step&, const SegmentsArgs& args) {
    const Members<Pack<T, N>> members{args};
    for_each_pack(args.count.get(), args.packs, [&](u32 index, u32 pack) {
        const Segment segment{index, index ? args.ends[index - 1] : 0, args.ends[index]};
        if (segment.len() > FOLD_WIDTH) return defer(args, segment, pack);
        const auto address = [&](u32 i) { return members.row(segment.begin + i) + pack; };
        const auto folded = fold_packs<typename Arithmetic<T>::Wide, N, T>(args.reduce, segment.len(), address);
        store_pack<T>(args, segment, pack, folded);
    });
}

// A thread folds one group, and then climbs the tree for as long as it is the last of its siblings to arrive. Each
// partial result takes the place of its first child's.
template <class T, u32 N>
DEVICE void reduce_long(const Step& step, const SegmentsArgs& args) {
    using Wide = typename Arithmetic<T>::Wide;
    Members<Pack<T, N>> members{args};
    const u64 counts = *args.long_counts;
    for_each_pack(u32(counts), args.packs, [&](u32 group, u32 pack) {
        const auto starts_by_here = [&](u32 i) { return args.long_segments[i].first_group <= group; };
        const LongSegment owner = args.long_segments[partition_point(0, u32(counts >> 32), starts_by_here) - 1];
        const Segment segment = owner.segment;
        u32 node = group - owner.first_group, nodes = groups_in(segment.len());
        const u32 first = segment.begin + node * FOLD_WIDTH;
        Pack<Wide, N> folded = fold_packs<Wide, N, T>(args.reduce, min(FOLD_WIDTH, segment.end - first), [&](u32 i) {
            return N > 1 || args.rows ? members.row(first + i) + pack : members.value(first + i);
        });

        // A long segment has at most twice as many groups as it has whole ones, so these never reach the next one's.
        const u64 first_slot = u64(segment.begin / FOLD_WIDTH) * args.packs;
        Pack<Wide, N>* partials = static_cast<Pack<Wide, N>*>(args.partials) + 2 * first_slot + pack;
        u64 stride = args.packs;
#pragma unroll 1
        for (u32 shift = 0; nodes > 1; shift += 8, stride *= FOLD_WIDTH, node /= FOLD_WIDTH, nodes = groups_in(nodes)) {
            const u32 eldest = node - node % FOLD_WIDTH, siblings = min(FOLD_WIDTH, nodes - eldest);
            partials[node * stride] = folded;
            __threadfence();
            const u64 arrived = atomicAdd(args.arrivals + first_slot + node / FOLD_WIDTH * stride + pack, 1ull << shift);
            if (u8(arrived >> shift) + 1u < siblings) return;
            __threadfence();
            const auto sibling = [&](u32 i) { return partials + (eldest + i) * stride; };
            folded = fold_packs<Wide, N, Wide>(args.reduce, siblings, sibling);
        }
        store_pack<T>(args, segment, pack, folded);
    });
    members.report(step);
}

#define SEGMENT_KERNELS(T)                                                                 \
    KERNEL(segment_values_##T, SegmentsArgs, SEGMENT_THREADS, 6, reduce_values<T>)         \
    KERNEL(segment_rows_##T, SegmentsArgs, SEGMENT_THREADS, 4, reduce_rows<T, 1>)          \
    KERNEL(long_segments_##T, SegmentsArgs, SEGMENT_THREADS, 3, reduce_long<T, 1>)
FOR_EACH_NUMBER(SEGMENT_KERNELS)

// For rows that are a whole number of packs, in the types that gradients have.
#define PACKED_SEGMENT_KERNELS(T)                                                                             \
    KERNEL(segment_packs_##T, SegmentsArgs, SEGMENT_THREADS, 5, reduce_rows<T, PACK_BYTES / sizeof(T)>)      \
    KERNEL(long_segment_packs_##T, SegmentsArgs, SEGMENT_THREADS, 3, reduce_long<T, PACK_BYTES / sizeof(T)>)
PACKED_SEGMENT_KERNELS(f16) PACKED_SEGMENT_KERNELS(bf16) PACKED_SEGMENT_KERNELS(f32)
