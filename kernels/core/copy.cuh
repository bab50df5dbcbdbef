// Copying a value as it is.
#pragma once

#include "core/elements.cuh"
#include "core/room.cuh"

struct CopyArgs {
    Move parts[3];
    Length len;
    usize row_len;
    usize offsets;  // The elements in the first part of a compressed matrix. Zero for any other value.
    Room room;
};

DEVICE void copy(const Step& step, const CopyArgs& args) {
    if (blockIdx.x == 0 && threadIdx.x == 0) args.room.claim(step, args.len.get());
    if (!args.room.holds(args.len.get())) return;
#pragma unroll 1
    for (u32 part = 0; part < 3; ++part) {
        const u64 count = part == 0 && args.offsets ? args.offsets : args.len.get() * args.row_len;
        args.parts[part].typed([&](auto from, auto to) { fill_elements(to, count, [&](u64 i) { return from[i]; }); });
    }
}
