// Reducing many elements to one. A running total is 64 bits that start as zero.
// src/ops/expression/formula/total.rs is its twin.
#pragma once

#include "expression/function.cuh"

constexpr u32 TOTAL_INTEGER_SUM = 0;
constexpr u32 TOTAL_SUM = 1;
constexpr u32 TOTAL_DOT = 2;
constexpr u32 TOTAL_GREATEST = 3;

struct Total {
    u32 kind, dtype;

    // The total of one element, or of one pair for a dot product.
    DEVICE u64 of(u64 a, u64 b) const {
        if (kind == TOTAL_SUM) return __double_as_longlong(float_in(dtype, a));
        if (kind == TOTAL_DOT) return __double_as_longlong(float_in(dtype, a) * float_in(dtype, b));
        return kind == TOTAL_GREATEST ? Ranking::of(dtype).rank(a) : a & Ranking::of(dtype).all_bits;
    }

    // Calls `use` with the function that joins two totals.
    template <class Use>
    DEVICE auto with_join(Use use) const {
        if (kind == TOTAL_SUM || kind == TOTAL_DOT) {
            return use([](u64 a, u64 b) -> u64 { return __double_as_longlong(__longlong_as_double(a) + __longlong_as_double(b)); });
        }
        return use([adds = kind == TOTAL_INTEGER_SUM](u64 a, u64 b) -> u64 { return adds ? a + b : max(a, b); });
    }

    DEVICE u64 joined(u64 left, u64 right) const {
        return with_join([&](auto join) { return join(left, right); });
    }

    DEVICE u64 finished(u64 total) const { return kind == TOTAL_GREATEST ? Ranking::of(dtype).bits(total) : total; }
};
