// A merge whose result can have only the keys of one small operand. Each of those is looked up in the others, which are
// never read whole.
#include "core/elements.cuh"
#include "core/keys.cuh"
#include "core/tiles.cuh"
#include "sparse/merge/combiner.cuh"

constexpr u32 LOOKUP_THREADS = 256;
// The lanes that search for one key together.
constexpr u32 LOOKUP_LANES = 4;
constexpr u32 LOOKUP_TILE = LOOKUP_THREADS / LOOKUP_LANES;
constexpr u32 LOOKUP_OPERANDS = 3;

struct Searched {
    Keys keys;                    // The indices, if it is compressed. Null for a mask that the merge does not have.
    Nullable<const u32> offsets;  // Null unless it is compressed.
    Length len;
};

struct LookupArgs {
    Searched operands[LOOKUP_OPERANDS];  // A, B and a mask.
    Tiles tiles;
    Keys out_keys;
    Move values;  // From A's.
    Nullable<const void> b_values;
    u32* out_len;
    Nullable<u32> kept_before;  // For compressed operands: each key's place in the result, and then its length.
    Combiner combiner;
    u32 small, lines;
    Flag inside;  // Whether to keep the keys that the mask has, or those that it lacks.
};

constexpr unsigned ABSENT = ~0u;

DEVICE u32 find(const Searched& operand, u32 line, u64 key) {
    const u32 begin = operand.offsets ? operand.offsets[line] : 0;
    const u32 end = operand.offsets ? operand.offsets[line + 1] : operand.len.get();
    const u32 at = group_partition_point<LOOKUP_LANES>(begin, end, [&](u32 i) { return operand.keys[i] < key; });
    return at < end && operand.keys[at] == key ? at : ABSENT;
}

// Whether the result has the small operand's `entry`. If so, `bits` is its value.
DEVICE bool look_up(const Step& step, const LookupArgs& args, u32 entry, u64 key, uint4& bits) {
    const u32* offsets = args.operands[args.small].offsets;
    const auto ends_before = [&](u32 line) { return offsets[line + 1] <= entry; };
    const u32 line = offsets ? group_partition_point<LOOKUP_LANES>(0, args.lines, ends_before) : 0;
    const auto place_in = [&](u32 operand) {
        return operand == args.small ? entry : find(args.operands[operand], line, key);
    };
    const u32 a = place_in(0), b = place_in(1);
    if (!args.combiner.keeps(a != ABSENT, b != ABSENT)) return false;

    bool kept = false;
    with_number(args.combiner.dtype, [&](auto type) {
        using T = decltype(type);
        const T *a_values = static_cast<const T*>(args.values.from), *b_values = static_cast<const T*>(args.b_values);
        kept = args.combiner.keeps_value(step, a != ABSENT, a_values + a, b != ABSENT, b_values + b, b, bits);
    });
    return kept && (!args.operands[2].keys.data || (place_in(2) != ABSENT) == bool(args.inside));
}

DEVICE void lookup(const Step& step, const LookupArgs& args) {
    const Searched& small = args.operands[args.small];
    const u32 len = small.len.get(), tiles = tile_count(len, LOOKUP_TILE);
    with_tile(step, args.tiles, tiles, [&](Tile tile) {
        const u32 entry = tile.index * LOOKUP_TILE + threadIdx.x / LOOKUP_LANES;
        const bool writes = entry < len && threadIdx.x % LOOKUP_LANES == 0;
        const u64 key = entry < len ? small.keys[entry] : 0;
        uint4 bits{};
        const bool kept = entry < len && look_up(step, args, entry, key, bits) && writes;

        const Scanned<u32> scanned = scan_block(u32(kept));
        tile.announce(scanned.total);
        const u32 first = tile.look_back(scanned.total), position = first + scanned.before;
        if (writes && args.kept_before) args.kept_before[entry] = position;
        if (kept) {
            args.out_keys.store(position, key);
            args.values.store(position, bits);
        }
        if (tile.index < tiles - 1 || threadIdx.x > 0) return;
        *args.out_len = first + scanned.total;
        if (args.kept_before) args.kept_before[len] = first + scanned.total;
    });
}

struct LookupOffsetsArgs {
    const u32 *small_offsets, *kept_before;
    u32* out_offsets;
    u32 lines;
};

DEVICE void find_offsets(const Step&, const LookupOffsetsArgs& args) {
    fill_elements(args.out_offsets, u64(args.lines) + 1,
                  [&](u64 line) { return args.kept_before[args.small_offsets[line]]; });
}

KERNEL(merge_lookup, LookupArgs, LOOKUP_THREADS, 4, lookup)
MAP_KERNEL(lookup_offsets, LookupOffsetsArgs, find_offsets)
