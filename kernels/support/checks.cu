// Checks what no earlier op has proved, ahead of a kernel that relies on it.
#include "core/elements.cuh"
#include "support/marks.cuh"

// Fails each entry for which `fault_of` is not zero. `excess_of` is for faults that have a limit.
template <class FaultOf, class ExcessOf>
DEVICE void check_each(const Step& step, u32 len, FaultOf fault_of, ExcessOf excess_of) {
    map_elements(len, fault_of, [&](u32 i, u32 fault) {
        if (fault) step.fail(i, fault, excess_of(i));
    });
}

struct CheckLengthsArgs {
    Length parts[2], whole;
};

DEVICE void lengths(const Step& step, const CheckLengthsArgs& args) {
    const u32 a = args.parts[0].get() + args.parts[1].get(), b = args.whole.get();
    if (a != b) step.fail(min(a, b), FAULT_UNMATCHED);
}

struct CheckAtMostArgs {
    Length len;
    u32 most;
};

DEVICE void at_most(const Step& step, const CheckAtMostArgs& args) {
    const u32 len = args.len.get();
    if (len > args.most) step.fail(args.most, FAULT_BEYOND_CAPACITY, excess(RULE_SIZE, len, args.most));
}

struct CheckOrderArgs {
    Keys keys;
    Length len;
    Nullable<const u8> tags;
    Flag unique;
};

DEVICE void order(const Step& step, const CheckOrderArgs& args) {
    const auto fault_of = [&](u32 i) { return order_fault(args.keys, args.tags, args.unique, i); };
    check_each(step, args.len.get(), fault_of, [](u32) { return Excess{}; });
}

struct CheckEntriesArgs {
    const u32 *rows, *cols;
    Length len, row_count, col_count;
    Flag any_order;
};

DEVICE void entries(const Step& step, const CheckEntriesArgs& args) {
    const u32 row_count = args.row_count.get(), col_count = args.col_count.get();
    const auto position = [&](u32 i) { return u64(args.rows[i]) << 32 | args.cols[i]; };
    check_each(step, args.len.get(), [&](u32 i) -> u32 {
        const u64 previous = position(i - (i > 0)), own = position(i);
        if (own >> 32 >= row_count || u32(own) >= col_count) return FAULT_OUT_OF_RANGE;
        return args.any_order || i == 0 || previous < own ? 0 : previous > own ? FAULT_UNSORTED : FAULT_DUPLICATE;
    }, [&](u32 i) { return MatrixShape{row_count, col_count}.excess_of(args.rows[i], args.cols[i]); });
}

struct CheckPositionsArgs {
    const u32* positions;
    Length len;
    Nullable<const u8> flags;  // The flags themselves, the tags of an intersection, or null.
    Keys keys;                 // Of width zero if `flags` are the flags themselves.
};

// Each position must be the one before plus that entry's flag, which makes them the exclusive scan of the flags.
DEVICE void positions(const Step& step, const CheckPositionsArgs& args) {
    const u32 len = args.len.get();
    const auto flag = [&](u32 i) -> u32 {
        if (!args.keys.width) return args.flags[i];
        return args.flags ? starts_intersection(args.keys, args.flags, len, i) : starts_run(args.keys, i);
    };
    const auto expected = [&](u32 i) -> u32 { return i ? args.positions[i - 1] + flag(i - 1) : 0; };
    check_each(
        step, len, [&](u32 i) -> u32 { return args.positions[i] == expected(i) ? 0 : FAULT_BAD_POSITION; },
        [&](u32 i) { return excess(RULE_EQUAL, args.positions[i], expected(i)); });
}

KERNEL(check_lengths, CheckLengthsArgs, 32, 1, lengths)
KERNEL(check_at_most, CheckAtMostArgs, 32, 1, at_most)
MAP_KERNEL(check_order, CheckOrderArgs, order)
MAP_KERNEL(check_entries, CheckEntriesArgs, entries)
MAP_KERNEL(check_positions, CheckPositionsArgs, positions)
