// Drawing entries from chosen rows. src/ops/sparse/select/sample.rs is its twin, and explains the method.
#include "core/indices.cuh"
#include "generate/random/philox.cuh"
#include "sparse/select/chosen.cuh"

constexpr u32 SHUFFLE_ROUNDS = 64;

DEVICE u64 mixed(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

DEVICE u32 shuffled(u32 place, u32 len, Pack<u64> keys) {
    for (u32 round = 0; round < SHUFFLE_ROUNDS; ++round) {
        const u64 bits = mixed(keys.elements[0] + round * 0x9e3779b97f4a7c15ull);
        const u32 pivot = __umul64hi(bits, len), partner = pivot - place + (pivot < place ? len : 0);
        if (mixed(keys.elements[1] ^ (u64(round) << 32 | max(place, partner))) >> 63) place = partner;
    }
    return place;
}

struct DrawEntriesArgs {
    CountedLines counted;
    Chosen chosen;
    u32 *rows, *cols;
    Move values;
    Scalar seed;
    u32 draws;
    Flag replaces;
};

DEVICE void draw(const Step&, const DrawEntriesArgs& args) {
    const u64 seed = args.seed.get<u64>();
    for_each_index(args.counted.entries.get(), [&](u32 entry) {
        // Where every row gives all its draws, the first guess is right.
        u32 choice = entry / args.draws;
        if (args.counted.offsets[choice + 1] <= entry) choice = args.counted.line_of(entry);
        const u32 len = args.chosen.length(choice);
        u32 place = entry - args.counted.offsets[choice];
        const Pack<u64> bits = philox<u64>(seed, PURPOSE_NEIGHBOURS, args.replaces ? place : 0, choice);
        if (args.replaces) place = __umul64hi(bits.elements[0], len);
        else if (len > args.draws) place = shuffled(place, len, bits);

        const Stored source = args.chosen.source(choice, place, args.chosen.spans);
        args.rows[entry] = choice, args.cols[entry] = *source.among(args.chosen.indices, args.chosen.changes.cols);
        args.values.typed([&](auto from, auto to) { to[entry] = *source.among(from, args.chosen.changes.values); });
    });
}

INDEX_KERNEL(draw_entries, DrawEntriesArgs, draw)
