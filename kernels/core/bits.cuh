// Elements of 1, 2, 4 or 8 bytes, as the low bits of a word.
#pragma once

#include "core/step.cuh"

DEVICE u64 load_bits(const void* elements, u64 i, u32 width) {
    if (width == 8) return static_cast<const u64*>(elements)[i];
    if (width == 4) return static_cast<const u32*>(elements)[i];
    return width == 2 ? static_cast<const u16*>(elements)[i] : static_cast<const u8*>(elements)[i];
}

// Loads from a `Scalar`, computed or inline. Taking the address of an inline one would cost a memory access.
DEVICE u64 load_bits(const Scalar& scalar, u64 i, u32 width) {
    if (scalar.computed) return load_bits(scalar.computed, i, width);
    const u32 byte = i * width;
    return (byte < 8 ? scalar.bits[0] : scalar.bits[1]) >> byte % 8 * 8 & ~0ull >> (64 - 8 * width);
}

DEVICE void store_bits(void* elements, u64 i, u32 width, u64 bits) {
    if (width == 4) static_cast<u32*>(elements)[i] = bits;
    else if (width == 8) static_cast<u64*>(elements)[i] = bits;
    else if (width == 2) static_cast<u16*>(elements)[i] = bits;
    else static_cast<u8*>(elements)[i] = bits;
}
