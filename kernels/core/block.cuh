// Scans and searches by the threads of one warp or block.
#pragma once

#include "core/step.cuh"

constexpr unsigned WARP = 32;
constexpr unsigned ALL_LANES = ~0u;

DEVICE u32 lane_id() { return threadIdx.x % WARP; }
DEVICE u32 warp_id() { return threadIdx.x / WARP; }

// How many indices lie in [first, end).
DEVICE u32 remaining(u32 first, u32 end) { return end - min(first, end); }

// This thread's first element, when a block writes elements from `position` on, a block's worth at a time. Each warp's
// share then starts on a cache line, where `threadIdx.x` would leave a part of a sector at both its ends.
template <u32 THREADS>
DEVICE u32 first_aligned(u32 position) {
    static_assert((THREADS & (THREADS - 1)) == 0);
    return (threadIdx.x - position % WARP) % THREADS;
}

// How many of the lanes in `mask` come before this one.
DEVICE u32 lanes_before(u32 mask) { return __popc(mask & ((1u << lane_id()) - 1)); }

// Lane `from`'s copy of a value of any type.
template <class T>
DEVICE T from_lane(T value, u32 from) {
    u32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
    for (u32& word : words) word = __shfl_sync(ALL_LANES, word, from);
    memcpy(&value, words, sizeof(T));
    return value;
}

template <class T>
DEVICE T warp_inclusive_sum(T value) {
#pragma unroll
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane_id() >= distance) value += earlier;
    }
    return value;
}

DEVICE u32 warp_sum(u32 value) { return __reduce_add_sync(ALL_LANES, value); }
DEVICE u64 warp_sum(u64 value) { return from_lane(warp_inclusive_sum(value), WARP - 1); }

template <class T>
struct Scanned {
    T before;  // The sum over earlier threads, or earlier warps.
    T total;
};

// Scans one value per warp, taken from its last lane. Contains a barrier, and needs another before the next call.
template <class T>
DEVICE Scanned<T> scan_warps(T warp_total) {
    __shared__ T totals[WARP];
    if (lane_id() == WARP - 1) totals[warp_id()] = warp_total;
    __syncthreads();
    const T total = lane_id() < blockDim.x / WARP ? totals[lane_id()] : 0;
    return {warp_sum(lane_id() < warp_id() ? total : 0), warp_sum(total)};
}

// Scans one value a thread, with the barriers of `scan_warps`.
template <class T>
DEVICE Scanned<T> scan_block(T value) {
    const T inclusive = warp_inclusive_sum(value);
    const Scanned<T> warps = scan_warps(inclusive);
    return {warps.before + inclusive - value, warps.total};
}

// Whether this block is the last of `blocks` to get here, and so can read what the others wrote. Contains barriers.
DEVICE bool is_last_to_arrive(u32* arrivals, u32 blocks) {
    __syncthreads();
    u32 earlier = 0;
    if (threadIdx.x == 0) asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(earlier) : "l"(arrivals) : "memory");
    return __syncthreads_or(threadIdx.x == 0 && earlier + 1 == blocks);
}

// The first index in [begin, end) at which `holds` is false, or `end`. It must hold on a prefix of the range.
template <class Predicate>
DEVICE u32 partition_point(u32 begin, u32 end, Predicate holds) {
    while (begin < end) {
        const u32 middle = begin + (end - begin) / 2;
        if (holds(middle)) begin = middle + 1;
        else end = middle;
    }
    return begin;
}

// N searches of one range, where `holds(i, index)` is the predicate of search i. They take the same steps, so that their
// loads overlap.
template <u32 N, class Predicate>
DEVICE void partition_points(u32 (&points)[N], u32 begin, u32 end, Predicate holds) {
    for (u32& point : points) point = begin;
#pragma unroll 1
    for (u32 span = end - begin; span > 0; span /= 2) {
        const u32 stride = span - span / 2;
#pragma unroll
        for (u32 i = 0; i < N; ++i) points[i] += holds(i, points[i] + stride - 1) ? stride : 0;
    }
}

// `partition_point` by galloping search, which is fast when the answer is near `begin`.
template <class Predicate>
DEVICE u32 gallop(u32 begin, u32 end, Predicate holds) {
    u64 stride = 1;
    for (; stride <= end - begin && holds(begin + u32(stride - 1)); stride *= 2) begin += u32(stride);
    return partition_point(begin, u32(min(u64(end), begin + stride - 1)), holds);
}

// `partition_point` by LANES adjacent lanes that pass equal arguments: fewer memory round trips, but more traffic.
template <u32 LANES, class Predicate>
DEVICE u32 group_partition_point(u32 begin, u32 end, Predicate holds) {
    const u32 member = lane_id() % LANES;
    const u32 group = (ALL_LANES >> (WARP - LANES)) << (lane_id() - member);
    while (begin < end) {
        const u32 stride = (end - begin) / (LANES + 1) + 1;
        const u64 probe = begin + u64(member + 1) * stride - 1;
        const u32 passed = __popc(__ballot_sync(group, probe < end && holds(u32(probe))) & group);
        begin += passed * stride;
        if (passed < LANES) end = u32(min(u64(end), u64(begin) + stride - 1));
    }
    return begin;
}

// `partition_point` by a warp, whose first probes fan out exponentially from `guess`. A good guess saves round trips.
template <class Predicate>
DEVICE u32 warp_partition_point_near(u32 begin, u32 end, u32 guess, Predicate holds) {
    constexpr u32 HALF = WARP / 2;
    const i64 probe =
        lane_id() < HALF ? i64(guess) - (HALF << (HALF - 1 - lane_id())) : i64(guess) + (HALF << (lane_id() - HALF));
    const bool passes = probe < begin || (probe < end && holds(u32(probe)));
    const u32 later = __reduce_max_sync(ALL_LANES, passes && probe >= begin ? u32(probe) + 1 : begin);
    const u32 earlier = __reduce_min_sync(ALL_LANES, !passes && probe < end ? u32(probe) : end);
    // Keys that have failed a check may be out of order.
    return group_partition_point<WARP>(min(later, earlier), earlier, holds);
}
