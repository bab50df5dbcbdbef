// The value that passed a limit, and that limit. src/error/excess.rs puts them into words.
#pragma once

#include "core/codes.cuh"

// What the value is, which also tells how it must compare with the limit.
constexpr u32 RULE_INDEX = 0;  // These four must be below it.
constexpr u32 RULE_ROW = 1;
constexpr u32 RULE_COLUMN = 2;
constexpr u32 RULE_VALUE = 3;
constexpr u32 RULE_END = 4;  // These three must be at most the limit.
constexpr u32 RULE_ROWS_NEEDED = 5;
constexpr u32 RULE_STEPS = 6;
constexpr u32 RULE_EQUAL = 7;
constexpr u32 RULE_AT_LEAST = 8;
constexpr u32 RULE_ABOVE = 9;
constexpr u32 RULE_TYPE = 10;  // The limit is the code of the type that it must fit in.
constexpr u32 RULE_SIZE = 11;  // A variable's next size, which must be at most its input's bound.

struct Excess {
    u64 value, limit;  // The low bits hold one element each, and the rest may hold anything.
    u64 codes;         // From the low byte up: the rule, the value's type and the limit's.
};

constexpr u32 EXCESS_WORDS = 3;
static_assert(sizeof(Excess) == EXCESS_WORDS * sizeof(u64));

DEVICE Excess excess(u32 rule, u64 value, u64 limit, u32 value_type = DTYPE_U64, u32 limit_type = DTYPE_U64) {
    return {value, limit, rule | value_type << 8 | limit_type << 16};
}

// The shape of a matrix as the user knows it.
struct MatrixShape {
    u32 rows, cols;
    Flag is_flipped;  // Whether the kernel is given each position with its column first.

    // For a position outside the shape. If both its halves are, the row is reported.
    DEVICE Excess excess_of(u32 first, u32 second) const {
        const u32 row = is_flipped ? second : first, col = is_flipped ? first : second;
        return row >= rows ? excess(RULE_ROW, row, rows) : excess(RULE_COLUMN, col, cols);
    }
};
