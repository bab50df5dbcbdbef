// The memory that is reserved for a result whose size only the data knows.
#pragma once

#include "core/step.cuh"

struct Room {
    Nullable<u64> need;  // Tells the host the most that was claimed. Null if every result fits.
    u32 capacity;

    DEVICE bool holds(u64 entries) const { return !need || entries <= capacity; }

    // Records that `entries` are needed. If they do not fit, later kernels skip and the host reruns the plan with more
    // room. One thread calls this.
    DEVICE bool claim(const Step& step, u64 entries) const {
        if (need) atomicMax(need, entries);
        if (!holds(entries)) step.fail(~0u, HALT_NO_ROOM);
        return holds(entries);
    }
};
