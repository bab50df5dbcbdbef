// Splitting a merge into equal shares, and walking one (Green, McColl and Bader, "GPU Merge Path", 2012).
#pragma once

#include "core/block.cuh"
#include "support/binary.cuh"

// A place in a merge: an index into each side.
struct Split {
    u32 a, b;
};

// The split with `diagonal` entries before it, where A wins ties. `search` is a `partition_point`.
// With `pairs`, B's half of an equal pair is pulled in too, so that no share holds half a pair.
template <class Index, class KeyOfA, class KeyOfB, class Search>
DEVICE Split split_at(Index diagonal, KeyOfA a, u32 a_len, KeyOfB b, u32 b_len, bool pairs, Search search) {
    const u32 least = diagonal > b_len ? u32(diagonal - b_len) : 0, most = u32(min(diagonal, Index(a_len)));
    const u32 i = search(least, most, [&](u32 i) { return a(i) <= b(u32(diagonal - 1 - i)); });
    const u32 j = u32(diagonal - i);
    return {i, j + (pairs && i > 0 && j < b_len && a(i - 1) == b(j))};
}

// The split at the start of a tile, found in global memory by LANES lanes together. A whole warp is in a hurry, and
// guesses that the operands' keys are spread alike. Fewer lanes spare the memory: they search the multiples of the tile
// size first, so that all probe the same few keys, which stay cached.
template <u32 LANES, class KeyOfA, class KeyOfB>
DEVICE Split tile_edge(u32 tile, u32 tile_size, KeyOfA a, u32 a_len, KeyOfB b, u32 b_len, bool pairs) {
    const u64 diagonal = u64(tile) * tile_size;
    if (diagonal == 0) return {0, 0};
    if (diagonal >= u64(a_len) + b_len) return {a_len, b_len};
    return split_at(diagonal, a, a_len, b, b_len, pairs, [&](u32 begin, u32 end, auto holds) {
        if (LANES == WARP) {
            return warp_partition_point_near(begin, end, u32(f32(diagonal) * a_len / (f32(a_len) + b_len)), holds);
        }
        const u32 first = begin / tile_size + 1, last = max(first, end ? (end - 1) / tile_size + 1 : 0);
        const u32 coarse = group_partition_point<LANES>(first, last, [&](u32 i) { return holds(i * tile_size); });
        if (coarse > first) begin = (coarse - 1) * tile_size + 1;
        return group_partition_point<LANES>(begin, coarse < last ? coarse * tile_size : end, holds);
    });
}

// One thread's way through a tile. A step takes an entry from A, from B, or an equal pair from both. Sets of steps are
// bit masks, so a thread takes at most 32.
struct Walk {
    Split start;
    u32 took_a = 0, took_b = 0;

    Walk() = default;

    // Walks this thread's `items` entries of a tile in shared memory. A's keys are at the places [begin.a, end.a) and
    // B's at [begin.b, end.b); the place after each range must be readable.
    template <class KeyAt>
    DEVICE Walk(KeyAt key_at, Split begin, Split end, u32 items, bool pairs) {
        const u32 a_len = end.a - begin.a, b_len = end.b - begin.b, diagonal = min(threadIdx.x * items, a_len + b_len);
        const Split split = split_at(
            diagonal, [&](u32 i) { return key_at(begin.a + i); }, a_len, [&](u32 j) { return key_at(begin.b + j); },
            b_len, pairs, [](u32 first, u32 last, auto holds) { return partition_point(first, last, holds); });
        start = {begin.a + split.a, begin.b + split.b};

        const u32 stop = begin.a + begin.b + min(diagonal + items, a_len + b_len);
        u32 i = start.a, j = start.b;
        auto a = key_at(i), b = key_at(j);
#pragma unroll 1
        for (u32 step = 1; i + j < stop; step <<= 1) {
            const bool has_a = i < end.a, has_b = j < end.b;
            const bool take_a = has_a & (!has_b | (a <= b)), take_b = !take_a | (pairs & has_b & (a == b));
            if (take_a) took_a |= step, a = key_at(++i);
            if (take_b) took_b |= step, b = key_at(++j);
        }
    }

    // The steps whose keys a merge with these KEEP bits keeps.
    DEVICE u32 steps_kept(u32 keep) const {
        return (keep & KEEP_ONLY_A ? took_a & ~took_b : 0) | (keep & KEEP_ONLY_B ? took_b & ~took_a : 0) |
               (keep & KEEP_BOTH ? took_a & took_b : 0);
    }

    struct Taken {
        u32 step;
        Split place;
        bool has_a, has_b;

        // The entry that stands for the step: A's, if it took one.
        DEVICE u32 kept_place() const { return has_a ? place.a : place.b; }
    };

    DEVICE Taken taken(u32 step) const {
        const Split place{start.a + __popc(took_a & (step - 1)), start.b + __popc(took_b & (step - 1))};
        return {step, place, bool(took_a & step), bool(took_b & step)};
    }

    template <class Use>
    DEVICE void for_each(u32 steps, Use use) const {
#pragma unroll 1
        for (; steps; steps &= steps - 1) use(taken(steps & -steps));
    }

    // Writes the `kept_place` of each of `steps`, in order.
    DEVICE void list_kept_places(u32 steps, u16* kept_places) const {
        u32 i = start.a, j = start.b;
#pragma unroll 1
        for (u32 step = 1; step && step <= steps; step <<= 1) {
            const bool has_a = took_a & step;
            if (steps & step) *kept_places++ = has_a ? i : j;
            i += has_a, j += bool(took_b & step);
        }
    }
};
