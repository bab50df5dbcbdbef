// Kernels that treat each element alone, and elements that are only moved.
#pragma once

#include "core/step.cuh"

constexpr u32 MAP_THREADS = 256;
constexpr u32 MAP_ITEMS = 4;
constexpr u32 MAP_BLOCKS_PER_SM = 6;

#define MAP_KERNEL(name, Args, ...) KERNEL(name, Args, MAP_THREADS, MAP_BLOCKS_PER_SM, __VA_ARGS__)

// Runs `store(i, load(i))` for each i below `count`, across the grid. A thread's loads all start before its stores.
template <class Load, class Store>
DEVICE void map_elements(u64 count, Load load, Store store) {
    constexpr u64 TILE = MAP_THREADS * MAP_ITEMS;
    for (u64 first = blockIdx.x * TILE + threadIdx.x; first < count; first += gridDim.x * TILE) {
        // Past the end the last element is loaded again: a branch here would make each load wait for the one before.
        decltype(load(first)) loaded[MAP_ITEMS];
#pragma unroll
        for (u32 i = 0; i < MAP_ITEMS; ++i) loaded[i] = load(min(first + i * MAP_THREADS, count - 1));
#pragma unroll
        for (u32 i = 0; i < MAP_ITEMS; ++i) {
            if (first + i * MAP_THREADS < count) store(first + i * MAP_THREADS, loaded[i]);
        }
    }
}

// Runs `out[i] = load(i)` in the same way.
template <class T, class Load>
DEVICE void fill_elements(T* out, u64 count, Load load) {
    map_elements(count, load, [&](u64 i, T value) { out[i] = value; });
}

// Elements to move from one array to another, whatever their type.
struct Move {
    Nullable<const void> from;
    Nullable<void> to;
    usize width;  // Bytes an element. Zero if there is nothing to move.

    // Calls `use(from, to)` with pointers to a plain type of that width.
    template <class Use>
    DEVICE void typed(Use use) const {
        switch (width) {
            case 1: return as<u8>(use);
            case 2: return as<u16>(use);
            case 4: return as<u32>(use);
            case 8: return as<u64>(use);
            case 16: return as<uint4>(use);
        }
    }

    // Writes the element that `bits` starts with.
    DEVICE void store(u32 position, uint4 bits) const {
        typed([&](auto, auto to) { to[position] = *reinterpret_cast<decltype(to)>(&bits); });
    }

    template <class Bits, class Use>
    DEVICE void as(Use use) const {
        use(static_cast<const Bits*>(from), static_cast<Bits*>(to));
    }
};
