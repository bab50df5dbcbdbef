// Ordering integers or floats. An element's key is its place in the wanted order, and its index breaks ties.
//
// To find only the first few, a radix selection narrows a limit on (key, index) a digit at a time, and stops as soon as
// the elements within it are few enough to sort.
#include "array/ranked.cuh"
#include "core/bits.cuh"
#include "core/compact.cuh"
#include "core/pack.cuh"

constexpr u32 SELECT_DIGIT_BITS = 12;
constexpr u32 SELECT_BINS = 1 << SELECT_DIGIT_BITS;
constexpr u32 SELECT_THREADS = 1024;
constexpr u32 SELECT_PACKS = 4;
constexpr u32 SELECT_STATE_WORDS = 6 + SELECT_BINS;

// It starts as zeros, so the limit is held as its complement.
struct Selection {
    u64 not_key;
    u32 not_index;
    u32 before;  // Elements that come before all those that share the digits chosen so far.
    u32 is_done, arrivals;
    u32 counts[SELECT_BINS];
};
static_assert(sizeof(Selection) == 4 * SELECT_STATE_WORDS);

struct SelectDigitArgs {
    Ranked array;
    Selection* selection;
    u64 chosen_key, digit;  // The bits that earlier launches chose, and those that this one does.
    u32 chosen_index, shift;
    Flag of_index;
    u32 wanted, room;
};

// The last block to arrive finds the bin that holds the last element wanted, and clears the counts.
DEVICE void choose_digit(const SelectDigitArgs& args) {
    constexpr u32 BINS = SELECT_BINS / SELECT_THREADS;
    Selection& selection = *args.selection;
    const u32 earlier = selection.before;
    u32 counts[BINS], own = 0;
    for (u32 i = 0; i < BINS; ++i) own += counts[i] = __ldcg(selection.counts + threadIdx.x * BINS + i);
    for (u32 i = 0; i < BINS; ++i) selection.counts[threadIdx.x * BINS + i] = 0;
    u32 before = earlier + scan_block(own).before;
    for (u32 i = 0; i < BINS; before += counts[i++]) {
        if (before >= args.wanted || before + counts[i] < args.wanted) continue;
        const u64 not_digit = ~(u64(threadIdx.x * BINS + i) << args.shift) & args.digit;
        if (args.of_index) selection.not_index |= not_digit;
        else selection.not_key |= not_digit;
        selection.before = before, selection.is_done = before + counts[i] <= args.room, selection.arrivals = 0;
    }
}

template <class Bits, class Word>
DEVICE void count_digits(const SelectDigitArgs& args, u32* counts) {
    constexpr u32 N = PACK_BYTES / sizeof(Bits), TILE = SELECT_THREADS * SELECT_PACKS;
    const RankedKeys keys(args.array);
    const Word limit = ~args.selection->not_key, chosen = args.chosen_key, digit = args.digit;
    const u32 limit_index = ~args.selection->not_index, len = args.array.len.get(), packs = len / N;
    const auto count = [&](Bits bits, u32 index) {
        const Word key = keys.of<Word>(bits);
        if (((key ^ limit) & chosen) | ((index ^ limit_index) & args.chosen_index)) return;
        atomicAdd(counts + u32(((args.of_index ? index : key) & digit) >> args.shift), 1);
    };
    for (u32 first = blockIdx.x * TILE + threadIdx.x; first < packs; first += gridDim.x * TILE) {
        Pack<Bits> loaded[SELECT_PACKS];
#pragma unroll
        for (u32 i = 0; i < SELECT_PACKS; ++i) {
            loaded[i] = static_cast<const Pack<Bits>*>(args.array.elements)[min(first + i * SELECT_THREADS, packs - 1)];
        }
#pragma unroll
        for (u32 i = 0; i < SELECT_PACKS; ++i) {
            const u32 pack = first + i * SELECT_THREADS;
            for (u32 j = 0; j < N && pack < packs; ++j) count(loaded[i].elements[j], pack * N + j);
        }
    }
    const u32 left_over = packs * N + threadIdx.x;
    if (blockIdx.x == 0 && threadIdx.x < len % N) count(static_cast<const Bits*>(args.array.elements)[left_over], left_over);
}

DEVICE void select_digit(const Step&, const SelectDigitArgs& args) {
    __shared__ u32 counts[SELECT_BINS];
    if (args.selection->is_done || args.array.len.get() <= args.room) return;
    for (u32 bin = threadIdx.x; bin < SELECT_BINS; bin += SELECT_THREADS) counts[bin] = 0;
    __syncthreads();
    if (args.array.width == 4) count_digits<u32, u32>(args, counts);
    else if (args.array.width == 8) count_digits<u64, u64>(args, counts);
    else if (args.array.width == 2) count_digits<u16, u32>(args, counts);
    else count_digits<u8, u32>(args, counts);
    __syncthreads();
    for (u32 bin = threadIdx.x; bin < SELECT_BINS; bin += SELECT_THREADS) {
        if (counts[bin]) atomicAdd(args.selection->counts + bin, counts[bin]);
    }
    if (is_last_to_arrive(&args.selection->arrivals, gridDim.x)) choose_digit(args);
}

// Where the elements that are to be sorted go.
struct Candidates {
    Ranked array;
    void* keys;  // Of at least four bytes.
    u32* indices;

    DEVICE u64 load(u32 i) const { return load_bits(array.elements, i, array.width); }

    DEVICE void store(u32 position, u32 i, u64 key) const {
        store_bits(keys, position, max(array.width, 4u), key);
        indices[position] = i;
    }
};

DEVICE void list_all(const Step&, const Candidates& args) {
    const RankedKeys keys(args.array);
    map_elements(
        args.array.len.get(), [&](u32 i) { return args.load(i); },
        [&](u32 i, u64 bits) { args.store(i, i, keys.of(bits)); });
}

struct ListSelectedArgs {
    Compaction compaction;
    Candidates candidates;
    const Selection* selection;
};

template <class Word>
DEVICE void list_selected(const Step& step, const ListSelectedArgs& args) {
    struct Indexed {
        Word bits;
        u32 index;
    };
    const Candidates& list = args.candidates;
    const RankedKeys keys(list.array);
    const Word limit = ~args.selection->not_key & keys.ranking.all_bits;
    const u32 limit_index = ~args.selection->not_index;
    const auto list_by = [&](auto load) {
        compact(
            step, args.compaction, [&](u32 i) { return Indexed{load(i), i}; },
            [&](Indexed own) { return keys.of(own.bits) < limit | (keys.of(own.bits) == limit & own.index <= limit_index); },
            [&](u32 position, u32 i) { list.store(position, i, keys.of(load(i))); });
    };
    if (list.array.width == sizeof(Word)) list_by([&](u32 i) { return static_cast<const Word*>(list.array.elements)[i]; });
    else if constexpr (sizeof(Word) == 4) list_by([&](u32 i) { return Word(list.load(i)); });
}

struct TakeRankedArgs {
    Ranked array;
    const void* keys;
    const u32* order;
    void* out;
    Nullable<u32> out_indices, out_len;  // Null if the sort has written them, and if the host knows it.
    u32 wanted;
};

DEVICE void take(const Step&, const TakeRankedArgs& args) {
    const u32 len = min(args.wanted, args.array.len.get()), width = args.array.width;
    const RankedKeys keys(args.array);
    map_elements(
        len, [&](u32 i) { return load_bits(args.keys, i, max(width, 4u)); },
        [&](u32 i, u64 key) {
            store_bits(args.out, i, width, keys.is_shared(key) ? load_bits(args.array.elements, args.order[i], width) : keys.element(key));
            if (args.out_indices) args.out_indices[i] = args.order[i];
        });
    if (args.out_len && blockIdx.x == 0 && threadIdx.x == 0) *args.out_len = len;
}

KERNEL(select_next_digit, SelectDigitArgs, SELECT_THREADS, 1, select_digit)
MAP_KERNEL(list_candidates, Candidates, list_all)
COMPACT_KERNEL(list_selected_u32, ListSelectedArgs, list_selected<u32>)
COMPACT_KERNEL(list_selected_u64, ListSelectedArgs, list_selected<u64>)
MAP_KERNEL(take_ranked, TakeRankedArgs, take)
