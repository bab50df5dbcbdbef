// The arithmetic of a merge, done in place on a tile's values in shared memory.
#pragma once

#include "core/tiles.cuh"
#include "sparse/merge/path.cuh"

// What can be folded into a merge, as a set of these bits. Each rounds as the separate op would.
constexpr u32 FUSED_SCALE_A = 1;
constexpr u32 FUSED_SCALE_B = 2;
constexpr u32 FUSED_SCALE_RESULT = 4;
constexpr u32 FUSED_PRUNE = 8;
// B only says which keys to keep, and its values are not read.
constexpr u32 FUSED_MASK = 16;

struct Combiner {
    u32 dtype, op, keep, fused;
    f64 threshold;
    Scalar a_factor, b_factor, result_factor;

    // Does a tile's arithmetic, once their warps have awaited its values, and announces how many entries it keeps.
    // Unless values decide that, later tiles hear of it first. `kept` is this thread's steps that pass any mask.
    DEVICE Scanned<u32> apply_and_announce(const Step& step, const Tile& tile, const Walk& walk, u32& kept,
                                           void* staged, u32 b_shift) const {
        const auto announce = [&] {
            const Scanned<u32> scanned = scan_block(u32(__popc(kept)));
            return tile.announce(scanned.total), scanned;
        };
        Scanned<u32> scanned;
        kept &= walk.steps_kept(keep);
        if (fused & FUSED_PRUNE) __syncthreads();
        else scanned = announce();
        kept &= apply(step, walk, staged, b_shift);
        return fused & FUSED_PRUNE ? announce() : scanned;
    }

    // Leaves each kept step's value at its `kept_place`, and returns those steps.
    // B's entry at place p is `p + b_shift`.
    DEVICE u32 apply(const Step& step, const Walk& walk, void* staged, u32 b_shift) const {
        u32 kept = walk.steps_kept(keep);
        if (fused == FUSED_MASK) return kept;
        with_number(dtype, [&](auto type) {
            using T = decltype(type);
            T* values = static_cast<T*>(staged);
            if (!fused && op == BINARY_ADD) {
                return walk.for_each(walk.took_a & walk.took_b & kept, [&](Walk::Taken taken) {
                    values[taken.place.a] = Arithmetic<T>::plus(values[taken.place.a], values[taken.place.b]);
                });
            }
            if (!fused && op == BINARY_MUL) {
                return walk.for_each(kept, [&](Walk::Taken taken) {
                    values[taken.place.a] = Arithmetic<T>::times(values[taken.place.a], values[taken.place.b]);
                });
            }
            walk.for_each(fused ? kept : kept & walk.took_b, [&](Walk::Taken taken) {
                const Split place = taken.place;
                const T value =
                    value_of(step, taken.has_a, values + place.a, taken.has_b, values + place.b, place.b + b_shift);
                values[taken.kept_place()] = value;
                if (prunes(value)) kept ^= taken.step;
            });
        });
        return kept;
    }

    // The value for one key. An operand that lacks it is not read.
    template <class T>
    DEVICE T value_of(const Step& step, bool has_a, const T* a, bool has_b, const T* b, u32 b_index) const {
        const auto scaled = [&](u32 bit, const Scalar& factor, T value) {
            return fused & bit ? Arithmetic<T>::times(factor.get<T>(), value) : value;
        };
        has_b &= !(fused & FUSED_MASK);
        const T left = scaled(FUSED_SCALE_A, a_factor, has_a ? *a : T{});
        const T right = scaled(FUSED_SCALE_B, b_factor, has_b ? *b : T{});
        return scaled(FUSED_SCALE_RESULT, result_factor, combine(step, op, has_a, left, has_b, right, b_index));
    }

    DEVICE bool keeps(bool has_a, bool has_b) const {
        return keep & (has_a ? (has_b ? KEEP_BOTH : KEEP_ONLY_A) : has_b ? KEEP_ONLY_B : 0);
    }

    // Puts the `value_of` a key in `bits`, and says whether it survives a prune.
    template <class T>
    DEVICE bool keeps_value(const Step& step, bool has_a, const T* a, bool has_b, const T* b, u32 b_index,
                            uint4& bits) const {
        const T value = value_of(step, has_a, a, has_b, b, b_index);
        memcpy(&bits, &value, sizeof(T));
        return !prunes(value);
    }

    template <class T>
    DEVICE bool prunes(T value) const {
        return fused & FUSED_PRUNE && is_within(dtype, value, threshold);
    }
};
