// The histogram of an array.
#include "core/block.cuh"
#include "core/elements.cuh"
#include "support/red.cuh"
#include "support/stray.cuh"

// Each block counts this many of the first bins in shared memory.
constexpr u32 BLOCK_BINS = 4096;

struct HistogramArgs {
    const u32* values;
    Length len;
    u32* counts;  // All zero.
    u32 bins;
};

DEVICE void count(const Step& step, const HistogramArgs& args) {
    __shared__ u32 counts[BLOCK_BINS];
    const u32 own_bins = min(args.bins, BLOCK_BINS);
    for (u32 bin = threadIdx.x; bin < own_bins; bin += MAP_THREADS) counts[bin] = 0;
    __syncthreads();
    FirstStray stray;
    map_elements(
        args.len.get(), [&](u32 i) { return __ldcs(args.values + i); },
        [&](u32 i, u32 bin) {
            const bool is_global = (bin >= own_bins) & (bin < args.bins);
            const u32 lanes = __ballot_sync(__activemask(), is_global);
            if (bin >= args.bins) stray.note(i);
            if (bin < own_bins) atomicAdd(counts + bin, 1);
            if (is_global) {
                const u32 peers = __match_any_sync(lanes, bin);
                if (lanes_before(peers) == 0) red_add(args.counts + bin, __popc(peers));
            }
        });
    stray.report(step, RULE_VALUE, args.values, args.bins);
    __syncthreads();
    for (u32 bin = threadIdx.x; bin < own_bins; bin += MAP_THREADS) {
        if (counts[bin]) red_add(args.counts + bin, counts[bin]);
    }
}

MAP_KERNEL(histogram, HistogramArgs, count)
