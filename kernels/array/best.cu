// Flagging the k best elements of each run of equal rows. An element's key is its rank, and its place breaks ties.
//
// In a short run each element counts those that beat it. In a longer one a radix selection finds the last to be kept:
// by one warp if the run is one chunk, and otherwise by a warp for each chunk and a launch for each digit.
#include "array/ranked.cuh"
#include "core/bits.cuh"
#include "core/block.cuh"
#include "core/load.cuh"

constexpr u32 BEST_THREADS = 256;
constexpr u32 BEST_BLOCKS_PER_SM = 5;
constexpr u32 BEST_TILE = 1920;
constexpr u32 BEST_CHUNK = 2048;
constexpr u32 BEST_BINS = 256;
constexpr u32 BEST_SELECTION_BYTES = 40 + 4 * BEST_BINS;
constexpr u32 SHORT_RUN = 64;
constexpr u32 BEST_WARPS = BEST_THREADS / 32;

// The last element of a run that is kept, as a number whose digits are the bytes of its key and then of its place.
// Digits that have yet to be chosen are all ones.
struct Limit {
    u64 key;
    u32 place, digits;
    u32 wanted;  // Of the elements that share the chosen digits. It is zero once the limit is final.
    u32 begin, end;
};

// A run of several chunks.
struct RunSelection {
    Limit limit;
    u32 first_chunk, chunks_left;
    u32 counts[BEST_BINS];
};
static_assert(sizeof(RunSelection) == BEST_SELECTION_BYTES);

struct BestArgs {
    Ranked array;
    const u32* rows;
    Scalar k;
    u8* flags;
    RunSelection* selections;
    u32* owners;  // Each chunk's selection.
    u32* totals;  // Of selections, and of chunks.
};

// What a whole warp does to a long run.
template <class Word>
struct Selector {
    const BestArgs& args;
    RankedKeys keys;
    u32* counts;  // The warp's own.

    DEVICE Word key_at(u32 i) const { return keys.of(Word(load_bits(args.array.elements, i, args.array.width))); }

    // Places fill 32 bits, so that their first digit already tells them apart.
    static DEVICE u32 place_of(const Limit& limit, u32 i) { return i - limit.begin << __clz(limit.end - limit.begin - 1); }

    DEVICE u32 next_shift(const Limit& limit) const {
        return 8 * (args.array.width - 1 - limit.digits + (limit.digits < args.array.width ? 0 : sizeof(u32)));
    }

    template <class Visit>
    DEVICE void for_each_key(u32 first, u32 end, Visit visit) const {
        constexpr u32 LOADS = 4;
        for (u32 left = end - first; left; left = remaining(LOADS * WARP, left)) {
            Word loaded[LOADS];
#pragma unroll
            for (u32 i = 0; i < LOADS; ++i) loaded[i] = key_at(end - left + min(i * WARP + lane_id(), left - 1));
#pragma unroll
            for (u32 i = 0; i < LOADS; ++i) {
                if (i * WARP + lane_id() < left) visit(end - left + i * WARP + lane_id(), loaded[i]);
            }
        }
    }

    DEVICE void count_next_digit(const Limit& limit, u32 first, u32 end) const {
        __syncwarp();
        for (u32 bin = lane_id(); bin < BEST_BINS; bin += WARP) counts[bin] = 0;
        __syncwarp();
        const u32 shift = next_shift(limit);
        const bool is_of_place = limit.digits >= args.array.width;
        for_each_key(first, end, [&](u32 i, Word key) {
            const Word own = is_of_place ? place_of(limit, i) : key, chosen = is_of_place ? limit.place : limit.key;
            const bool shares_digits = (own ^ chosen) >> shift < BEST_BINS && (!is_of_place || key == Word(limit.key));
            if (shares_digits) atomicAdd(counts + (own >> shift) % BEST_BINS, 1);
        });
        __syncwarp();
    }

    DEVICE void choose_digit(Limit& limit) const {
        constexpr u32 BINS = BEST_BINS / WARP;
        u32 sum = 0;
        for (u32 i = 0; i < BINS; ++i) sum += counts[lane_id() * BINS + i];
        const u32 through = warp_inclusive_sum(sum), lane = __popc(__ballot_sync(ALL_LANES, through < limit.wanted));
        u32 bin = lane * BINS;
        for (limit.wanted -= from_lane(through - sum, lane); counts[bin] < limit.wanted;) limit.wanted -= counts[bin++];
        if (counts[bin] == limit.wanted) limit.wanted = 0;
        const u64 cleared = u64(BEST_BINS - 1 - bin) << next_shift(limit);
        if (limit.digits++ < args.array.width) limit.key ^= cleared;
        else limit.place ^= cleared;
    }

    DEVICE void flag(const Limit& limit, u32 first, u32 end) const {
        for_each_key(first, end, [&](u32 i, Word key) {
            args.flags[i] = key < Word(limit.key) || (key == Word(limit.key) && place_of(limit, i) <= limit.place);
        });
    }

    DEVICE void take_run(u32 begin, u32 k) const {
        const u32 row = args.rows[begin];
        const u32 end = warp_partition_point_near(begin, args.array.len.get(), begin, [&](u32 i) { return args.rows[i] == row; });
        Limit limit{keys.ranking.all_bits, ~0u, 0, k < end - begin ? k : 0, begin, end};
        if (end - begin > BEST_CHUNK) return leave_to_chunks(limit);
        while (limit.wanted) count_next_digit(limit, begin, end), choose_digit(limit);
        flag(limit, begin, end);
    }

    DEVICE void leave_to_chunks(const Limit& limit) const {
        const u32 chunks = chunks_in(limit);
        const u32 claimed = lane_id() < 2 ? atomicAdd(args.totals + lane_id(), lane_id() ? chunks : 1) : 0;
        const u32 number = from_lane(claimed, 0), first_chunk = from_lane(claimed, 1);
        RunSelection& selection = args.selections[number];
        if (lane_id() == 0) selection.limit = limit, selection.first_chunk = first_chunk, selection.chunks_left = chunks;
        for (u32 bin = lane_id(); bin < BEST_BINS; bin += WARP) selection.counts[bin] = 0;
        for (u32 chunk = lane_id(); chunk < chunks; chunk += WARP) args.owners[first_chunk + chunk] = number;
    }

    // Adds a chunk's digits to its run's. The last chunk to do that chooses one.
    DEVICE void narrow(RunSelection& selection, Limit limit, u32 first, u32 end) const {
        count_next_digit(limit, first, end);
        for (u32 bin = lane_id(); bin < BEST_BINS; bin += WARP) {
            if (counts[bin]) atomicAdd(selection.counts + bin, counts[bin]);
        }
        __threadfence();
        __syncwarp();
        if (from_lane(lane_id() == 0 ? atomicSub(&selection.chunks_left, 1) : 0, 0) > 1) return;
        __threadfence();
        for (u32 bin = lane_id(); bin < BEST_BINS; bin += WARP) counts[bin] = atomicExch(selection.counts + bin, 0);
        __syncwarp();
        choose_digit(limit);
        if (lane_id() == 0) selection.limit = limit, selection.chunks_left = chunks_in(limit);
    }

    static DEVICE u32 chunks_in(const Limit& limit) { return (limit.end - limit.begin - 1) / BEST_CHUNK + 1; }
};

template <class Word>
DEVICE Selector<Word> selector_for(const BestArgs& args) {
    __shared__ __align__(16) u32 counts[BEST_WARPS][BEST_BINS];
    return {args, RankedKeys(args.array), counts[warp_id()]};
}

// A tile's slots hold its elements, and SHORT_RUN more on each side.
template <class Word>
DEVICE void flag_tile(const Step&, const BestArgs& args) {
    constexpr u32 SLOTS = BEST_TILE + 2 * SHORT_RUN;
    __shared__ Word keys[SLOTS];
    __shared__ u32 heads[SLOTS / WARP];  // A bit for each slot that starts a run.
    const Selector<Word> selector = selector_for<Word>(args);
    const u32 len = args.array.len.get(), k = load_bits(args.k, 0, sizeof(u32));
    const i64 origin = i64(blockIdx.x) * BEST_TILE - SHORT_RUN;
    if (origin + SHORT_RUN >= len) return;
    // Slots before the first element or after the last repeat it.
    const u32 skipped = origin < 0 ? SHORT_RUN : 0, least = origin + skipped, held = min(len - least, SLOTS - skipped);
    const auto load_by = [&](auto load) {
        constexpr u32 ITEMS = SLOTS / BEST_THREADS;
        Word elements[ITEMS];
        u32 rows[ITEMS], before[ITEMS];
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            const u32 own = least + min(remaining(skipped, threadIdx.x + i * BEST_THREADS), held - 1);
            elements[i] = load(own), rows[i] = load_global(args.rows + own), before[i] = load_global(args.rows + remaining(1, own));
        }
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            const u32 slot = threadIdx.x + i * BEST_THREADS;
            const bool is_head = (rows[i] != before[i]) | (slot <= skipped) | (slot - skipped >= held);
            keys[slot] = selector.keys.of(elements[i]), heads[slot / WARP] = __ballot_sync(ALL_LANES, is_head);
        }
    };
    if (args.array.width == sizeof(Word)) load_by([&](u32 i) { return load_global(static_cast<const Word*>(args.array.elements) + i); });
    else if constexpr (sizeof(Word) == 4) load_by([&](u32 i) { return load_bits(args.array.elements, i, args.array.width); });
    __syncthreads();

    for (u32 slot = SHORT_RUN + threadIdx.x; slot < SHORT_RUN + BEST_TILE; slot += BEST_THREADS) {
        const u32 *near = heads + slot / WARP, back = WARP - 1 - lane_id(), on = lane_id() + 1;
        const u64 behind = u64(__funnelshift_l(near[-1], near[0], back)) << 32 | __funnelshift_l(near[-2], near[-1], back);
        const u64 ahead = u64(__funnelshift_rc(near[1], near[2], on)) << 32 | __funnelshift_rc(near[0], near[1], on);
        const u32 begin = slot - __clzll(behind), end = slot + (ahead ? __ffsll(ahead) : SHORT_RUN + 1);
        const bool exists = slot - skipped < held, is_long = end - begin > SHORT_RUN && k > 0;
        if (exists && !is_long) {
            const Word own = keys[slot];
            u32 better = 0;
#pragma unroll 4
            for (u32 other = k > 0 && end - begin > k ? begin : end; other < end; ++other) {
                if constexpr (sizeof(Word) == 4) better += (u64(keys[other]) << 32 | other) < (u64(own) << 32 | slot);
                else better += other < slot ? keys[other] <= own : keys[other] < own;
            }
            args.flags[u32(origin) + slot] = better < k;
        }
        // No two long runs start in one warp's slots.
        const u32 starts = __ballot_sync(ALL_LANES, exists && is_long && begin == slot);
        if (starts) selector.take_run(origin + slot - lane_id() + __ffs(starts) - 1, k);
    }
}

template <class Word, bool IS_LAST>
DEVICE void take_chunks(const Step&, const BestArgs& args) {
    const Selector<Word> selector = selector_for<Word>(args);
    for (u32 chunk = warp_id() * gridDim.x + blockIdx.x; chunk < args.totals[1]; chunk += gridDim.x * BEST_WARPS) {
        RunSelection& selection = args.selections[args.owners[chunk]];
        const Limit limit = selection.limit;
        const u32 first = limit.begin + (chunk - selection.first_chunk) * BEST_CHUNK, end = first + min(BEST_CHUNK, limit.end - first);
        if (IS_LAST) selector.flag(limit, first, end);
        else if (limit.wanted) selector.narrow(selection, limit, first, end);
    }
}

#define BEST_KERNELS(Word)                                                                           \
    KERNEL(flag_best_##Word, BestArgs, BEST_THREADS, BEST_BLOCKS_PER_SM, flag_tile<Word>)            \
    KERNEL(narrow_best_##Word, BestArgs, BEST_THREADS, BEST_BLOCKS_PER_SM, take_chunks<Word, false>) \
    KERNEL(flag_best_chunks_##Word, BestArgs, BEST_THREADS, BEST_BLOCKS_PER_SM, take_chunks<Word, true>)
BEST_KERNELS(u32)
BEST_KERNELS(u64)
