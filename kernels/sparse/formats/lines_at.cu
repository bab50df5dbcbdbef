// The lines of some entries of a compressed matrix.
#include "core/indices.cuh"
#include "sparse/lines.cuh"

struct LinesAtArgs {
    CountedLines matrix;
    Nullable<const u32> all_lines;  // Null to search the offsets.
    const u32* entries;
    Length len;
    u32* lines;
};

DEVICE void look_up(const Step&, const LinesAtArgs& args) {
    const u32 stored = args.matrix.entries.get();
    for_each_index(args.len.get(), [&](u32 i) {
        const u32 entry = args.entries[i];
        args.lines[i] = entry >= stored ? 0 : args.all_lines ? args.all_lines[entry] : args.matrix.line_of(entry);
    });
}

INDEX_KERNEL(lines_at, LinesAtArgs, look_up)
