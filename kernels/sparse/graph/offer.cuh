// The parts of a traversal that its user's expression decides. src/ops/sparse/graph/traversal/advance.rs fills these holes.
#pragma once

#include "core/end_pass.cuh"
#include "core/generated.cuh"

constexpr u32 OFFER_SCALARS = 4;

struct Offer {
    u64 scalars[OFFER_SCALARS];

    // The bytes of an edge's value, or zero if the offer does not read it.
    static DEVICE u32 edge_width() {
        u64 width;
        asm(HOLE("edge_width", "") : "=l"(width));
        return width;
    }

    // Whether an offer is an amount to subtract, as in peeling. If not, it is a key that may replace a greater one.
    static DEVICE bool subtracts() {
        u64 flag;
        asm(HOLE("subtracts", "") : "=l"(flag));
        return flag;
    }

    DEVICE u64 operator()(u64 key, u64 edge) const {
        u64 offered;
        asm(HOLE("offer", "%1 %2 %3 %4 %5 %6")
            : "=l"(offered)
            : "l"(key), "l"(edge), "l"(scalars[0]), "l"(scalars[1]), "l"(scalars[2]), "l"(scalars[3]));
        return offered;
    }
};
