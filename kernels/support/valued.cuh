// The values of an operand, and where their changed copies go.
#pragma once

#include "core/step.cuh"

struct Change {
    const void* from;
    void* to;
    Length len;
    u32 width;  // Values for each unit of `len`.
    u32 dtype;

    DEVICE u64 count() const { return u64(len.get()) * width; }
};
