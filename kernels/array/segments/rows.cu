// Reduces each segment of a list of rows to one, in the order of support/fold.cuh.
//
// A first kernel folds the segments of at most FOLD_WIDTH members and lists the others. A second folds those a group
// of FOLD_WIDTH at a time, so a long segment spreads over the whole grid. Columns of rows never meet, so each pack of
// them has a thread of its own.
#include "core/pack.cuh"
#include "support/backlog.cuh"
#include "support/fold.cuh"

constexpr u32 SEGMENT_THREADS = 256;
constexpr u32 LONG_SEGMENT_BYTES = 16;

struct Segment {
    u32 index, begin, end;

    DEVICE u32 len() const { return end - begin; }
};

struct LongSegment {
    Segment segment;
    u32 first_part;  // Its parts are groups.
};
static_assert(sizeof(LongSegment) == LONG_SEGMENT_BYTES);

struct SegmentRowsArgs {
    Length count;
    const u32* ends;          // They never fall.
    const void* const* rows;  // Each member's address.
    void* out;
    LongSegment* long_segments;  // A backlog.
    u64* long_counts;
    void* partials;  // Two rows for each FOLD_WIDTH members.
    u64* arrivals;   // A row of packs for each FOLD_WIDTH members. Each has a byte for each level of the tree.
    u32 packs;       // In a member.
    u32 reduce;
    Flag scaled;  // Whether each reduced row is multiplied by `factor`.
    Scalar factor;

    template <class Member>
    DEVICE const Member* row(u32 i) const { return static_cast<const Member*>(rows[i]); }
};

DEVICE u32 groups_in(u32 len) { return (len - 1) / FOLD_WIDTH + 1; }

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
DEVICE void store_pack(const SegmentRowsArgs& args, Segment segment, u32 pack, Pack<Wide, N> folded) {
    Pack<T, N> rounded = folded.template as<T>();
    if (args.scaled) {
        const T factor = args.factor.get<T>();
        rounded = rounded.map([&](T value, u32) { return Arithmetic<T>::times(factor, value); });
    }
    static_cast<Pack<T, N>*>(args.out)[segment.index * args.packs + pack] = rounded;
}

// Leaves one pack of a long segment to the second kernel.
DEVICE void defer(const SegmentRowsArgs& args, Segment segment, u32 pack) {
    const u32 groups = groups_in(segment.len());
    u64* arrivals = args.arrivals + u64(segment.begin / FOLD_WIDTH) * args.packs + pack;
    for (u32 i = 0; i < groups_in(groups); ++i) arrivals[u64(i) * args.packs] = 0;
    if (pack == 0) add_to_backlog(args.long_segments, args.long_counts, {segment}, groups);
}

// Runs `work(unit, pack)` for each pack of `units` rows, across the grid.
template <class Work>
DEVICE void for_each_pack(u32 units, u32 packs, Work work) {
    const u32 first = blockIdx.x * SEGMENT_THREADS + threadIdx.x, threads = gridDim.x * SEGMENT_THREADS;
#pragma unroll 1
    for (u64 i = first; i < u64(units) * packs; i += threads) work(u32(i) / packs, u32(i) % packs);
}

template <class T, u32 N>
DEVICE void reduce_rows(const Step&, const SegmentRowsArgs& args) {
    for_each_pack(args.count.get(), args.packs, [&](u32 index, u32 pack) {
        const Segment segment{index, index ? args.ends[index - 1] : 0, args.ends[index]};
        if (segment.len() > FOLD_WIDTH) return defer(args, segment, pack);
        const auto address = [&](u32 i) { return args.row<Pack<T, N>>(segment.begin + i) + pack; };
        const auto folded = fold_packs<typename Arithmetic<T>::Wide, N, T>(args.reduce, segment.len(), address);
        store_pack<T>(args, segment, pack, folded);
    });
}

// A thread folds one group, and then climbs the tree for as long as it is the last of its siblings to arrive. Each
// partial result takes the place of its first child's.
template <class T, u32 N>
DEVICE void reduce_long(const Step&, const SegmentRowsArgs& args) {
    using Wide = typename Arithmetic<T>::Wide;
    const Backlog<LongSegment> backlog(args.long_segments, args.long_counts);
    for_each_pack(backlog.parts(), args.packs, [&](u32 group, u32 pack) {
        const LongSegment owner = args.long_segments[backlog.owner_of(group)];
        const Segment segment = owner.segment;
        u32 node = group - owner.first_part, nodes = groups_in(segment.len());
        const u32 first = segment.begin + node * FOLD_WIDTH;
        Pack<Wide, N> folded = fold_packs<Wide, N, T>(args.reduce, min(FOLD_WIDTH, segment.end - first), [&](u32 i) {
            return args.row<Pack<T, N>>(first + i) + pack;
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
}

#define SEGMENT_KERNELS(T)                                                                 \
    KERNEL(segment_rows_##T, SegmentRowsArgs, SEGMENT_THREADS, 4, reduce_rows<T, 1>)          \
    KERNEL(long_segment_rows_##T, SegmentRowsArgs, SEGMENT_THREADS, 3, reduce_long<T, 1>)
FOR_EACH_NUMBER(SEGMENT_KERNELS)

// For rows that are a whole number of packs, in the types that gradients have.
#define PACKED_SEGMENT_KERNELS(T)                                                                             \
    KERNEL(segment_packs_##T, SegmentRowsArgs, SEGMENT_THREADS, 5, reduce_rows<T, PACK_BYTES / sizeof(T)>)      \
    KERNEL(long_segment_packs_##T, SegmentRowsArgs, SEGMENT_THREADS, 3, reduce_long<T, PACK_BYTES / sizeof(T)>)
PACKED_SEGMENT_KERNELS(f16) PACKED_SEGMENT_KERNELS(bf16) PACKED_SEGMENT_KERNELS(f32)
