// Copying a value as it is.
#pragma once

#include "core/elements.cuh"
#include "core/room.cuh"

struct CopiedPart {
    Move elements;
    Length len;
    usize row_len;
};

// The parts of one value, or of several that have no reservation.
struct CopyArgs {
    CopiedPart parts[3];
    Length len;  // What must fit in the room.
    Room room;
};

DEVICE void copy(const Step& step, const CopyArgs& args) {
    if (blockIdx.x == 0 && threadIdx.x == 0) args.room.claim(step, args.len.get());
    if (!args.room.holds(args.len.get())) return;
#pragma unroll 1
    for (u32 number = 0; number < 3; ++number) {
        const CopiedPart& part = args.parts[number];
        const u64 count = part.len.get() * part.row_len;
        part.elements.typed([&](auto from, auto to) { fill_elements(to, count, [&](u64 i) { return from[i]; }); });
    }
}
