// The layout of a prepared matrix. src/data/prepared.rs describes it.
#pragma once

#include "core/load.cuh"
#include "support/fold.cuh"

// Slices pay for a matrix with this many entries in all and for each row, if its columns are scattered.
constexpr u32 FEWEST_SLICED_ENTRIES = 1 << 22;
constexpr u32 FEWEST_SLICED_A_ROW = 12;
// A column's code is its slot if it is a hub, and otherwise this plus the column.
constexpr u32 MOST_HUBS = 49152;

struct LayoutHeader {
    u32 is_sliced;
    u32 plain_rows, plain_entries;  // The matrix's sizes unless it is sliced, and otherwise zeros.
    u32 long_rows, partials, hubs;
    u32 groups[FOLD_WIDTH + 1];  // How many there are of each length, from the longest to the empty.
};

constexpr u32 LAYOUT_PLAIN_ROWS_WORD = 1;
constexpr u32 LAYOUT_PLAIN_ENTRIES_WORD = 2;
constexpr u32 LAYOUT_LONG_ROWS_WORD = 3;
constexpr u32 LAYOUT_PARTIALS_WORD = 4;
constexpr u32 LAYOUT_GROUPS_WORD = 6;
constexpr u32 LAYOUT_HEADER_WORDS = LAYOUT_GROUPS_WORD + FOLD_WIDTH + 1;
static_assert(offsetof(LayoutHeader, plain_rows) == 4 * LAYOUT_PLAIN_ROWS_WORD &&
              offsetof(LayoutHeader, plain_entries) == 4 * LAYOUT_PLAIN_ENTRIES_WORD &&
              offsetof(LayoutHeader, long_rows) == 4 * LAYOUT_LONG_ROWS_WORD &&
              offsetof(LayoutHeader, partials) == 4 * LAYOUT_PARTIALS_WORD &&
              offsetof(LayoutHeader, groups) == 4 * LAYOUT_GROUPS_WORD && sizeof(LayoutHeader) == 4 * LAYOUT_HEADER_WORDS);

struct Layout {
    const u32* offsets;
    u32* words;
    u32 rows;

    DEVICE u32 entries() const { return offsets[rows]; }
    DEVICE u32 most_long_rows() const { return entries() / (FOLD_WIDTH + 1); }
    DEVICE u32 most_groups() const { return entries() / FEWEST_SLICED_A_ROW + entries() / FOLD_WIDTH; }

    DEVICE LayoutHeader& header() const { return *reinterpret_cast<LayoutHeader*>(words); }
    DEVICE u32* hubs() const { return words + LAYOUT_HEADER_WORDS; }
    DEVICE u32* partial_ends() const { return hubs() + MOST_HUBS; }
    DEVICE u32* long_rows() const { return partial_ends() + most_long_rows(); }
    // For each group, where it starts in a Csr.
    DEVICE u32* firsts() const { return long_rows() + most_long_rows(); }
    // For each group, its row. If that is long, the number of rows plus the place of its partial sum.
    DEVICE u32* destinations() const { return firsts() + most_groups(); }
};

// Up to a warp's groups of one length, side by side.
struct Slice {
    u32 first_group, first_entry, width, len;
};

// Finds each slice. Lane i knows where those of groups of FOLD_WIDTH - i entries end, and the empty groups come last.
struct Slices {
    u32 groups, groups_through, entries_through, slices_through, empty_groups;

    DEVICE explicit Slices(const LayoutHeader& header) : groups(header.groups[lane_id()]), empty_groups(header.groups[FOLD_WIDTH]) {
        groups_through = warp_inclusive_sum(groups), entries_through = warp_inclusive_sum(groups * (FOLD_WIDTH - lane_id()));
        slices_through = warp_inclusive_sum((groups + WARP - 1) / WARP);
    }

    DEVICE u32 count() const { return from_lane(slices_through, WARP - 1) + (empty_groups + WARP - 1) / WARP; }

    // The whole warp calls it.
    DEVICE Slice operator[](u32 index) const {
        const u32 kind = __popc(__ballot_sync(ALL_LANES, slices_through <= index)), len = FOLD_WIDTH - kind;
        const auto before = [&](u32 through) { return kind ? from_lane(through, kind - 1) : 0; };
        const u32 earlier = (index - before(slices_through)) * WARP, all = len ? from_lane(groups, kind) : empty_groups;
        return {before(groups_through) + earlier, before(entries_through) + earlier * len, min(all - earlier, WARP), len};
    }
};
