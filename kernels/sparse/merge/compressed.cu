// Merges two matrices that are compressed along the same lines, in one pass over memory.
//
// The merge path takes a step for each entry and one for the end of each line, so tiles are equal work however long
// or empty the lines are. Otherwise it goes as keyed.cu does.
#include "core/elements.cuh"
#include "core/tiles.cuh"
#include "sparse/merge/combiner.cuh"
#include "sparse/merge/tile.cuh"

constexpr u32 LINE_MERGE_BLOCKS_PER_SM = 5;
constexpr u32 LINE_PARTITION_LANES = 8;

// A place on the merge path.
struct alignas(16) LineSplit {
    Split entries;
    u32 line;
};

constexpr u32 LINE_SPLIT_BYTES = 16;
static_assert(sizeof(LineSplit) == LINE_SPLIT_BYTES);

// The place whose entries and line add up to `diagonal`, which lies in one of the lines up to `last_line`.
// `search` is a `partition_point`. As in `split_at`, an equal pair is never cut in two.
template <class Index, class StartOf, class Search>
DEVICE LineSplit line_split_at(Index diagonal, u32 last_line, StartOf start_of, const u32* a, const u32* b,
                               Search search) {
    const u32 line = search(0, last_line, [&](u32 line) {
        const Split next = start_of(line + 1);
        return Index(next.a) + next.b + line < diagonal;
    });
    const Split start = start_of(line), end = start_of(line + 1);
    const Split within = split_at(
        Index(diagonal - start.a - start.b - line), [&](u32 i) { return a[start.a + i]; }, end.a - start.a,
        [&](u32 j) { return b[start.b + j]; }, end.b - start.b, true, search);
    return {{start.a + within.a, start.b + within.b}, line};
}

struct LineOperand {
    const u32 *offsets, *indices;
    Length len;
};

struct LineOperands {
    LineOperand a, b;
    Nullable<LineSplit> splits;  // One for each tile edge, or null if tiles find their own.
    u32 lines;
    u32 items;  // Steps a thread.

    DEVICE u32 tile_size() const { return items * MERGE_THREADS; }
    DEVICE u64 steps() const { return u64(a.len.get()) + b.len.get() + lines; }
    DEVICE u32 tiles() const { return tile_count(steps(), tile_size()); }
    DEVICE Split start_of(u32 line) const { return {a.offsets[line], b.offsets[line]}; }

    // The start of a tile, found in global memory by LANES lanes together.
    template <u32 LANES>
    DEVICE LineSplit edge(u32 tile) const {
        const u64 diagonal = u64(tile) * tile_size();
        if (diagonal == 0) return {};
        if (diagonal >= steps()) return {{a.len.get(), b.len.get()}, lines};
        return line_split_at(
            diagonal, lines - 1, [&](u32 line) { return start_of(line); }, a.indices, b.indices,
            [](u32 begin, u32 end, auto holds) { return group_partition_point<LANES>(begin, end, holds); });
    }
};

DEVICE void partition(const Step&, const LineOperands& operands) {
    write_edges<LINE_PARTITION_LANES>(operands, [&](u32 tile) { return operands.edge<LINE_PARTITION_LANES>(tile); });
}

// A walk in which a step that takes no entry ends a line.
struct LineWalk : Walk {
    u32 line;  // That it starts in, counted from the tile's first.
    u32 ended = 0;

    // For each line that ends here, writes how many of `kept` come before its end, plus `before`.
    DEVICE void list_ends(u32 kept, u32 before, u16* ends) const {
        ends += line;
#pragma unroll 1
        for (u32 steps = ended; steps; steps &= steps - 1) *ends++ = before + __popc(kept & (steps ^ (steps - 1)));
    }
};

// One tile's share of both operands in shared memory. An entry has the same place in `indices` and `values`.
struct LineShare : Places {
    u32 first_line;
    u32 ended_lines;
    u32* indices;
    u32* starts;  // Both places at which each line starts, in the room that its step leaves in `indices`.
    u16* kept_places;
    char* values;

    DEVICE LineShare(const LineOperands& operands, u32 tile) {
        const LineSplit* edges = edges_of(tile, operands.splits, [&](u32 tile) { return operands.edge<WARP>(tile); });
        lay_out(edges[0].entries, edges[1].entries);
        first_line = edges[0].line;
        ended_lines = edges[1].line - first_line;

        extern __shared__ uint4 shared[];
        const u32 places = operands.tile_size() + MERGE_SPARE_PLACES;
        indices = reinterpret_cast<u32*>(shared);
        starts = indices + (end.b + 3) / 4 * 4;
        kept_places = reinterpret_cast<u16*>(indices + places);
        values = reinterpret_cast<char*>(kept_places + places);
        stage(indices, operands.a.indices, operands.b.indices, sizeof(u32));
    }

    // Starts copying one array of each operand.
    DEVICE void stage(void* to, const void* a, const void* b, u32 width) const {
        stage_a(to, a, width);
        stage_b(to, b, width);
    }

    // Lines are clipped to the tile.
    DEVICE void load_starts(const LineOperands& operands) const {
#pragma unroll 4
        for (u32 line = threadIdx.x + 1; line <= ended_lines; line += MERGE_THREADS) {
            const Split start = operands.start_of(first_line + line);
            starts[line] = packed({start.a - shift.a, start.b - shift.b});
        }
        if (threadIdx.x == 0) starts[0] = packed(begin), starts[ended_lines + 1] = packed(end);
    }

    DEVICE LineWalk walk(u32 items) const {
        await_copies();
        const u32 tile_stop = end.a + end.b + ended_lines;
        const u32 diagonal = min(begin.a + begin.b + threadIdx.x * items, tile_stop);
        const LineSplit split = line_split_at(
            diagonal, ended_lines, [&](u32 line) { return unpacked(starts[line]); }, indices, indices,
            [](u32 first, u32 last, auto holds) { return partition_point(first, last, holds); });
        LineWalk walk;
        walk.start = split.entries, walk.line = split.line;

        // No index is this large, so it can stand for the end of a line.
        constexpr u32 NONE = ~0u;
        const u32 stop = min(diagonal + items, tile_stop);
        u32 i = split.entries.a, j = split.entries.b, line = split.line;
        Split line_end = unpacked(starts[line + 1]);
#pragma unroll 1
        for (u32 step = 1; i + j + line < stop; step <<= 1) {
            const u32 a = i < line_end.a ? indices[i] : NONE, b = j < line_end.b ? indices[j] : NONE;
            const bool ends = (a & b) == NONE, take_a = !ends & (a <= b), take_b = !ends & (b <= a);
            walk.took_a |= take_a ? step : 0, i += take_a;
            walk.took_b |= take_b ? step : 0, j += take_b;
            if (ends) walk.ended |= step, line_end = unpacked(starts[++line + 1]);
        }
        return walk;
    }

private:
    static DEVICE u32 packed(Split places) { return places.a | places.b << 16; }
    static DEVICE Split unpacked(u32 places) { return {places & 0xffff, places >> 16}; }
};

struct LineMergeArgs {
    LineOperands operands;
    Tiles tiles;
    u32* out_offsets;
    Nullable<u32> out_indices;
    Move values;  // From A's. Without any, only the offsets are written.
    const void* b_values;
    Nullable<u32> out_len;
    Combiner combiner;
};

// Each of the first warps prefetches one array's share of a tile.
DEVICE void prefetch_tile(const LineMergeArgs& args, u32 tile) {
    const u32 array = warp_id() / 2;
    if (array > 2) return;
    const LineSplit first = args.operands.splits[tile], last = args.operands.splits[tile + 1];
    const bool of_b = warp_id() % 2;
    const LineOperand& side = of_b ? args.operands.b : args.operands.a;
    const void* data = array == 0 ? (of_b ? args.b_values : args.values.from) : array == 1 ? side.indices : side.offsets;
    const auto index = [&](LineSplit edge) { return array == 2 ? edge.line : of_b ? edge.entries.b : edge.entries.a; };
    const u32 width = array == 0 ? args.values.width : sizeof(u32);
    prefetch_for_later(static_cast<const char*>(data) + u64(index(first)) * width, (index(last) - index(first)) * width);
}

DEVICE void merge(const Step& step, const LineMergeArgs& args) {
    const u32 tiles = args.operands.tiles();
    with_tile(step, args.tiles, tiles, [&](Tile tile) {
        const LineShare share(args.operands, tile.index);
        share.stage(share.values, args.values.from, args.b_values, args.values.width);
        const u32 ahead = tile.index + MERGE_LOOK_AHEAD;
        if (args.operands.splits && ahead < tiles) prefetch_tile(args, ahead);
        share.load_starts(args.operands);
        const LineWalk walk = share.walk(args.operands.items);
        const u32 kept = args.combiner.apply(step, walk, share.values, share.shift.b);

        const Scanned<u32> scanned = scan_block(u32(__popc(kept)));
        tile.announce(scanned.total);
        u16* const ends = share.kept_places + scanned.total;
        walk.list_kept_places(kept, share.kept_places + scanned.before);
        walk.list_ends(kept, scanned.before, ends);
        const u32 position = tile.look_back(scanned.total);

        args.values.typed([&](auto from, auto to) {
            const auto staged = reinterpret_cast<decltype(from)>(share.values);
            u32* __restrict__ indices = args.out_indices + position;
            auto* __restrict__ values = to + position;
#pragma unroll 4
            for (u32 i = threadIdx.x; i < scanned.total; i += MERGE_THREADS) {
                const u32 place = share.kept_places[i];
                indices[i] = share.indices[place], values[i] = staged[place];
            }
        });
        u32* const offsets = args.out_offsets + share.first_line + 1;
#pragma unroll 1
        for (u32 i = threadIdx.x; i < share.ended_lines; i += MERGE_THREADS) offsets[i] = position + ends[i];
        if (threadIdx.x > 0) return;
        if (tile.index == 0) args.out_offsets[0] = 0;
        if (tile.index == tiles - 1 && args.out_len) *args.out_len = position + scanned.total;
    });
}

KERNEL(merge_lines_partition, LineOperands, PARTITION_THREADS, 1, partition)
KERNEL(merge_lines, LineMergeArgs, MERGE_THREADS, LINE_MERGE_BLOCKS_PER_SM, merge)
