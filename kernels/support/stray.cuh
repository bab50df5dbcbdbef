// The first index out of range that a thread meets. It is reported after the thread's loop, since a call inside would keep
// the loads from overlapping, and lanes that part at a call do not meet again in the loop.
#pragma once

#include "core/step.cuh"

struct FirstStray {
    u32 entry = ~0u;

    DEVICE void note(u32 stray) { entry = min(entry, stray); }

    DEVICE void report(const Step& step, u32 rule, const u32* indices, u32 limit) const {
        if (entry != ~0u) step.fail(entry, FAULT_OUT_OF_RANGE, excess(rule, indices[entry], limit));
    }
};
