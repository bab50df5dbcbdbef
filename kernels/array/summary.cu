// The histogram of an array.
#include "core/block.cuh"
#include "core/elements.cuh"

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
    map_elements(
        args.len.get(), [&](u32 i) { return args.values[i]; },
        [&](u32 i, u32 bin) {
            if (bin >= args.bins) return step.fail(i, FAULT_OUT_OF_RANGE, excess(RULE_VALUE, bin, args.bins));
            if (bin < own_bins) return void(atomicAdd(counts + bin, 1));
            const u32 peers = __match_any_sync(__activemask(), bin);
            if (lanes_before(peers) == 0) atomicAdd(args.counts + bin, __popc(peers));
        });
    __syncthreads();
    for (u32 bin = threadIdx.x; bin < own_bins; bin += MAP_THREADS) {
        if (counts[bin]) atomicAdd(args.counts + bin, counts[bin]);
    }
}

MAP_KERNEL(histogram, HistogramArgs, count)
