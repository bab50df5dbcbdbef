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

DEVICE void mark_runs(const Step&, const MarkRunsArgs& args) {
    const u32 len = args.len.get();
    fill_elements(args.flags, len, [&](u32 i) -> u8 {
        return args.tags ? starts_intersection(args.keys, args.tags, len, i) : starts_run(args.keys, i);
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
