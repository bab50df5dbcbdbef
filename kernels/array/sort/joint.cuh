// What a joint sort of two lists leaves for the kernel that finishes it.
#pragma once

#include "core/tiles.cuh"
#include "array/sort/large.cuh"

// A key's top bit is set if it is from the second list. No pass looks at that bit.
template <class Key>
constexpr Key SECOND_TAG = Key(1) << (8 * sizeof(Key) - 1);

// The bucket that lies on both sides of the boundary between two strides. It is empty if there is none.
struct __align__(16) Straddler {
    u32 begin, end;
    u32 is_large;
};

constexpr u32 STRADDLER_BYTES = 16;
static_assert(sizeof(Straddler) == STRADDLER_BYTES);

// Entries whose keys are in order from `bucket_bit` up, but for their tags.
struct Bucketed {
    const void *keys, *values;
    Length len;
    u32 bucket_bit, stride;
    Straddler* straddlers;  // At the start of each stride, and at the end.

    DEVICE u32 strides() const { return tile_count(len.get(), stride); }
};
