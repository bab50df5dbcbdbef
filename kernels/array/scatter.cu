// Putting values into an array's slots, by the reducers for which atomics give one result in any order.
#include "core/bits.cuh"
#include "core/elements.cuh"
#include "support/fold.cuh"
#include "support/ranking.cuh"
#include "support/red.cuh"
#include "support/stray.cuh"

// What a launch does with each index, once it has checked it. The three last find the first or the last to name a slot.
constexpr u32 SCATTER_REDUCE = 0;
constexpr u32 SCATTER_UNCLAIM = 1;
constexpr u32 SCATTER_CLAIM = 2;
constexpr u32 SCATTER_PLACE = 3;

// The slots that a scatter's indices name.
struct NamedSlots {
    const u32* indices;
    Length len, slot_count;

    // Calls `use(i, slot, load(i))` for each index that is in range, and fails on any other.
    template <class Load, class Use>
    DEVICE void for_each(const Step& step, Load load, Use use) const {
        struct Named {
            u32 slot;
            u64 value;
        };
        const u32 count = slot_count.get();
        FirstStray stray;
        map_elements(len.get(), [&](u32 i) { return Named{indices[i], load(i)}; }, [&](u32 i, Named own) {
            if (own.slot < count) use(i, own.slot, own.value);
            else stray.note(i);
        });
        stray.report(step, RULE_INDEX, indices, count);
    }
};

DEVICE void check(const Step& step, const NamedSlots& named) {
    named.for_each(step, [](u32) { return u64(0); }, [](u32, u32, u64) {});
}

struct ScatterElementsArgs {
    NamedSlots named;
    Scalar values;  // An array is passed as the address of a computed scalar is.
    void* slots;
    Nullable<u32> claims;  // One for each slot. Only those that an index names are touched.
    u32 value_stride, dtype, width, reduce, stage;
};

// For elements that are narrower than any atomic.
template <class Change>
DEVICE void change_within_word(void* elements, u32 i, u32 width, Change change) {
    u32* word = static_cast<u32*>(elements) + u64(i) * width / 4;
    const u32 shift = i * width % 4 * 8, mask = (1 << 8 * width) - 1;
    for (u32 old = __ldcg(word), seen;; old = seen) {
        const u32 changed = (old & ~(mask << shift)) | (u32(change(old >> shift & mask)) & mask) << shift;
        if (changed == old || (seen = atomicCAS(word, old, changed)) == old) return;
    }
}

// Floats order as signed integers do where they are positive, and against unsigned ones where they are negative. A slot
// that starts as NaN is never written, and any other NaN becomes the one that wins every atomic.
template <class Unsigned, class Signed>
DEVICE void keep_extreme(Unsigned* slot, Unsigned value, Ranking type, bool greatest) {
    const auto rank = [&](u64 bits) { return type.rank(greatest ? bits : type.mirrored(bits)); };
    if (rank(value) <= rank(__ldcg(slot))) return;
    if (type.is_nan(value)) value = greatest ? type.sign - 1 : type.all_bits;
    const bool is_reversed = type.infinity && Signed(value) < 0;
    if (!type.sign || is_reversed) greatest != is_reversed ? red_max(slot, value) : red_min(slot, value);
    else if (greatest) red_max(reinterpret_cast<Signed*>(slot), Signed(value));
    else red_min(reinterpret_cast<Signed*>(slot), Signed(value));
}

DEVICE void reduce_into(const ScatterElementsArgs& args, Ranking type, u32 slot, u64 value) {
    const bool sums = args.reduce == REDUCE_SUM, greatest = args.reduce == REDUCE_MAX;
    u32* narrow = static_cast<u32*>(args.slots) + slot;
    u64* wide = static_cast<u64*>(args.slots) + slot;
    if (args.width == 4) return sums ? red_add(narrow, u32(value)) : keep_extreme<u32, i32>(narrow, value, type, greatest);
    if (args.width == 8) return sums ? red_add(wide, value) : keep_extreme<u64, i64>(wide, value, type, greatest);
    const auto rank = [&](u64 bits) { return type.rank(greatest ? bits : type.mirrored(bits)); };
    // Which NaN came first must not show.
    if (type.is_nan(value)) value = type.sign - 1;
    change_within_word(args.slots, slot, args.width, [&](u64 old) { return sums ? old + value : rank(value) > rank(old) ? value : old; });
}

DEVICE void scatter(const Step& step, const ScatterElementsArgs& args) {
    const Ranking type = Ranking::of(args.dtype);
    const bool reads_values = args.stage == SCATTER_REDUCE || args.stage == SCATTER_PLACE;
    const auto load = [&](u32 i) { return reads_values ? load_bits(args.values, i * args.value_stride, args.width) : 0; };
    args.named.for_each(step, load, [&](u32 i, u32 slot, u64 value) {
        const u32 claim = args.reduce == REDUCE_LAST ? i : ~i;
        if (args.stage == SCATTER_REDUCE) reduce_into(args, type, slot, value);
        else if (args.stage == SCATTER_UNCLAIM) args.claims[slot] = 0;
        else if (args.stage == SCATTER_CLAIM) red_max(args.claims + slot, claim);
        else if (!args.claims || args.claims[slot] == claim) store_bits(args.slots, slot, args.width, value);
    });
}

MAP_KERNEL(check_slots, NamedSlots, check)
MAP_KERNEL(scatter_elements, ScatterElementsArgs, scatter)
