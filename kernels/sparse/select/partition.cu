// Grouping a matrix's entries by the range of positions that each lies in.
#include "core/block.cuh"
#include "core/elements.cuh"
#include "core/load.cuh"

struct SplitMatrix {
    const u32 *rows, *cols;
    Length len;
    const u64* splitters;
    Length splitter_count;

    DEVICE u64 position(u64 i) const { return u64(rows[i]) << 32 | cols[i]; }
};

struct FindPartsArgs {
    SplitMatrix split;
    u32 *parts, *indices;
    u32 row_count, col_count;
};

DEVICE void label(const Step& step, const FindPartsArgs& args) {
    const SplitMatrix& split = args.split;
    const u32 splitter_count = split.splitter_count.get();
    map_elements(
        split.len.get(), [&](u64 i) { return split.position(i); },
        [&](u64 i, u64 position) {
            const bool in_range = position >> 32 < args.row_count && u32(position) < args.col_count;
            const MatrixShape shape{args.row_count, args.col_count};
            if (!in_range) step.fail(u32(i), FAULT_OUT_OF_RANGE, shape.excess_of(position >> 32, u32(position)));
            const auto at_or_before = [&](u32 k) { return load_global(split.splitters + k) <= position; };
            args.parts[i] = partition_point(0, splitter_count, at_or_before);
            args.indices[i] = u32(i);
        });
}

struct FindCutsArgs {
    SplitMatrix split;
    u32* cuts;
};

// Grouped entries need not be sorted: all those below a splitter come first, which is enough for a binary search.
DEVICE void cut(const Step&, const FindCutsArgs& args) {
    const SplitMatrix& split = args.split;
    const u32 len = split.len.get();
    map_elements(
        split.splitter_count.get(), [&](u64 k) { return split.splitters[k]; },
        [&](u64 k, u64 splitter) {
            args.cuts[k] = partition_point(0, len, [&](u32 i) { return split.position(i) < splitter; });
        });
}

MAP_KERNEL(find_parts, FindPartsArgs, label)
MAP_KERNEL(find_cuts, FindCutsArgs, cut)
