// Integers or floats as keys: unsigned, in the wanted order, with NaN the greatest element and the two zeros equal.
#pragma once

#include "support/ranking.cuh"

struct Ranked {
    const void* elements;
    Length len;
    u64 flips;  // All of an element's bits for a descending order, or none.
    u32 dtype, width;
};

struct RankedKeys {
    Ranking ranking;
    u64 flips;

    DEVICE RankedKeys(const Ranked& array) : ranking(Ranking::of(array.dtype)), flips(array.flips) {}

    template <class Word>
    DEVICE Word of(Word bits) const {
        return ranking.sorting_rank(bits) ^ Word(flips);
    }

    // Whether several elements have this key, as the zeros and the NaNs do.
    DEVICE bool is_shared(u64 key) const { return ranking.infinity && ((key ^ flips) == ranking.sign || (key ^ flips) == ranking.all_bits); }

    // The one element that has any other key.
    DEVICE u64 element(u64 key) const { return ranking.bits(key ^ flips); }
};
