// A warp's part of a list, which it takes with an item a lane. All the warps get even shares.
#pragma once

#include "core/block.cuh"

struct Shares {
    u64 first, stride;
    u32 share, count;

    // A warp with fewer items than `fewest` would mostly waste instructions.
    DEVICE Shares(u32 warp, u32 warps, u32 count, u32 fewest) : count(count) {
        const u32 each = remaining(1, count) / warps + 1, turns = (each + WARP - 1) / WARP;
        share = max(fewest, (each + turns - 1) / turns);
        first = warp * share, stride = warps * share;
    }

    DEVICE bool remain() const { return first < count; }
    DEVICE bool has_item() const { return lane_id() < share && first + lane_id() < count; }
    DEVICE u32 item() const { return first + lane_id(); }
    DEVICE void advance() { first += stride; }
};
