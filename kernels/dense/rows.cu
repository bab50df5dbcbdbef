// Copying an array into rows of a dense array.
#include "core/elements.cuh"

struct WriteRowsArgs {
    Move elements;  // From the array to the first of all the rows.
    u32 row_len;
    Scalar first;
    u32 count;
    Length rows;
};

DEVICE void write_rows(const Step& step, const WriteRowsArgs& args) {
    const u32 first = args.first.get<u32>(), rows = args.rows.get();
    if (u64(first) + args.count > rows) return step.fail(0, FAULT_OUT_OF_RANGE, excess(RULE_ROW, first, rows));
    args.elements.typed([&](auto from, auto to) {
        fill_elements(to + first * args.row_len, args.count * args.row_len, [&](u32 i) { return from[i % args.row_len]; });
    });
}

MAP_KERNEL(write_rows_of_dense, WriteRowsArgs, write_rows)
