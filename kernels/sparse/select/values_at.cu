// Looks positions up in a sorted matrix.
#include "core/block.cuh"
#include "core/elements.cuh"
#include "core/indices.cuh"
#include "sparse/live/layers.cuh"

struct ValuesAtArgs {
    const u32 *stored_lines, *stored_indices;  // The first are offsets if the matrix is compressed.
    Length stored;
    Changes changes;  // Of a live matrix, whose base those arrays are.
    const u32 *lines, *indices;
    Length len;
    Move values;
    Scalar absent;
    u32 line_count, line_len;
    u32 stored_line_count;  // A live matrix's base may have fewer.
    Flag is_compressed;
    MatrixShape shape;
};

DEVICE bool find(const ValuesAtArgs& args, u32 line, u32 index, u32& entry) {
    if (line >= args.stored_line_count) return false;
    const auto line_of = [&](u32 entry) { return args.is_compressed ? line : args.stored_lines[entry]; };
    const u32 end = args.is_compressed ? args.stored_lines[line + 1] : args.stored.get();
    entry = partition_point(args.is_compressed ? args.stored_lines[line] : 0, end, [&](u32 entry) {
        return line_of(entry) != line ? line_of(entry) < line : args.stored_indices[entry] < index;
    });
    return entry < end && line_of(entry) == line && args.stored_indices[entry] == index;
}

DEVICE void look_up(const Step& step, const ValuesAtArgs& args) {
    for_each_index(args.len.get(), [&](u32 i) {
        const u32 line = args.lines[i], index = args.indices[i];
        if (line >= args.line_count || index >= args.line_len) {
            return step.fail(i, FAULT_OUT_OF_RANGE, args.shape.excess_of(line, index));
        }
        Stored source{args.changes.rank_of<1>(line, index), true};
        source.is_change = args.changes.is_at(source.index, line, index);
        const bool is_stored = source.is_change ? args.changes.links[source.index].is_stored() : find(args, line, index, source.index);
        args.values.typed([&](auto from, auto to) {
            if (is_stored) to[i] = *source.among(from, args.changes.values);
            else args.absent.store_to(to + i);
        });
    });
}

INDEX_KERNEL(values_at, ValuesAtArgs, look_up)
