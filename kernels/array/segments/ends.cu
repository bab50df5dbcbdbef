// Finds, or checks, where each segment of a list ends.
#include "core/compact.cuh"
#include "core/keys.cuh"

struct RunEndsArgs {
    Compaction compaction;  // With nothing to move.
    const void* keys;
    Keys out_keys;
    u32* ends;
};

// Lists each run of equal keys in a sorted array.
template <class Key>
DEVICE void run_ends(const Step& step, const RunEndsArgs& args) {
    const Key* keys = static_cast<const Key*>(args.keys);
    const u32 last = args.compaction.len.get() - 1;
    compact(
        step, args.compaction, [&](u32 i) { return keys[i] ^ keys[min(i + 1, last)] | Key(i == last); },
        [](Key difference) { return difference != 0; },
        [&](u32 position, u32 i) {
            args.out_keys.store(position, keys[i]);
            args.ends[position] = i + 1;
        });
}

struct CheckEndsArgs {
    const u32* ends;
    Length count, len;
};

DEVICE void check(const Step& step, const CheckEndsArgs& args) {
    const u32 count = args.count.get(), len = args.len.get(), end = count ? args.ends[count - 1] : 0;
    if (end != len && blockIdx.x == 0 && threadIdx.x == 0) step.fail(min(end, len), FAULT_UNMATCHED);
    if (end != len) return;
    map_elements(
        count, [&](u64 i) { return uint2{args.ends[i - (i > 0)], args.ends[i]}; },
        [&](u32 i, uint2 edges) {
            if (edges.x > edges.y) step.fail(i, FAULT_UNSORTED);
        });
}

COMPACT_KERNEL(run_ends_u32, RunEndsArgs, run_ends<u32>)
COMPACT_KERNEL(run_ends_u64, RunEndsArgs, run_ends<u64>)
MAP_KERNEL(check_ends, CheckEndsArgs, check)
