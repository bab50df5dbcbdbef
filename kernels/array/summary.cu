// The maximum and the histogram of an array.
#include "core/block.cuh"
#include "core/elements.cuh"
#include "support/ranking.cuh"

// Each block counts this many of the first bins in shared memory.
constexpr u32 BLOCK_BINS = 4096;

struct MaxArgs {
    Move elements;  // To the result.
    Length len;
    u32 dtype;
    u64* greatest;
    u32* finished;
};

template <class Bits>
DEVICE void find_max(const MaxArgs& args, const Bits* elements, Bits* result) {
    __shared__ u64 in_block;
    if (threadIdx.x == 0) in_block = 0;
    __syncthreads();
    const Ranking ranking = Ranking::of(args.dtype);
    u64 greatest = 0;
    map_elements(
        args.len.get(), [&](u64 i) { return elements[i]; },
        [&](u64, Bits bits) { greatest = max(greatest, ranking.rank(bits)); });
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        greatest = max(greatest, __shfl_xor_sync(ALL_LANES, greatest, distance));
    }
    if (lane_id() == 0) atomicMax(&in_block, greatest);
    __syncthreads();

    if (threadIdx.x > 0) return;
    atomicMax(args.greatest, in_block);
    __threadfence();
    if (atomicAdd(args.finished, 1) + 1 < gridDim.x) return;
    __threadfence();
    *result = Bits(ranking.bits(__ldcg(args.greatest)));
}

DEVICE void maximum(const Step& step, const MaxArgs& args) {
    if (args.len.get() == 0) return step.fail(0, FAULT_EMPTY);
    args.elements.typed([&](auto elements, auto result) {
        if constexpr (sizeof(*result) <= sizeof(u64)) find_max(args, elements, result);
    });
}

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

MAP_KERNEL(reduce_max, MaxArgs, maximum)
MAP_KERNEL(histogram, HistogramArgs, count)
