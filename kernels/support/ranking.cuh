// The order of any integer or float, on its bits. src/ops/support/ranking.rs is its twin.
#pragma once

#include "core/step.cuh"

// Maps the bits of an element to an unsigned integer of the same order, in which NaN is the greatest.
struct Ranking {
    u64 all_bits;
    u64 sign;      // The sign bit, or zero for unsigned integers.
    u64 infinity;  // The bits of infinity, or zero for integers.

    static DEVICE Ranking of(u32 dtype) {
        switch (dtype) {
            case DTYPE_F32: return {~0u, 1u << 31, 0x7f800000};
            case DTYPE_F64: return {~0ull, 1ull << 63, 0x7ffull << 52};
            case DTYPE_F16: return {0xffff, 0x8000, 0x7c00};
            case DTYPE_BF16: return {0xffff, 0x8000, 0x7f80};
            case DTYPE_BOOL: return {1, 0, 0};
        }
        const u64 all_bits = ~0ull >> (64 - (8 << (dtype - DTYPE_U8) % 4));
        return {all_bits, dtype >= DTYPE_I8 ? all_bits / 2 + 1 : 0, 0};
    }

    DEVICE bool is_nan(u64 bits) const { return infinity && (bits & ~sign) > infinity; }

    DEVICE u64 rank(u64 bits) const {
        bits &= all_bits;
        return is_nan(bits) ? all_bits : bits ^ (infinity && bits & sign ? all_bits : sign);
    }

    DEVICE u64 bits(u64 rank) const { return rank ^ (infinity && !(rank & sign) ? all_bits : sign); }

    // As `rank`, with the two zeros equal, for an element that is padded with zeros. A 32-bit word halves the work.
    template <class Word>
    DEVICE Word sorting_rank(Word bits) const {
        const Word top = sign, all = all_bits, magnitude = bits & ~top;
        if (!Word(infinity)) return bits ^ top;
        return magnitude > Word(infinity) ? all : bits > top ? bits ^ all : magnitude | top;
    }

    // Turns the order round, except that NaN stays the greatest.
    DEVICE u64 mirrored(u64 bits) const { return bits ^ (infinity ? sign : all_bits); }
};
