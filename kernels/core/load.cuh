// Loading global memory in batches.
#pragma once

#include "core/step.cuh"

// Loads data that this kernel does not write, through the L1 cache. nvcc leaves the load where it is, whereas it may
// sink a plain `*from` into the branch that uses the value, so that each load of a batch waits for the one before.
//
// Use this in place of `__ldg`, whose data nothing may write during the kernel's whole life. A kernel that starts early
// is already alive while the one before it writes its operands. The build refuses such loads.
template <class T>
DEVICE T load_global(const T* from) {
    static_assert(sizeof(T) == alignof(T) && sizeof(T) <= 16, "one instruction must load it");
    T value;
    if constexpr (sizeof(T) == 16) {
        uint4 bits;
        asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
                     : "l"(from));
        memcpy(&value, &bits, sizeof(T));
    } else if constexpr (sizeof(T) == 8) {
        u64 bits;
        asm volatile("ld.global.u64 %0, [%1];" : "=l"(bits) : "l"(from));
        memcpy(&value, &bits, sizeof(T));
    } else {
        u32 bits;
        asm volatile("ld.global.u%2 %0, [%1];" : "=r"(bits) : "l"(from), "n"(8 * sizeof(T)));
        memcpy(&value, &bits, sizeof(T));
    }
    return value;
}

// Loads a word that another block writes, and orders later loads after it.
DEVICE u32 load_acquire(const u32* word) {
    u32 value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

#define PREDICATED_LOAD(qualifiers, constraint)                                             \
    asm volatile("{ .reg .pred is_wanted; setp.ne.u32 is_wanted, %2, 0; @is_wanted ld.global" qualifiers " %0, [%1]; }" \
                 : constraint(bits)                                                         \
                 : "l"(from), "r"(u32(is_wanted)))

// As `load_global`, or zero unless it `is_wanted`. It takes no branch. Data that `IS_STREAMED` is read only once.
template <bool IS_STREAMED = false, class T>
DEVICE T load_if(bool is_wanted, const T* from) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    T value;
    if constexpr (sizeof(T) == 8) {
        u64 bits = 0;
        if constexpr (IS_STREAMED) PREDICATED_LOAD(".cs.u64", "+l");
        else PREDICATED_LOAD(".u64", "+l");
        memcpy(&value, &bits, sizeof(T));
    } else {
        u32 bits = 0;
        if constexpr (IS_STREAMED) PREDICATED_LOAD(".cs.u32", "+r");
        else PREDICATED_LOAD(".u32", "+r");
        memcpy(&value, &bits, sizeof(T));
    }
    return value;
}

template <class T>
DEVICE T stream_if(bool is_wanted, const T* from) {
    return load_if<true>(is_wanted, from);
}
