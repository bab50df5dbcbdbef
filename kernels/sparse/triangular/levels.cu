// The level of each row of a triangle, and the rows grouped by level.
#include "core/elements.cuh"
#include "sparse/triangular/long_rows.cuh"

constexpr u32 LEVELS_BLOCKS_PER_SM = 6;
constexpr u32 LEVELS_PIECE = 2048;
constexpr u32 LEVELS_PIECE_ITEMS = 8;

struct LevelsArgs {
    DeviceTriangle triangle;
    u32* levels;  // All pending.
    u32* ticket;
    LongRows long_rows;
};

struct Deepest {
    using Row = u32;
    using Term = u32;
    using Bits = u32;
    using Sum = u32;

    const LevelsArgs& args;

    DEVICE Term term(Row, u32 entry) const { return args.triangle.cols[entry]; }
    DEVICE const Bits* result(Term col) const { return args.levels + col; }
    static DEVICE Sum part(Term, Bits level) { return level + 1; }
    static DEVICE Sum fold(Sum level, Sum part) { return max(level, part); }
    static DEVICE Sum fold_lanes(Sum level, Sum part) { return max(level, __reduce_max_sync(ALL_LANES, part)); }
};

// A pending word is the greatest there is, so the greatest of several is pending if any of them is.
DEVICE void find_level_of_piece(const LevelsArgs& args, RowPiece* piece) {
    const DeviceTriangle& triangle = args.triangle;
    const u32 position = piece->position, index = piece->index, row = triangle.turn(position);
    const Span whole = triangle.whole_row(row);
    const u32 left = whole.len - index * LEVELS_PIECE;
    const Span span{triangle.entry(whole, index * LEVELS_PIECE), min(left, LEVELS_PIECE)};

    u32 level = 0;
#pragma unroll 1
    for (u32 first = lane_id(); first < span.len; first += LEVELS_PIECE_ITEMS * WARP) {
        u32 cols[LEVELS_PIECE_ITEMS], deepest;
#pragma unroll
        for (u32 i = 0; i < LEVELS_PIECE_ITEMS; ++i) cols[i] = triangle.col(span, min(first + i * WARP, span.len - 1));
        if (triangle.turn(cols[0]) >= position) break;
        do {
            deepest = 0;
#pragma unroll
            for (const u32 col : cols) {
                deepest = max(deepest, peek(args.levels + (triangle.turn(col) < position ? col : cols[0])));
            }
        } while (is_pending(deepest));
        level = max(level, deepest + 1);
    }
    const bool is_last = left <= LEVELS_PIECE;
    for (u32 back = lane_id() + 1; is_last && back <= index; back += WARP) {
        level = max(level, u32(await_result(&(piece - back)->result)));
    }
    level = __reduce_max_sync(ALL_LANES, level);
    if (lane_id() == 0) is_last ? publish(args.levels + row, level) : publish(&piece->result, u64(level));
}

// Most matrices have chains of rows that each depend on the one before. Within a warp a scan resolves such a chain,
// which saves a trip through memory for each link, and makes every other dependency inside the chain redundant.
DEVICE void find_levels(const Step&, const LevelsArgs& args) {
    const DeviceTriangle& triangle = args.triangle;
    Deepest rule{args};
    claim_pieces(args.long_rows, [&](RowPiece* piece) { find_level_of_piece(args, piece); });
    claim_rows(args.ticket, triangle.rows, [&](u32 position) {
        const u32 row = triangle.turn(position);
        const Span whole = position < triangle.rows ? triangle.whole_row(row) : Span{};
        const bool is_own = position < triangle.rows && !is_long(whole);
        const Span all = is_own ? triangle.before(whole, position) : Span{};
        const bool linked = __shfl_up_sync(ALL_LANES, is_own, 1) && all.len > 0 &&
                            triangle.col(all, all.len - 1) == triangle.turn(position - 1);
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
            if (is_own && (ready & ~published) >> lane_id() & 1) publish(args.levels + row, level);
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
            if (level >= len) step.fail(row, FAULT_OUT_OF_RANGE, excess(RULE_VALUE, level, len));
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
