// From a sparse matrix to a dense one, and back.
#include "core/compact.cuh"

struct ScatterArgs {
    const u32 *rows, *cols;
    Length len;
    Move values;
    u32 col_count;
};

template <class T>
struct Entry {
    u32 cell;
    T value;
};

template <class T>
DEVICE void scatter_as(const ScatterArgs& args, const T* values, T* cells) {
    map_elements(
        args.len.get(), [&](u64 i) { return Entry<T>{args.rows[i] * args.col_count + args.cols[i], values[i]}; },
        [&](u64, Entry<T> entry) { cells[entry.cell] = entry.value; });
}

DEVICE void scatter(const Step&, const ScatterArgs& args) {
    args.values.typed([&](auto values, auto cells) { scatter_as(args, values, cells); });
}

struct CountCellsArgs {
    Length rows;
    u32* cells;
    u32 col_count;
};

DEVICE void multiply_sides(const Step&, const CountCellsArgs& args) {
    if (threadIdx.x == 0) *args.cells = args.rows.get() * args.col_count;
}

struct CollectArgs {
    Compaction compaction;  // Of the values.
    const u8* flags;
    u32 *rows, *cols;
    u32 col_count;
};

DEVICE void collect(const Step& step, const CollectArgs& args) {
    compact(
        step, args.compaction, [&](u32 cell) { return args.flags[cell]; }, [](u8 flag) { return flag != 0; },
        [&](u32 entry, u32 cell) { args.rows[entry] = cell / args.col_count, args.cols[entry] = cell % args.col_count; });
}

MAP_KERNEL(scatter_entries, ScatterArgs, scatter)
KERNEL(count_cells, CountCellsArgs, 32, 1, multiply_sides)
COMPACT_KERNEL(collect_entries, CollectArgs, collect)
