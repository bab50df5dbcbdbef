// Some lines of a compressed matrix, in any order. They may be rows of a live matrix.
#pragma once

#include "core/elements.cuh"
#include "core/load.cuh"
#include "sparse/lines.cuh"
#include "sparse/live/layers.cuh"

// Where a thread's entries are stored.
struct Sources {
    u32 indices[ENTRIES_A_THREAD];
    u32 in_delta;  // A bit for each that is a change's.

    template <class T>
    DEVICE T load(u32 i, const T* base, const void* delta) const {
        return load_global(Stored{indices[i], bool(in_delta >> i & 1)}.among(base, delta));
    }
};

using EachEntry = u32[ENTRIES_A_THREAD];

struct Chosen {
    const u32 *offsets, *indices;  // The matrix's, or its base's.
    const u32* lines;
    Changes changes;
    Nullable<const RowSpan> spans;  // For each line. Null unless the matrix is live.

    DEVICE u32 start(u32 choice) const { return load_global(offsets + load_global(lines + choice)); }
    DEVICE u32 length(u32 choice) const {
        if (spans) return spans[choice].len();
        return load_global(offsets + load_global(lines + choice) + 1) - start(choice);
    }

    DEVICE Stored source(u32 choice, u32 place, bool is_live) const {
        if (!is_live) return {start(choice) + place, false};
        const RowSpan span = spans[choice];
        return changes.locate(span.start.position + place, span.start.change, span.end.change);
    }

    template <bool IS_LIVE>
    DEVICE Sources sources(const Placed (&own)[ENTRIES_A_THREAD]) const {
        Sources found{};
        if constexpr (IS_LIVE) {
            u32 first[ENTRIES_A_THREAD], end[ENTRIES_A_THREAD];
#pragma unroll
            for (u32 i = 0; i < ENTRIES_A_THREAD; ++i) {
                const RowSpan span = load_global(spans + own[i].line);
                found.indices[i] = span.start.position + own[i].place, first[i] = span.start.change, end[i] = span.end.change;
            }
            narrow(own, found.indices, first, end);
            found.in_delta = changes.locate(found.indices, first, end);
        } else {
#pragma unroll
            for (u32 i = 0; i < ENTRIES_A_THREAD; ++i) found.indices[i] = start(own[i].line) + own[i].place;
        }
        return found;
    }

    // The first and the last row of a warp's entries may have many changes that lie outside those. Each half of the warp
    // rules them out at one end.
    DEVICE void narrow(const Placed (&own)[ENTRIES_A_THREAD], const EachEntry& positions, EachEntry& first, EachEntry& end) const {
        constexpr u32 HALF = WARP / 2, LAST = ENTRIES_A_THREAD - 1;
        const bool is_upper = lane_id() >= HALF;
        const auto at_own_end = [&](const EachEntry& each) { return from_lane(is_upper ? each[LAST] : each[0], is_upper ? WARP - 1 : 0); };
        const u32 position = at_own_end(positions), begin = at_own_end(first), stop = at_own_end(end);
        const auto is_not_beyond = [&](u32 change) { return load_global(&changes.links[change].position) <= position; };
        const u32 edge = stop - begin > HALF ? group_partition_point<HALF>(begin, stop, is_not_beyond) : is_upper ? stop : begin;
        const u32 lowest = from_lane(edge, 0), first_line = from_lane(own[0].line, 0);
        const u32 highest = from_lane(edge, HALF), last_line = from_lane(own[LAST].line, WARP - 1);
#pragma unroll
        for (u32 i = 0; i < ENTRIES_A_THREAD; ++i) {
            if (own[i].line == first_line) first[i] = lowest;
            if (own[i].line == last_line) end[i] = highest;
        }
    }
};

// Copies the element at each source to its entry's place.
template <class T>
DEVICE void copy_entries(
    const T* base, const void* delta, T* to, const Sources& sources, const Placed (&own)[ENTRIES_A_THREAD]) {
    // Wide elements would not all fit in registers.
    constexpr u32 AT_ONCE = sizeof(T) > 4 ? ENTRIES_A_THREAD * 4 / sizeof(T) : ENTRIES_A_THREAD;
#pragma unroll
    for (u32 first = 0; first < ENTRIES_A_THREAD; first += AT_ONCE) {
        T loaded[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; ++i) loaded[i] = sources.load(first + i, base, delta);
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; ++i) to[own[first + i].entry] = loaded[i];
    }
}
