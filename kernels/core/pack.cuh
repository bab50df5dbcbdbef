// Neighbouring elements that one instruction loads or stores.
#pragma once

#include "core/step.cuh"

constexpr u32 PACK_BYTES = 16;

template <class T, u32 N = PACK_BYTES / sizeof(T)>
struct alignas(N * sizeof(T) < PACK_BYTES ? N * sizeof(T) : PACK_BYTES) Pack {
    T elements[N];

    // The pack of `make(element, index)`.
    template <class Make>
    DEVICE auto map(Make make) const {
        Pack<decltype(make(T{}, 0u)), N> made;
#pragma unroll
        for (u32 i = 0; i < N; ++i) made.elements[i] = make(elements[i], i);
        return made;
    }

    template <class Other>
    DEVICE Pack<Other, N> as() const {
        return map([](T element, u32) { return Other(element); });
    }
};
