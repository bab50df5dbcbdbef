// Some lines of a compressed matrix, in any order.
#pragma once

#include "core/elements.cuh"
#include "core/load.cuh"
#include "sparse/lines.cuh"

struct Chosen {
    const u32 *offsets, *indices;  // The matrix's.
    const u32* lines;

    DEVICE u32 start(u32 choice) const { return load_global(offsets + load_global(lines + choice)); }
    DEVICE u32 length(u32 choice) const {
        return load_global(offsets + load_global(lines + choice) + 1) - start(choice);
    }
};

// Copies the element at each source to its entry's place.
template <class T>
DEVICE void copy_entries(const T* from, T* to, const u32 (&sources)[ENTRIES_A_THREAD], const Placed (&own)[ENTRIES_A_THREAD]) {
    // Wide elements would not all fit in registers.
    constexpr u32 AT_ONCE = sizeof(T) > 4 ? ENTRIES_A_THREAD * 4 / sizeof(T) : ENTRIES_A_THREAD;
#pragma unroll
    for (u32 first = 0; first < ENTRIES_A_THREAD; first += AT_ONCE) {
        T loaded[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; ++i) loaded[i] = load_global(from + sources[first + i]);
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; ++i) to[own[first + i].entry] = loaded[i];
    }
}
