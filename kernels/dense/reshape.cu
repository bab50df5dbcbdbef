// Counts the rows of a reshaped array. Its elements stay where they are.
#include "support/encoding.cuh"

struct CountRowsArgs {
    Count elements;
    u32 row_len;
    u32* rows;
};

DEVICE void count(const Step& step, const CountRowsArgs& args) {
    if (threadIdx.x > 0) return;
    const u32 elements = args.elements.get(), rows = elements / args.row_len;
    *args.rows = rows;
    if (rows * args.row_len < elements) step.fail(rows * args.row_len, FAULT_UNMATCHED);
}

KERNEL(count_reshaped_rows, CountRowsArgs, 32, 1, count)
