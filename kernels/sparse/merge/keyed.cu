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
constexpr u32 PARTITION_LANES = 4;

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
    Nullable<Split> splits;  // One for each tile edge, or null if tiles find their own.
    u32 items;               // Entries a thread.
    Flag pairs;              // Whether equal keys make one entry.

    DEVICE u32 tile_size() const { return items * MERGE_THREADS; }
    DEVICE u32 tiles() const { return tile_count(u64(a_len.get()) + b_len.get(), tile_size()); }

    template <u32 LANES, class KeyOf>
    DEVICE Split edge(u32 tile, KeyOf key) const {
        const auto a_key = [&](u32 i) { return key(a, i); };
        const auto b_key = [&](u32 i) { return key(b, i); };
        return tile_edge<LANES>(tile, tile_size(), a_key, a_len.get(), b_key, b_len.get(), pairs);
    }
};

template <class Form>
DEVICE void partition(const Step&, const KeyedOperands& operands) {
    const auto key = [](const Keys& keys, u32 i) { return Form::frugal_key(keys, i); };
    write_edges<PARTITION_LANES>(operands, [&](u32 tile) { return operands.edge<PARTITION_LANES>(tile, key); });
}

// One tile's share of both operands in shared memory. An entry has the same place in each of the arrays there.
template <class Form>
struct Share : Places {
    using Word = typename Form::Word;

    Keys keys;
    u16* kept_places;
    char* values;

    DEVICE Share(const KeyedOperands& operands, u32 tile) {
        const auto key = [](const Keys& keys, u32 i) { return Form::key(keys, i); };
        const auto search = [&](u32 tile) { return operands.edge<WARP>(tile, key); };
        const Split* edges = edges_of(tile, operands.splits, search);
        lay_out(edges[0], edges[1]);

        extern __shared__ uint4 shared[];
        const u32 places = operands.tile_size() + MERGE_SPARE_PLACES;
        Word* words = reinterpret_cast<Word*>(shared);
        keys = {words, reinterpret_cast<u32*>(words + places), operands.a.sign, 0, operands.a.col_bits};
        kept_places = reinterpret_cast<u16*>(words + Form::ARRAYS * places);
        values = reinterpret_cast<char*>(kept_places + places);
        stage(keys.data, operands.a.data, operands.b.data, sizeof(Word));
        if (Form::ARRAYS == 2) stage(keys.cols, operands.a.cols, operands.b.cols, sizeof(Word));
    }

    // Starts copying one array of each operand. B's may be null.
    DEVICE void stage(void* to, const void* a, const void* b, u32 width) const {
        stage_a(to, a, width);
        if (b) stage_b(to, b, width);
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
        await_copies();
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
        for (u32 i = threadIdx.x; i < count; i += MERGE_THREADS) {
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

// Each of the first warps prefetches one array's share of a tile.
template <class Form>
DEVICE void prefetch_tile(const MergeArgs& args, u32 tile) {
    const u32 array = warp_id() / 2;
    if (array > Form::ARRAYS) return;
    const Split first = args.operands.splits[tile], last = args.operands.splits[tile + 1];
    const bool of_b = warp_id() % 2;
    const Keys& keys = of_b ? args.operands.b : args.operands.a;
    const void* data = array == 0 ? (of_b ? args.b_values : args.values.from) : array == 1 ? keys.data : keys.cols;
    const u32 width = array == 0 ? args.values.width : sizeof(typename Form::Word);
    const u32 begin = of_b ? first.b : first.a, end = of_b ? last.b : last.a;
    if (data) prefetch_for_later(static_cast<const char*>(data) + u64(begin) * width, (end - begin) * width);
}

template <class Form>
DEVICE void merge(const Step& step, const MergeArgs& args, const Mask* mask = nullptr) {
    const u32 tiles = args.operands.tiles();
    with_tile(step, args.tiles, tiles, [&](Tile tile) {
        const Window window = mask ? mask->window(tile.index) : Window{};
        const Share<Form> share(args.operands, tile.index);
        share.stage(share.values, args.values.from, args.b_values, args.values.width);
        const u32 ahead = tile.index + MERGE_LOOK_AHEAD;
        if (args.operands.splits && ahead < tiles) prefetch_tile<Form>(args, ahead);
        const Walk walk = share.walk(args.operands, !mask && args.operands.items > MERGE_WIDE_ITEMS);
        u32 kept = args.combiner.apply(step, walk, share.values, share.shift.b);
        if (mask) kept &= mask->steps_passing<Form>(window, walk, share.keys);

        const Scanned<u32> scanned = scan_block(u32(__popc(kept)));
        tile.announce(scanned.total);
        walk.list_kept_places(kept, share.kept_places + scanned.before);
        const u32 position = tile.look_back(scanned.total);

        args.values.typed([&](auto from, auto to) {
            const auto staged = reinterpret_cast<decltype(from)>(share.values);
            share.store(args.out_keys, to, position, scanned.total, [&](u32 place) { return staged[place]; });
        });
        if (tile.index == tiles - 1 && threadIdx.x == 0) *args.out_len = position + scanned.total;
    });
}

struct MaskedMergeArgs {
    MergeArgs merge;
    Mask mask;
};

// Starts each tile's window at the tile's least key.
DEVICE void partition_mask(const Step&, const MaskedMergeArgs& args) {
    const KeyedOperands& operands = args.merge.operands;
    const u32 tile = own_edge<PARTITION_LANES>();
    if (tile > operands.tiles()) return;
    // No entry of a matrix has the greatest key.
    const auto key_at = [](const Keys& keys, u32 i, Length len) { return i < len.get() ? Coordinates::key(keys, i) : ~0ull; };
    const Split split = operands.splits[tile];
    const u64 least = min(key_at(operands.a, split.a, operands.a_len), key_at(operands.b, split.b, operands.b_len));
    const auto is_before = [&](u32 i) { return Coordinates::key(args.mask.keys, i) < least; };
    const u32 start = group_partition_point<PARTITION_LANES>(0, args.mask.len.get(), is_before);
    if (threadIdx.x % PARTITION_LANES == 0) args.mask.starts[tile] = start;
}

DEVICE void merge_and_mask(const Step& step, const MaskedMergeArgs& args) {
    merge<Coordinates>(step, args.merge, &args.mask);
}

struct InterleaveArgs {
    KeyedOperands operands;
    Keys out_keys;
    Move values;  // A's, then B's.
};

// A stable merge that keeps every entry, so each tile knows its place without looking back.
template <class Form>
DEVICE void interleave(const Step&, const InterleaveArgs& args) {
    if (blockIdx.x >= args.operands.tiles()) return;
    const Share<Form> share(args.operands, blockIdx.x);
    const Walk walk = share.walk(args.operands, false);
    walk.list_kept_places(walk.took_a | walk.took_b, share.kept_places + threadIdx.x * args.operands.items);
    __syncthreads();

    const u32 count = share.end.a - share.begin.a + share.end.b - share.begin.b;
    const u32 b_shift = share.shift.b + args.operands.a_len.get();
    args.values.typed([&](auto from, auto to) {
        share.store(args.out_keys, to, blockIdx.x * args.operands.tile_size(), count,
                    [&](u32 place) { return from[place + (place < share.begin.b ? share.shift.a : b_shift)]; });
    });
}

#define MERGE_KERNELS(name, Form)                                                    \
    KERNEL(merge_partition_##name, KeyedOperands, PARTITION_THREADS, 1, partition<Form>) \
    KERNEL(merge_##name, MergeArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, merge<Form>)

MERGE_KERNELS(coordinates, Coordinates)
MERGE_KERNELS(u32, Plain<u32>)
MERGE_KERNELS(u64, Plain<u64>)
KERNEL(mask_partition, MaskedMergeArgs, PARTITION_THREADS, 1, partition_mask)
KERNEL(masked_merge, MaskedMergeArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, merge_and_mask)
KERNEL(interleave_u32, InterleaveArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, interleave<Plain<u32>>)
KERNEL(interleave_u64, InterleaveArgs, MERGE_THREADS, MERGE_BLOCKS_PER_SM, interleave<Plain<u64>>)
