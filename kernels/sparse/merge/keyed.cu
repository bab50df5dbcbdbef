// Merges two sorted keyed arrays in one pass over memory.
//
// A block copies its share of both into shared memory, where threads walk the keys and combine values in place. Only
// a list of the kept entries' places is compacted; the entries themselves move once, on their way out.
#include "core/elements.cuh"
#include "core/keys.cuh"
#include "core/tiles.cuh"
#include "sparse/merge/combiner.cuh"
#include "sparse/merge/mask.cuh"
#include "sparse/merge/tile.cuh"

constexpr u32 MERGE_BLOCKS_PER_SM = 4;
// Up to this many entries a thread, narrowing the keys costs more than it saves.
constexpr u32 MERGE_WIDE_ITEMS = 3;

// The stored forms of keys. Each is one or two arrays of words, in global or shared memory.
struct Coordinates {
    using Word = u32;
    static constexpr u32 ARRAYS = 2;
    static DEVICE u64 key(const Keys& keys, u32 i) { return u64(keys.as<u32>()[i]) << 32 | keys.cols[i]; }

    // A key whose column is read only if the rows are equal, which halves a search's traffic for one more trip.
    struct Frugal {
        u32 row;
        const u32* col;

        DEVICE bool operator<=(Frugal other) const { return row == other.row ? *col <= *other.col : row < other.row; }
        DEVICE bool operator==(Frugal other) const { return row == other.row && *col == *other.col; }
    };

    static DEVICE Frugal frugal_key(const Keys& keys, u32 i) { return {keys.as<u32>()[i], keys.cols + i}; }
};

template <class Integer>
struct Plain {
    using Word = Integer;
    static constexpr u32 ARRAYS = 1;
    static DEVICE Word key(const Keys& keys, u32 i) { return keys.as<Word>()[i] ^ Word(keys.sign); }
    static DEVICE Word frugal_key(const Keys& keys, u32 i) { return key(keys, i); }
};

struct KeyedOperands {
    Keys a, b;
    Length a_len, b_len;
    Scouts scouts;
    u32 items;   // Entries a thread.
    Flag pairs;  // Whether equal keys make one entry.

    DEVICE u32 tile_size() const { return items * MERGE_THREADS; }
};

template <class Form>
struct KeyedPath {
    using Edge = Split;

    const KeyedOperands& operands;

    DEVICE u32 tiles() const {
        return tile_count(u64(operands.a_len.get()) + operands.b_len.get(), operands.tile_size());
    }

    template <u32 LANES>
    DEVICE Split edge(u32 tile) const {
        const auto keys_of = [](const Keys& keys) {
            return [&](u32 i) {
                if constexpr (LANES == WARP) return Form::key(keys, i);
                else return Form::frugal_key(keys, i);
            };
        };
        return tile_edge<LANES>(tile, operands.tile_size(), keys_of(operands.a), operands.a_len.get(),
                                keys_of(operands.b), operands.b_len.get(), operands.pairs);
    }
};

// Each edge also says where the mask reaches the tile's least key.
struct MaskedPath : KeyedPath<Coordinates> {
    struct Edge : Split {
        u32 mask;
    };

    const Mask& mask;

    template <u32 LANES>
    DEVICE Edge edge(u32 tile) const {
        const Split split = KeyedPath::edge<LANES>(tile);
        // No entry of a matrix has the greatest key.
        const auto key_at = [](const Keys& keys, u32 i, Length len) {
            return i < len.get() ? Coordinates::key(keys, i) : ~0ull;
        };
        const u64 least = min(key_at(operands.a, split.a, operands.a_len), key_at(operands.b, split.b, operands.b_len));
        const auto is_before = [&](u32 i) { return Coordinates::key(mask.keys, i) < least; };
        return {split, group_partition_point<LANES>(0, mask.len.get(), is_before)};
    }
};

// One tile's share of both operands in shared memory. An entry has the same place in each of the arrays there.
template <class Form>
struct Share : Places {
    using Word = typename Form::Word;

    Keys keys;
    u16* kept_places;
    char* values;

    DEVICE Share(const KeyedOperands& operands, Split first, Split last) {
        lay_out(first, last);

        extern __shared__ uint4 shared[];
        const u32 places = operands.tile_size() + MERGE_SPARE_PLACES;
        Word* words = reinterpret_cast<Word*>(shared);
        keys = {words, reinterpret_cast<u32*>(words + places), operands.a.sign, 0, operands.a.col_bits};
        kept_places = reinterpret_cast<u16*>(words + Form::ARRAYS * places);
        values = reinterpret_cast<char*>(kept_places + places);
    }

    // The strands are the keys' arrays, and then the values.
    static DEVICE Strand own_strand(const KeyedOperands& operands, Strand values) {
        const Keys& keys = Strand::is_of_b() ? operands.b : operands.a;
        return Strand::array() == Form::ARRAYS ? values
                                               : Strand{Strand::array() == 0 ? keys.data : keys.cols, sizeof(Word)};
    }

    DEVICE void stage_own(Strand strand) {
        stage(Strand::array() == Form::ARRAYS ? values : Strand::array() == 0 ? keys.data : keys.cols, strand);
    }

    // Puts each row above its column, counted from the tile's first, if they fit in one word. A walk then reads half.
    DEVICE bool narrow_keys() const {
        const u32* rows = keys.as<u32>();
        const bool has_a = begin.a < end.a, has_b = begin.b < end.b;
        const u32 first = min(has_a ? rows[begin.a] : ~0u, has_b ? rows[begin.b] : ~0u);
        const u32 last = max(has_a ? rows[end.a - 1] : 0, has_b ? rows[end.b - 1] : 0);
        if (keys.col_bits == 32 || u64(last - first) << keys.col_bits >> 32) return false;
        const auto joined = [&](u32 row, u32 col) { return (row - first) << keys.col_bits | col; };
        for (u32 i = threadIdx.x; 4 * i < end.b; i += MERGE_THREADS) {
            const uint4 row = reinterpret_cast<const uint4*>(rows)[i];
            uint4& col = reinterpret_cast<uint4*>(keys.cols)[i];
            col = {joined(row.x, col.x), joined(row.y, col.y), joined(row.z, col.z), joined(row.w, col.w)};
        }
        __syncthreads();
        return true;
    }

    // With `may_narrow`, only `store` can read the columns afterwards.
    DEVICE Walk walk(const KeyedOperands& operands, bool may_narrow) const {
        if (Strand::array() < Form::ARRAYS) copy.await();
        __syncthreads();
        if (Form::ARRAYS == 2 && may_narrow && narrow_keys()) {
            return Walk([&](u32 place) { return keys.cols[place]; }, begin, end, operands.items, operands.pairs);
        }
        return Walk([&](u32 place) { return Form::key(keys, place); }, begin, end, operands.items, operands.pairs);
    }

    // Writes the `count` entries that `kept_places` lists, from `position` on.
    template <class Value, class ValueAt>
    DEVICE void store(const Keys& out_keys, Value* out_values, u32 position, u32 count, ValueAt value_at) const {
        Word* __restrict__ high = out_keys.as<Word>() + position;
        u32* __restrict__ low = out_keys.cols + position;
        Value* __restrict__ out = out_values + position;
        const u32 col_mask = u32((1ull << keys.col_bits) - 1);
#pragma unroll 4
        for (u32 i = first_aligned<MERGE_THREADS>(position); i < count; i += MERGE_THREADS) {
            const u32 place = kept_places[i];
            high[i] = keys.as<Word>()[place];
            if (Form::ARRAYS == 2) low[i] = keys.cols[place] & col_mask;
            out[i] = value_at(place);
        }
    }
};

struct MergeArgs {
    KeyedOperands operands;
    Tiles tiles;
    Keys out_keys;
    Move values;  // From A's.
    Nullable<const void> b_values;
    u32* out_len;
    Combiner combiner;
};

template <class Form, class Path, class FindEdges>
DEVICE void merge_tile(const Step& step, const MergeArgs& args, const Path& path, Tile tile, FindEdges find_edges) {
    constexpr bool MASKED = sizeof(typename Path::Edge) > sizeof(Split);
    const Strand values{Strand::is_of_b() ? args.b_values : args.values.from, u32(args.values.width)};
    const Strand strand = Share<Form>::own_strand(args.operands, values);
    const Length& len = Strand::is_of_b() ? args.operands.b_len : args.operands.a_len;
    // Scouts imply many tiles. Asking for both lets the compiler drop the prefetches from a lone tile's kernel.
    const bool has_strand = Strand::array() <= Form::ARRAYS, prefetches = tile.count > 1 && args.operands.scouts.count > 0;
    if (has_strand && prefetches) strand.prefetch_start(tile, len.get());
    const auto* edges = find_edges();
    Share<Form> share(args.operands, edges[0], edges[1]);
    if (has_strand) share.stage_own(strand);
    if (has_strand && prefetches) {
        strand.prefetch_ahead(Strand::side_of(edges[0]), Strand::side_of(edges[1]), len.get(), tile.count);
    }
    const Walk walk = share.walk(args.operands, !MASKED && args.operands.items > MERGE_WIDE_ITEMS);
    u32 kept = ~0u;
    if constexpr (MASKED) {
        kept = path.mask.template steps_passing<Form>({edges[0].mask, edges[1].mask}, walk, share.keys);
    }
    if (Strand::array() == Form::ARRAYS) share.copy.await();
    const Scanned<u32> scanned = args.combiner.apply_and_announce(step, tile, walk, kept, share.values, share.shift.b);
    walk.list_kept_places(kept, share.kept_places + scanned.before);
    const u32 position = tile.look_back(scanned.total);

    args.values.typed([&](auto from, auto to) {
        const auto staged = reinterpret_cast<decltype(from)>(share.values);
        share.store(args.out_keys, to, position, scanned.total, [&](u32 place) { return staged[place]; });
    });
    if (tile.index == tile.count - 1 && threadIdx.x == 0) *args.out_len = position + scanned.total;
}

template <class Form, class Path>
DEVICE void merge_along(const Step& step, const MergeArgs& args, const Path& path) {
    const Scouts& scouts = args.operands.scouts;
    const u32 tiles = path.tiles(), block = scouts.scout_or_enlist(step, path);
    with_tile(step, args.tiles, tiles, block, [&](Tile tile) {
        merge_tile<Form>(step, args, path, tile, [&] { return scouts.edges_of(step, path, tile.index); });
    });
}

// Without the code to search and to look back, a merge of one tile ends about 0.4 µs sooner.
DEVICE void merge_lone_tile(const Step& step, const MergeArgs& args) {
    const Split edges[]{{0, 0}, {args.operands.a_len.get(), args.operands.b_len.get()}};
    const Tile tile{args.tiles.states, 0, 0, 1};
    merge_tile<Coordinates>(step, args, KeyedPath<Coordinates>{args.operands}, tile, [&] { return edges; });
}

template <class Form>
DEVICE void merge(const Step& step, const MergeArgs& args) {
    merge_along<Form>(step, args, KeyedPath<Form>{args.operands});
}

struct MaskedMergeArgs {
    MergeArgs merge;
    Mask mask;
};

DEVICE void merge_and_mask(const Step& step, const MaskedMergeArgs& args) {
    merge_along<Coordinates>(step, args.merge, MaskedPath{{args.merge.operands}, args.mask});
}

struct InterleaveArgs {
    KeyedOperands operands;
    Keys out_keys;
    Move values;  // A's, then B's.
};

// A stable merge that keeps every entry, so each tile knows its place without looking back.
template <class Form>
DEVICE void interleave(const Step& step, const InterleaveArgs& args) {
    const KeyedPath<Form> path{args.operands};
    const u32 tile = args.operands.scouts.scout_or_enlist(step, path);
    if (tile >= path.tiles()) return;
    const Split* edges = args.operands.scouts.edges_of(step, path, tile);
    Share<Form> share(args.operands, edges[0], edges[1]);
    if (Strand::array() < Form::ARRAYS) share.stage_own(share.own_strand(args.operands, {}));
    const Walk walk = share.walk(args.operands, false);
    walk.list_kept_places(walk.took_a | walk.took_b, share.kept_places + threadIdx.x * args.operands.items);
    __syncthreads();

    const u32 count = share.end.a - share.begin.a + share.end.b - share.begin.b;
    const u32 b_shift = share.shift.b + args.operands.a_len.get();
    args.values.typed([&](auto from, auto to) {
        share.store(args.out_keys, to, tile * args.operands.tile_size(), count,
                    [&](u32 place) { return from[place + (place < share.begin.b ? share.shift.a : b_shift)]; });
    });
}

KERNEL(merge_coordinates, MergeArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, merge<Coordinates>)
KERNEL(merge_few_coordinates, MergeArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, merge_lone_tile)
KERNEL(merge_u32, MergeArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, merge<Plain<u32>>)
KERNEL(merge_u64, MergeArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, merge<Plain<u64>>)
KERNEL(masked_merge, MaskedMergeArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, merge_and_mask)
KERNEL(interleave_u32, InterleaveArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, interleave<Plain<u32>>)
KERNEL(interleave_u64, InterleaveArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, interleave<Plain<u64>>)
