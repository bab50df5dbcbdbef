// The rows of A × B for which A has very many entries. Each chunk of such a row would read all those, so instead their
// terms are written out and sorted. Rows are taken in order while their terms fit, and any others are left to chunks.
#pragma once

#include "sparse/product/spread.cuh"

constexpr u32 WIDE_ROW_ENTRIES = 4096;
constexpr u32 WIDE_ROW_BYTES = 16;

struct WideRow {
    u32 row, first, end;  // The last two are of A's entries.
    u32 first_run;

    // Each wide row holds a multiple of WIDE_ROW_ENTRIES, and is known by the first.
    DEVICE u32 number() const { return (u64(first) + WIDE_ROW_ENTRIES - 1) / WIDE_ROW_ENTRIES; }
};
static_assert(sizeof(WideRow) == WIDE_ROW_BYTES);

struct WideRows {
    Nullable<WideRow> rows;     // The one that holds each such multiple, or an empty one. Null if there can be none.
    Nullable<u32> first_terms;  // For each entry of A and for their end, but at most `room + 1`.
    Nullable<u32> runs;         // Among the sorted terms, the first of each entry of the result.
    Length run_count;
    u32 room;

    DEVICE bool has(u32 first, u32 end) const {
        return rows && end - first >= WIDE_ROW_ENTRIES && rows[WideRow{0, first}.number()].end == end && first_terms[end] <= room;
    }

    // Returns the entries of the result's row, and notes which runs are its own.
    DEVICE u32 count(u32 first, u32 end) const {
        const auto runs_before = [&](u32 entry) {
            return partition_point(0, run_count.get(), [&, term = first_terms[entry]](u32 run) { return runs[run] < term; });
        };
        const u32 first_run = rows[WideRow{0, first}.number()].first_run = runs_before(first);
        return runs_before(end) - first_run;
    }
};
