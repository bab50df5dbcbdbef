// The entries of chosen lines whose other ends are chosen too.
#include "array/table.cuh"
#include "core/compact.cuh"
#include "core/indices.cuh"
#include "core/load.cuh"
#include "sparse/select/chosen.cuh"

constexpr u32 NUMBER_ENDS_BLOCKS_PER_SM = 4;

struct NumberEndsArgs {
    CountedLines counted;
    Chosen chosen;
    KeyTable vertices;
    u32* numbers;  // Each entry's other end, by its place among the vertices.
    u32* is_shuffled;  // Unless the vertices ascend, which leaves the entries sorted.
};

template <bool IS_LIVE>
DEVICE void number(const Step& step, const NumberEndsArgs& args) {
    const OpenTable vertices{args.vertices};
    for_each_index(vertices.len, [&](u32 place) {
        const bool falls = vertices.key(place - (place > 0)) > vertices.key(place);
        if (vertices.first_like(place) != place) step.fail(place, FAULT_REPEATED_VERTEX);
        if (falls) *args.is_shuffled = true;
    });
    for_each_entry(args.counted, [&](const Placed (&own)[ENTRIES_A_THREAD]) {
        const Sources sources = args.chosen.sources<IS_LIVE>(own);
        u32 ends[ENTRIES_A_THREAD];
#pragma unroll
        for (u32 i = 0; i < ENTRIES_A_THREAD; ++i) ends[i] = sources.load(i, args.chosen.indices, args.chosen.changes.cols);
        vertices.look_up(ends);
#pragma unroll
        for (u32 i = 0; i < ENTRIES_A_THREAD; ++i) args.numbers[own[i].entry] = ends[i];
    });
}

struct InducedEntries {
    u32 *lines, *numbers;
    Move values;
};

struct KeepInducedArgs {
    Compaction compaction;
    CountedLines counted;
    Chosen chosen;
    const u32 *numbers, *is_shuffled;
    // The entries go to the result, or else to a sort, which otherwise has none.
    InducedEntries sorted, shuffled;
    u32* shuffled_len;
};

template <bool IS_LIVE>
DEVICE void keep(const Step& step, const KeepInducedArgs& args) {
    const bool is_shuffled = *args.is_shuffled;
    const InducedEntries& out = is_shuffled ? args.shuffled : args.sorted;
    u32 len = 0;
    compact(
        step, args.compaction, [&](u32 entry) { return args.numbers[entry]; },
        [](u32 number) { return number != OpenTable::ABSENT; },
        [&](u32 position, u32 entry) {
            const u32 line = args.counted.line_of(entry);
            const Stored source = args.chosen.source(line, entry - args.counted.offsets[line], IS_LIVE);
            out.lines[position] = line, out.numbers[position] = args.numbers[entry], len = position + 1;
            out.values.typed([&](auto from, auto to) { to[position] = *source.among(from, args.chosen.changes.values); });
        });
    len = __reduce_max_sync(ALL_LANES, len);
    if (is_shuffled && len && lane_id() == 0) atomicMax(args.shuffled_len, len);
}

KERNEL(number_ends, NumberEndsArgs, LINES_THREADS, NUMBER_ENDS_BLOCKS_PER_SM, number<false>)
KERNEL(number_live_ends, NumberEndsArgs, LINES_THREADS, NUMBER_ENDS_BLOCKS_PER_SM - 1, number<true>)
COMPACT_KERNEL(keep_induced, KeepInducedArgs, keep<false>)
COMPACT_KERNEL(keep_live_induced, KeepInducedArgs, keep<true>)
