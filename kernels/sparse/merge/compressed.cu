// Merges two matrices that are compressed along the same lines, in one pass over memory.
//
// The merge path takes a step for each entry and one for the end of each line, so tiles are equal work however long
// or empty the lines are. Otherwise it goes as keyed.cu does.
#include "core/elements.cuh"
#include "core/tiles.cuh"
#include "sparse/merge/combiner.cuh"
#include "sparse/merge/tile.cuh"

constexpr u32 LINE_MERGE_BLOCKS_PER_SM = 5;

// The arrays that warps look after.
enum : u32 { INDICES, VALUES, OFFSETS };

// A place on the merge path.
struct LineSplit {
    Split entries;
    u32 line;
};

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
    using Edge = LineSplit;

    LineOperand a, b;
    Scouts scouts;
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

    DEVICE LineShare(const LineOperands& operands, const LineSplit* edges) {
        lay_out(edges[0].entries, edges[1].entries);
        first_line = edges[0].line;
        ended_lines = edges[1].line - first_line;

        extern __shared__ uint4 shared[];
        const u32 places = operands.tile_size() + MERGE_SPARE_PLACES;
        indices = reinterpret_cast<u32*>(shared);
        starts = indices + (end.b + 3) / 4 * 4;
        kept_places = reinterpret_cast<u16*>(indices + places);
        values = reinterpret_cast<char*>(kept_places + places);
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
        if (Strand::array() == INDICES) copy.await();
        __syncthreads();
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

// Has this warp start copying its strand of a tile, and prefetch for later ones.
DEVICE void fetch_own_strand(const LineMergeArgs& args, LineShare& share, const LineSplit* edges, u32 tiles) {
    const u32 array = Strand::array();
    const LineOperand& side = Strand::is_of_b() ? args.operands.b : args.operands.a;
    const Strand values{Strand::is_of_b() ? args.b_values : args.values.from, u32(args.values.width)};
    const Strand strand =
        array == VALUES ? values : Strand{array == INDICES ? side.indices : side.offsets, sizeof(u32)};
    if (array != OFFSETS) share.stage(array == VALUES ? static_cast<void*>(share.values) : share.indices, strand);

    const auto index = [&](LineSplit edge) { return array == OFFSETS ? edge.line : Strand::side_of(edge.entries); };
    const u32 len = array == OFFSETS ? args.operands.lines : side.len.get();
    if (args.operands.scouts.count > 0) strand.prefetch_ahead(index(edges[0]), index(edges[1]), len, tiles);
}

DEVICE void merge(const Step& step, const LineMergeArgs& args) {
    const u32 tiles = args.operands.tiles(), block = args.operands.scouts.scout_or_enlist(step, args.operands);
    with_tile(step, args.tiles, tiles, block, [&](Tile tile) {
        const LineSplit* edges = args.operands.scouts.edges_of(step, args.operands, tile.index);
        LineShare share(args.operands, edges);
        if (Strand::array() <= OFFSETS) fetch_own_strand(args, share, edges, tiles);
        share.load_starts(args.operands);
        const LineWalk walk = share.walk(args.operands.items);
        u32 kept = ~0u;
        if (Strand::array() == VALUES) share.copy.await();
        const Scanned<u32> scanned =
            args.combiner.apply_and_announce(step, tile, walk, kept, share.values, share.shift.b);
        u16* const ends = share.kept_places + scanned.total;
        walk.list_kept_places(kept, share.kept_places + scanned.before);
        walk.list_ends(kept, scanned.before, ends);
        const u32 position = tile.look_back(scanned.total);

        args.values.typed([&](auto from, auto to) {
            const auto staged = reinterpret_cast<decltype(from)>(share.values);
            u32* __restrict__ indices = args.out_indices + position;
            auto* __restrict__ values = to + position;
#pragma unroll 4
            for (u32 i = first_aligned<MERGE_THREADS>(position); i < scanned.total; i += MERGE_THREADS) {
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

KERNEL(merge_lines, LineMergeArgs, MERGE_THREADS, LINE_MERGE_BLOCKS_PER_SM, merge)
