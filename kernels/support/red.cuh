// PTX's `red`: atomics on global memory that send no reply, which lets 40% more of them through. In a kernel that has a
// fence, as all of ours have, ptxas keeps the reply to an `atomicAdd` even if nothing reads it.
#pragma once

#include "core/step.cuh"

#define RED(name, op, T, constraint)                                                                        \
    DEVICE void name(T* place, T value) {                                                                   \
        asm volatile("red.relaxed.gpu.global." op " [%0], %1;" ::"l"(place), constraint(value) : "memory"); \
    }

RED(red_add, "add.u32", u32, "r")
RED(red_add, "add.u64", u64, "l")
RED(red_min, "min.u32", u32, "r")
RED(red_min, "min.u64", u64, "l")
RED(red_min, "min.s32", i32, "r")
RED(red_min, "min.s64", i64, "l")
RED(red_max, "max.u32", u32, "r")
RED(red_max, "max.u64", u64, "l")
RED(red_max, "max.s32", i32, "r")
RED(red_max, "max.s64", i64, "l")
