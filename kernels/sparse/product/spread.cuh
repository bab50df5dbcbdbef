// The terms of one row of A × B, dealt out to a warp's lanes in order: for each entry of A's row, a stretch of B's.
#pragma once

#include "core/block.cuh"
#include "core/load.cuh"
#include "sparse/product/semiring.cuh"

// A warp sums up to this many neighbouring entries of a result at a time.
constexpr u32 CHUNK_ENTRIES = 512;

struct Factors {
    Rows a, b;
    u32 rows;
    Semiring semiring;
};

// The positions that a result is kept to or kept from, if any.
struct MaskRows {
    Nullable<const u32> offsets, cols;

    DEVICE u32 first_from(u32 row, u32 col) const {
        return partition_point(offsets[row], offsets[row + 1], [&](u32 entry) { return cols[entry] < col; });
    }

    DEVICE bool has(u32 row, u32 col) const {
        if (!offsets) return false;
        const u32 entry = first_from(row, col);
        return entry < offsets[row + 1] && cols[entry] == col;
    }
};

// Work that one kernel leaves to the next, in no particular order.
struct WorkList {
    u32 *items, *count;
};

// Some entries of one of B's rows, and the entry of A that multiplies them.
struct alignas(16) Stretch {
    u32 start, end, factor;
    u32 first_term;  // Among its warp's.

    static DEVICE Stretch of_row(const Factors& factors, u32 row, u32 factor) {
        return {load_global(factors.b.offsets + row), load_global(factors.b.offsets + row + 1), factor};
    }

    // All of the row that an entry of A names, or nothing if `entry` is past `row_end`.
    static DEVICE Stretch of(const Factors& factors, u64 entry, u32 row_end) {
        if (entry >= row_end) return {};
        return of_row(factors, load_global(factors.a.cols + entry), entry);
    }

    DEVICE u32 len() const { return end - start; }

    DEVICE Stretch within(const u32* cols, u32 least, u32 greatest) const {
        if (start == end) return *this;
        const auto is_below = [&](u32 entry) { return load_global(cols + entry) < least; };
        const auto is_not_above = [&](u32 entry) { return load_global(cols + entry) <= greatest; };
        const bool starts_below = is_below(start), ends_within = is_not_above(end - 1);
        const u32 first = starts_below ? partition_point(start + 1, end, is_below) : start;
        return {first, ends_within ? end : partition_point(first, end, is_not_above), factor};
    }
};

// A stretch from each lane, as one list of terms.
struct Spread {
    const Stretch* shared;
    u32 own_first, total;
    bool has_terms;

    // `shared` is this warp's own.
    DEVICE Spread(Stretch* shared, Stretch own, u32 terms) : shared(shared), has_terms(terms > 0) {
        const u32 through = warp_inclusive_sum(terms);
        own.first_term = own_first = through - terms, total = from_lane(through, WARP - 1);
        const u32 place = lanes_before(__ballot_sync(ALL_LANES, has_terms));
        __syncwarp();
        if (has_terms) shared[place] = own;
        __syncwarp();
    }

    // The stretch of term `base + lane_id()`, or the last if there is none. The warp calls it together, below `total`.
    DEVICE Stretch at(u32 base) const {
        const u32 earlier = __popc(__ballot_sync(ALL_LANES, has_terms && own_first < base));
        const bool starts_here = has_terms && own_first >= base && own_first - base < WARP;
        const u32 starts = __reduce_or_sync(ALL_LANES, starts_here ? 1u << (own_first - base) : 0);
        return shared[earlier + __popc(starts << (WARP - 1 - lane_id())) - 1];
    }
};
