// Flags entries, for a scan and a compaction to act on.
#include "core/elements.cuh"
#include "core/number.cuh"
#include "support/marks.cuh"

struct MarkRunsArgs {
    Keys keys;
    Length len;
    Nullable<const u8> tags;  // Null to flag every run.
    u8* flags;
};

// With tags it also checks the order, since it has the keys at hand.
DEVICE void mark_runs(const Step& step, const MarkRunsArgs& args) {
    const u32 len = args.len.get();
    if (!args.tags) return fill_elements(args.flags, len, [&](u32 i) -> u8 { return starts_run(args.keys, i); });
    const auto fault_and_flag = [&](u32 i) {
        return order_fault(args.keys, args.tags, false, i) << 1 | starts_intersection(args.keys, args.tags, len, i);
    };
    map_elements(len, fault_and_flag, [&](u32 i, u32 both) {
        if (both >> 1) step.fail(i, both >> 1);
        args.flags[i] = both & 1;
    });
}

struct MarkNonzeroArgs {
    const void* values;
    Length len;
    u8* flags;
    f64 threshold;
    u32 dtype;
};

DEVICE void mark_values(const Step&, const MarkNonzeroArgs& args) {
    with_number(args.dtype, [&](auto type) {
        using T = decltype(type);
        map_elements(
            args.len.get(), [&](u64 i) { return static_cast<const T*>(args.values)[i]; },
            [&](u64 i, T value) { args.flags[i] = !is_within(args.dtype, value, args.threshold); });
    });
}

MAP_KERNEL(mark_keys, MarkRunsArgs, mark_runs)
MAP_KERNEL(mark_nonzero, MarkNonzeroArgs, mark_values)
