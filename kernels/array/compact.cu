// Keeps the entries that are flagged, or whose values are above a threshold.
#include "core/compact.cuh"
#include "core/number.cuh"

struct CompactArgs {
    Compaction compaction;
    const void* criteria;  // Flags, or values.
    f64 threshold;
    u32 dtype;
};

DEVICE void compact_flagged(const Step& step, const CompactArgs& args) {
    const u8* flags = static_cast<const u8*>(args.criteria);
    compact(step, args.compaction, [&](u32 i) { return flags[i]; }, [](u8 flag) { return flag != 0; });
}

template <class T>
DEVICE void compact_nonzero(const Step& step, const CompactArgs& args) {
    const T* values = static_cast<const T*>(args.criteria);
    compact(step, args.compaction, [&](u32 i) { return values[i]; },
            [&](T value) { return !is_within(args.dtype, value, args.threshold); });
}

COMPACT_KERNEL(compact_bool, CompactArgs, compact_flagged)
#define COMPACT_NONZERO(T) COMPACT_KERNEL(compact_##T, CompactArgs, compact_nonzero<T>)
FOR_EACH_NUMBER(COMPACT_NONZERO)
