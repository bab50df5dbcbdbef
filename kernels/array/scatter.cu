// Putting values into an array's slots, by the reducers for which atomics give one result in any order.
#include "core/bits.cuh"
#include "core/elements.cuh"
#include "support/fold.cuh"
#include "support/ranking.cuh"

// What a launch does with each index, once it has checked it. The three last find the first or the last to name a slot.
constexpr u32 SCATTER_CHECK = 0;
constexpr u32 SCATTER_REDUCE = 1;
constexpr u32 SCATTER_UNCLAIM = 2;
constexpr u32 SCATTER_CLAIM = 3;
constexpr u32 SCATTER_PLACE = 4;

struct ScatterElementsArgs {
    const u32* indices;
    Scalar values;  // An array is passed as the address of a computed scalar is.
    Length len, slot_count;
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
    if (!type.sign || is_reversed) greatest != is_reversed ? atomicMax(slot, value) : atomicMin(slot, value);
    else if (greatest) atomicMax(reinterpret_cast<Signed*>(slot), Signed(value));
    else atomicMin(reinterpret_cast<Signed*>(slot), Signed(value));
}

DEVICE void reduce_into(const ScatterElementsArgs& args, Ranking type, u32 slot, u64 value) {
    const bool sums = args.reduce == REDUCE_SUM, greatest = args.reduce == REDUCE_MAX;
    u32* narrow = static_cast<u32*>(args.slots) + slot;
    u64* wide = static_cast<u64*>(args.slots) + slot;
    if (args.width == 4) return sums ? void(atomicAdd(narrow, u32(value))) : keep_extreme<u32, i32>(narrow, value, type, greatest);
    if (args.width == 8) return sums ? void(atomicAdd(wide, value)) : keep_extreme<u64, i64>(wide, value, type, greatest);
    const auto rank = [&](u64 bits) { return type.rank(greatest ? bits : type.mirrored(bits)); };
    // Which NaN came first must not show.
    if (type.is_nan(value)) value = type.sign - 1;
    change_within_word(args.slots, slot, args.width, [&](u64 old) { return sums ? old + value : rank(value) > rank(old) ? value : old; });
}

DEVICE void scatter(const Step& step, const ScatterElementsArgs& args) {
    struct Named {
        u32 slot;
        u64 value;
    };
    const Ranking type = Ranking::of(args.dtype);
    const u32 slot_count = args.slot_count.get();
    const bool reads_values = args.stage == SCATTER_REDUCE || args.stage == SCATTER_PLACE;
    const auto load = [&](u32 i) {
        return Named{args.indices[i], reads_values ? load_bits(args.values, i * args.value_stride, args.width) : 0};
    };
    // An index out of range is reported afterwards, which keeps the call out of the unrolled loop.
    u32 first_stray = ~0u;
    map_elements(args.len.get(), load, [&](u32 i, Named own) {
        const u32 claim = args.reduce == REDUCE_LAST ? i : ~i;
        if (own.slot >= slot_count) first_stray = min(first_stray, i);
        else if (args.stage == SCATTER_CHECK) return;
        else if (args.stage == SCATTER_REDUCE) reduce_into(args, type, own.slot, own.value);
        else if (args.stage == SCATTER_UNCLAIM) args.claims[own.slot] = 0;
        else if (args.stage == SCATTER_CLAIM) atomicMax(args.claims + own.slot, claim);
        else if (reads_values && (!args.claims || args.claims[own.slot] == claim)) {
            store_bits(args.slots, own.slot, args.width, own.value);
        }
    });
    if (first_stray != ~0u) step.fail(first_stray, FAULT_OUT_OF_RANGE, excess(RULE_INDEX, args.indices[first_stray], slot_count));
}

MAP_KERNEL(scatter_elements, ScatterElementsArgs, scatter)
