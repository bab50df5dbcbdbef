// Reading a live matrix as the CSR matrix that it stands for. src/ops/sparse/live/mod.rs explains the layout, and
// host.rs beside it is this file's twin.
#pragma once

#include "core/block.cuh"
#include "core/load.cuh"

constexpr u32 LINK_WORDS = 3;
// The change leaves an entry at its place. If not, it is a deletion.
constexpr u32 LINK_IS_STORED = 1;
// The base has an entry at the change's place, which the change hides.
constexpr u32 LINK_IS_IN_BASE = 2;
// A page is 2^PAGE_BITS positions.
constexpr u32 PAGE_BITS = 8;
constexpr u32 ROW_SPAN_BYTES = 16;

struct Link {
    u32 rank;      // The entries of the base that come before the change.
    u32 position;  // The same, of the merged matrix.
    u32 flags;

    DEVICE bool is_stored() const { return flags & LINK_IS_STORED; }
    DEVICE bool is_in_base() const { return flags & LINK_IS_IN_BASE; }
};
static_assert(sizeof(Link) == LINK_WORDS * sizeof(u32));

// One row's positions, and its changes.
struct __align__(16) RowSpan {
    struct __align__(8) Edge {
        u32 position, change;
    } start, end;

    DEVICE u32 len() const { return end.position - start.position; }
};
static_assert(sizeof(RowSpan) == ROW_SPAN_BYTES);

// Where an entry of the merged matrix is.
struct Stored {
    u32 index;
    bool is_change;

    template <class T>
    DEVICE const T* among(const T* base, const void* delta) const {
        return (is_change ? static_cast<const T*>(delta) : base) + index;
    }
};

// The delta. A plain matrix has one of no length.
struct Changes {
    Nullable<const u32> rows, cols;
    Nullable<const void> values;
    Nullable<const Link> links;
    u32 len;
    u32 net;  // The entries that they add less those that they remove, modulo 2^32.

    // The same for the first `count` of them.
    DEVICE u32 net_of(u32 count) const { return count < len ? links[count].position - links[count].rank : net; }

    // How many come before this place. LANES adjacent lanes search together.
    template <u32 LANES>
    DEVICE u32 rank_of(u32 row, u32 col) const {
        const auto is_before = [&](u32 i) { return (u64(load_global(rows + i)) << 32 | load_global(cols + i)) < (u64(row) << 32 | col); };
        if constexpr (LANES == 1) return partition_point(0, len, is_before);
        else return group_partition_point<LANES>(0, len, is_before);
    }

    DEVICE bool is_at(u32 change, u32 row, u32 col) const { return change < len && (rows[change] == row) & (cols[change] == col); }

    // Turns each position into the index of a `Stored`, and returns a bit for each that is a change's. The changes before
    // `first[i]` must not lie beyond position i, and those from `end[i]` on must. Even an empty
    // delta has the memory for one link.
    template <u32 N>
    DEVICE u32 locate(u32 (&positions)[N], const u32 (&first)[N], const u32 (&end)[N]) const {
        u32 longest = 0, passed[N], in_delta = 0;
#pragma unroll
        for (u32 i = 0; i < N; ++i) longest = max(longest, end[i] - first[i]);
        // Past its own range, a search reads the last change of that range again.
        partition_points(passed, 0, longest, [&](u32 i, u32 step) {
            return load_global(&links[remaining(1, min(first[i] + step + 1, end[i]))].position) <= positions[i];
        });
#pragma unroll
        for (u32 i = 0; i < N; ++i) {
            const u32 reached = min(first[i] + passed[i], end[i]);
            // The entries between two changes are the base's, so the last change that is not beyond one tells where it is.
            const Link last = links[remaining(1, reached)];
            const bool is_change = reached > 0 & last.is_stored() & last.position == positions[i];
            const u32 shift = reached > 0 ? last.position + last.is_stored() - last.rank - last.is_in_base() : 0;
            positions[i] = is_change ? reached - 1 : positions[i] - shift;
            in_delta |= u32(is_change) << i;
        }
        return in_delta;
    }

    DEVICE Stored locate(u32 position, u32 first, u32 end) const {
        u32 positions[]{position};
        const bool is_change = locate(positions, {first}, {end});
        return {positions[0], is_change};
    }
};

struct Layers {
    const u32 *offsets, *cols;  // The base's.
    const void* values;
    u32 base_rows;
    Changes changes;

    // The matrix may have grown since the base was made.
    DEVICE u32 base_start(u64 row) const { return offsets[min(row, u64(base_rows))]; }
};

// A delta with an index, by which any position is found in a few steps.
struct PagedChanges {
    Changes changes;
    Nullable<const u32> pages;  // For each page and one more, the changes whose positions come before it.

    template <u32 N>
    DEVICE u32 locate(u32 (&positions)[N]) const {
        u32 first[N], end[N];
#pragma unroll
        for (u32 i = 0; i < N; ++i) {
            const u32* page = pages + (positions[i] >> PAGE_BITS);
            first[i] = load_global(page), end[i] = load_global(page + 1);
        }
        return changes.locate(positions, first, end);
    }

    DEVICE Stored locate(u32 position) const {
        return changes.locate(position, pages[position >> PAGE_BITS], pages[(position >> PAGE_BITS) + 1]);
    }
};
