// Reducing many values in the one order that every backend uses: fold each 32 left to right, counted from the first,
// then do the same to those results until one is left. src/ops/support/fold.rs is its twin.
#pragma once

#include "core/block.cuh"
#include "core/number.cuh"

constexpr u32 REDUCE_SUM = 0;
constexpr u32 REDUCE_MIN = 1;
constexpr u32 REDUCE_MAX = 2;
constexpr u32 REDUCE_FIRST = 3;
constexpr u32 REDUCE_LAST = 4;
constexpr u32 REDUCE_UNSIGNED_MIN = 5;
constexpr u32 REDUCE_UNSIGNED_MAX = 6;

constexpr u32 FOLD_WIDTH = 32;
// What a warp folds at once: two levels of the tree.
constexpr u32 FOLD_CHUNK = FOLD_WIDTH * FOLD_WIDTH;

template <class Wide>
DEVICE Wide reduce_pair(u32 reduce, Wide left, Wide right) {
    if (reduce == REDUCE_SUM) return Arithmetic<Wide>::plus(left, right);
    if (reduce == REDUCE_MIN) return Arithmetic<Wide>::least(left, right);
    if (reduce == REDUCE_MAX) return Arithmetic<Wide>::greatest(left, right);
    if constexpr (MAY_BE_UNSIGNED<Wide>) {
        using Unsigned = typename Arithmetic<Wide>::Unsigned;
        if (reduce == REDUCE_UNSIGNED_MIN) return Unsigned(left) < Unsigned(right) ? left : right;
        if (reduce == REDUCE_UNSIGNED_MAX) return Unsigned(left) > Unsigned(right) ? left : right;
    }
    return reduce == REDUCE_FIRST ? left : right;
}

// Folds `load(first)` and what follows it, 1 to FOLD_WIDTH values in all.
template <class Load>
DEVICE auto fold_in_thread(u32 reduce, u32 first, u32 count, Load load) {
    auto folded = load(first);
#pragma unroll 1
    for (u32 i = 1; i < count; ++i) folded = reduce_pair(reduce, folded, load(first + i));
    return folded;
}

// Folds any positive number of values. The whole warp calls it with equal arguments, and every lane gets the result.
template <class Load>
__device__ __noinline__ auto fold_in_warp(u32 reduce, u32 first, u32 count, Load load) {
    using Wide = decltype(load(first));
    constexpr u32 LEVELS = 5;  // Above a chunk, for 2^32 values.
    Wide open[LEVELS], folded{};
    const u32 last_chunk = (count - 1) / FOLD_CHUNK;
    for (u32 chunk = 0; chunk <= last_chunk; ++chunk) {
        const u32 len = min(FOLD_CHUNK, count - chunk * FOLD_CHUNK), offset = lane_id() * FOLD_WIDTH;
        Wide own{};
        if (offset < len) own = fold_in_thread(reduce, first + chunk * FOLD_CHUNK + offset, min(FOLD_WIDTH, len - offset), load);
        folded = fold_in_thread(reduce, 0, (len - 1) / FOLD_WIDTH + 1, [&](u32 lane) { return from_lane(own, lane); });

        // Carry upward, like an odometer, through each level whose group this chunk completes.
#pragma unroll 1
        for (u32 level = 0, index = chunk; level < LEVELS; ++level, index /= FOLD_WIDTH) {
            folded = open[level] = index % FOLD_WIDTH == 0 ? folded : reduce_pair(reduce, open[level], folded);
            if (chunk < last_chunk ? index % FOLD_WIDTH < FOLD_WIDTH - 1 : index < FOLD_WIDTH) break;
        }
    }
    return folded;
}

// Folds a range of values for each lane, which may be empty, and rounds to their type. The whole warp calls it.
template <class ValueAt>
DEVICE auto fold_each(u32 reduce, u32 first, u32 count, ValueAt value_at) {
    using T = decltype(value_at(0));
    const auto load = [value_at](u32 i) { return typename Arithmetic<T>::Wide(value_at(i)); };
    T folded = count > 0 ? value_at(first) : T{};
    if (__all_sync(ALL_LANES, count <= 1)) return folded;
    if (count > 1 && count <= FOLD_WIDTH) folded = T(fold_in_thread(reduce, first, count, load));
    for (u32 lanes = __ballot_sync(ALL_LANES, count > FOLD_WIDTH); lanes; lanes &= lanes - 1) {
        const u32 lane = __ffs(lanes) - 1;
        const T value = T(fold_in_warp(reduce, from_lane(first, lane), from_lane(count, lane), load));
        if (lane_id() == lane) folded = value;
    }
    return folded;
}
