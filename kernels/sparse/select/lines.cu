// Selecting lines of a compressed matrix.
#include "sparse/select/chosen.cuh"
#include "support/stray.cuh"

constexpr u32 COPY_LIVE_BLOCKS_PER_SM = 4;

struct LineRangeArgs {
    Scalar start, end;
    Length limit;
    u32 *out, *out_len;
    Room room;
};

DEVICE void list_range(const Step& step, const LineRangeArgs& args) {
    const u32 start = args.start.get<u32>(), len = remaining(start, args.end.get<u32>());
    const u32 in_range = remaining(start, args.limit.get());
    if (len > in_range) return step.fail(in_range, FAULT_OUT_OF_RANGE, excess(RULE_END, start + len, args.limit.get()));
    if (blockIdx.x == 0 && threadIdx.x == 0 && args.room.claim(step, len)) *args.out_len = len;
    if (args.room.holds(len)) fill_elements(args.out, len, [&](u32 i) { return start + i; });
}

struct MeasureLinesArgs {
    LineCounts counts;
    Chosen chosen;
    Length limit;
    u32 rule;         // Whether the lines are rows or columns.
    u32 least, most;  // Of the entries that a line gives, unless it is empty.
};

DEVICE void measure(const Step& step, const MeasureLinesArgs& args) {
    const u32 limit = args.limit.get();
    count_lines(step, args.counts, [&](u32 choice) -> u32 {
        const u32 line = args.chosen.lines[choice];
        if (line >= limit) return step.fail(choice, FAULT_OUT_OF_RANGE, excess(args.rule, line, limit)), 0;
        const u32 length = args.chosen.length(choice);
        return length ? min(max(length, args.least), args.most) : 0;
    });
}

struct RowLengthsAtArgs {
    Chosen chosen;
    Length len, limit;
    u32* lengths;
};

DEVICE void list_lengths(const Step& step, const RowLengthsAtArgs& args) {
    const Chosen& chosen = args.chosen;
    const u32 limit = args.limit.get();
    FirstStray stray;
    const auto length_of = [&](u32 choice) {
        const u64 row = __ldcs(chosen.lines + choice);
        if (row >= limit) stray.note(choice);
        const auto start = [&](u64 of) { return chosen.offsets[min(of, u64(limit))]; };
        return chosen.spans ? chosen.spans[choice].len() : start(row + 1) - start(row);
    };
    fill_elements(args.lengths, args.len.get(), length_of);
    stray.report(step, RULE_ROW, chosen.lines, limit);
}

struct CopyLinesArgs {
    CountedLines counted;
    Chosen chosen;
    u32 *offsets, *indices;
    Move values;
    usize padded_lines;
};

template <bool IS_LIVE>
DEVICE void copy(const Step&, const CopyLinesArgs& args) {
    const u64 lines = args.counted.lines.get();
    fill_elements(args.offsets, args.padded_lines + 1, [&](u64 line) { return args.counted.offsets[min(line, lines)]; });
    for_each_entry(args.counted, [&](const Placed (&own)[ENTRIES_A_THREAD]) {
        const Sources sources = args.chosen.sources<IS_LIVE>(own);
        copy_entries(args.chosen.indices, args.chosen.changes.cols, args.indices, sources, own);
        args.values.typed([&](auto from, auto to) { copy_entries(from, args.chosen.changes.values, to, sources, own); });
    });
}

static_assert(LINES_THREADS == MAP_THREADS);

MAP_KERNEL(line_range, LineRangeArgs, list_range)
MAP_KERNEL(row_lengths_at, RowLengthsAtArgs, list_lengths)
LINES_KERNEL(measure_chosen_lines, MeasureLinesArgs, measure)
LINES_KERNEL(copy_lines, CopyLinesArgs, copy<false>)
KERNEL(copy_live_rows, CopyLinesArgs, LINES_THREADS, COPY_LIVE_BLOCKS_PER_SM, copy<true>)
