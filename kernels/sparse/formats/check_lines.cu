// Checks that offsets and indices from elsewhere form a CSR matrix.
#include "core/block.cuh"
#include "core/indices.cuh"

struct CheckLinesArgs {
    const u32 *offsets, *indices;
    Length offsets_len, len;
    Scalar width;
};

DEVICE void offsets_rise(const Step& step, const CheckLinesArgs& args) {
    const u32 last = args.offsets_len.get() - 1;
    for_each_index(args.offsets_len.get(), [&](u32 i) {
        const u32 offset = args.offsets[i];
        const auto fail = [&](u32 rule, u32 limit) { step.fail(i, FAULT_BAD_OFFSET, excess(rule, offset, limit)); };
        if (i == 0 && offset != 0) fail(RULE_EQUAL, 0);
        else if (i > 0 && offset < args.offsets[i - 1]) fail(RULE_AT_LEAST, args.offsets[i - 1]);
        else if (i == last && offset != args.len.get()) fail(RULE_EQUAL, args.len.get());
    });
}

// An index may fail to rise only where a line starts.
DEVICE void indices_rise(const Step& step, const CheckLinesArgs& args) {
    const u32 width = args.width.get<u32>(), last = args.offsets_len.get() - 1;
    for_each_index(args.len.get(), [&](u32 entry) {
        const u32 index = args.indices[entry];
        if (index >= width) return step.fail(entry, FAULT_OUT_OF_RANGE, excess(RULE_COLUMN, index, width));
        if (entry == 0 || args.indices[entry - 1] < index) return;
        if (args.offsets[partition_point(0, last, [&](u32 line) { return args.offsets[line] < entry; })] == entry) return;
        step.fail(entry, args.indices[entry - 1] == index ? FAULT_DUPLICATE : FAULT_UNSORTED);
    });
}

INDEX_KERNEL(check_offsets, CheckLinesArgs, offsets_rise)
INDEX_KERNEL(check_line_indices, CheckLinesArgs, indices_rise)
