// The level of each row of a triangle, and the rows grouped by level.
#include "core/elements.cuh"
#include "sparse/triangular/substitution.cuh"

constexpr u32 LEVELS_BLOCKS_PER_SM = 6;

struct LevelsArgs {
    DeviceTriangle triangle;
    u32* levels;  // All pending.
    u32* ticket;
};

struct Deepest {
    using Row = u32;
    using Term = u32;
    using Bits = u32;
    using Sum = u32;
    static constexpr u32 STREAM_ITEMS = 8;

    const LevelsArgs& args;

    static DEVICE Term term(Row, u32, u32 col) { return col; }
    DEVICE void prefetch(u32 entry) const { ::prefetch(args.triangle.cols + entry); }
    static DEVICE void absorb(const Deepest&) {}
    DEVICE const Bits* result(Term col) const { return args.levels + col; }
    static DEVICE Sum part(Term, Bits level) { return level + 1; }
    static DEVICE Sum fold(Sum level, Sum part) { return max(level, part); }
    static DEVICE Sum fold_lanes(Sum level, Sum part) { return max(level, __reduce_max_sync(ALL_LANES, part)); }
};

// Most matrices have chains of rows that each depend on the one before. Within a warp a scan resolves such a chain,
// which saves a trip through memory for each link, and makes every other dependency inside the chain redundant.
DEVICE void find_levels(const Step&, const LevelsArgs& args) {
    const DeviceTriangle& triangle = args.triangle;
    Deepest rule{args};
    claim_rows(args.ticket, triangle.rows, [&](u32 position) {
        const bool exists = position < triangle.rows;
        const u32 row = triangle.turn(position);
        const Span all = exists ? triangle.before(triangle.whole_row(row), position) : Span{};
        const bool linked = all.len > 0 && triangle.col(all, all.len - 1) == triangle.turn(position - 1);
        const u32 through_this_lane = ALL_LANES >> (WARP - 1 - lane_id());
        const u32 head = WARP - 1 - __clz((__ballot_sync(ALL_LANES, !linked) | 1) & through_this_lane);
        const u32 links = lane_id() - head, chain = through_this_lane >> head << head;

        Waiting<Deepest> waiting(triangle, rule, row, triangle.before(all, position - links), 0);
        for (u32 published = 0; published != ALL_LANES;) {
            const u32 ready = __ballot_sync(ALL_LANES, !(waiting.advance() & chain));
            if (ready == published) continue;
            u32 level = waiting.sum;
#pragma unroll
            for (u32 distance = 1; distance < WARP; distance *= 2) {
                const u32 earlier = __shfl_up_sync(ALL_LANES, level, distance);
                if (distance <= links) level = max(level, earlier + distance);
            }
            if (exists && (ready & ~published) >> lane_id() & 1) publish(args.levels + row, level);
            published = ready;
        }
    });
}

struct LevelRowsArgs {
    const u32* levels;
    Length len;
    u32* rows;
};

DEVICE void number(const Step& step, const LevelRowsArgs& args) {
    const u32 len = args.len.get();
    map_elements(
        len, [&](u32 row) { return args.levels[row]; },
        [&](u32 row, u32 level) {
            args.rows[row] = row;
            if (level >= len) step.fail(row, FAULT_OUT_OF_RANGE);
        });
}

struct LevelOffsetsArgs {
    const u32* sorted_levels;
    Length len;
    u32 *count, *offsets, *offsets_len;
};

DEVICE void find_offsets(const Step&, const LevelOffsetsArgs& args) {
    const u32 len = args.len.get(), count = len ? args.sorted_levels[len - 1] + 1 : 0;
    const u32 thread = blockIdx.x * MAP_THREADS + threadIdx.x;
    for (u64 level = thread; level <= count; level += gridDim.x * MAP_THREADS) {
        args.offsets[level] = partition_point(0, len, [&](u32 i) { return args.sorted_levels[i] < level; });
    }
    if (thread == 0) *args.count = count, *args.offsets_len = count + 1;
}

KERNEL(levels, LevelsArgs, SUBSTITUTION_THREADS, LEVELS_BLOCKS_PER_SM, find_levels)
MAP_KERNEL(level_rows, LevelRowsArgs, number)
MAP_KERNEL(level_offsets, LevelOffsetsArgs, find_offsets)
