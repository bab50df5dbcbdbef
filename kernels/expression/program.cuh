// A formula as the host passes it. src/ops/expression/formula/code.rs writes it.
#pragma once

#include "expression/total.cuh"

constexpr u32 FORMULA_THREADS = 128;
constexpr u32 FORMULA_ITEMS = 8;
constexpr u32 FORMULA_BLOCKS_PER_SM = 8;
constexpr u32 FORMULA_WIDE_BLOCKS_PER_SM = 7;
constexpr u32 FORMULA_TILE = FORMULA_THREADS * FORMULA_ITEMS;
// A thread takes runs of neighbouring elements, and a block a chunk of whole tiles. The order of sums depends on both.
constexpr u32 FORMULA_RUN = 2;
constexpr u32 FORMULA_CHUNKS = 4096;

// The most of each that one formula has.
constexpr u32 FORMULA_ARRAYS = 12;
constexpr u32 FORMULA_SCALARS = 16;
constexpr u32 FORMULA_RESULTS = 8;
constexpr u32 FORMULA_TOTALS = 6;
constexpr u32 FORMULA_INSTRUCTIONS = 48;
constexpr u32 FORMULA_SLOTS = 10;

// Shared memory starts with the uniform cells, of 16 bytes each.
constexpr u32 FORMULA_UNIFORM_BYTES = 16 * (FORMULA_SCALARS + FORMULA_TOTALS + FORMULA_INSTRUCTIONS);

// Places below this are slots. The uniform cells hold the scalar operands, then the totals, then what is computed.
constexpr u32 FIRST_UNIFORM = 128;

// What an instruction can do besides a function.
constexpr u32 ACTION_INDEX = 32;
constexpr u32 ACTION_LOOK_UP = 33;  // Element `a` of array `c`, whose length is `b`, or zero beyond it.
constexpr u32 ACTION_STORE = 34;    // `a` to result `to`.
constexpr u32 ACTION_TOTAL = 35;    // `a` and `b` into total `to`.
constexpr u32 ACTION_CHECK = 36;    // Fails check `to` where `a` is true, with the value `b` and the `u32` limit `c`.

struct Instruction {
    u32 codes;   // From the low byte up: the action, the operands' type, the result's type and its bytes.
    u32 places;  // The result's, and the three operands'.

    DEVICE u32 action() const { return u8(codes); }
    DEVICE u32 dtype() const { return u8(codes >> 8); }
    DEVICE u32 result_type() const { return u8(codes >> 16); }
    DEVICE u32 width() const { return codes >> 24; }
    DEVICE u32 to() const { return u8(places); }
    DEVICE u32 a() const { return u8(places >> 8); }
    DEVICE u32 b() const { return u8(places >> 16); }
    DEVICE u32 c() const { return places >> 24; }

    // A check has no result, so the last two codes are its fault and its rule.
    DEVICE void fail(const Step& step, u32 entry, u64 value, u32 limit) const {
        step.fail(entry, result_type(), excess(width(), value, limit, dtype()), to());
    }
};

struct FormulaArgs {
    Length rows;
    u32 row_len;
    u32 staged;  // The first arrays are read at each element's index, each into the slot of its number.
    u32 scalar_count, total_count;
    u32 first_of_each, first_of_last, end;  // Of the phases in `code`.
    u32 slots;
    u32 array_widths, scalar_widths;  // Two bits each: the logarithm of an element's bytes.
    u64* chunk_totals;
    u32* finished_chunks;
    Nullable<const void> arrays[FORMULA_ARRAYS];
    Nullable<void> results[FORMULA_RESULTS];
    Total totals[FORMULA_TOTALS];
    Instruction code[FORMULA_INSTRUCTIONS];
    Scalar scalars[FORMULA_SCALARS];
};

DEVICE u32 width_at(u32 widths, u32 index) { return 1 << (widths >> 2 * index & 3); }

template <class To, class From>
DEVICE To as(From from) {
    u64 bits = 0;
    To to;
    memcpy(&bits, &from, sizeof(From)), memcpy(&to, &bits, sizeof(To));
    return to;
}
