// Draws without replacement. src/ops/generate/random/multinomial/race.rs describes the method.
#include "core/block.cuh"
#include "generate/random/philox.cuh"
#include "generate/random/variates.cuh"
#include "generate/random/weights.cuh"

// The categories that one thread times.
constexpr u32 RACE_ITEMS = 4;
// Above every weight's exponent, and low enough that no finish's exponent reaches RACE_NEVER.
constexpr u32 RACE_EXPONENT_BIAS = 2200;
constexpr u32 RACE_NEVER = 0xFFF;
// Their product is 1, modulo every power of two.
constexpr u32 RACE_SCRAMBLE = 0x9E3779B1;
constexpr u32 RACE_UNSCRAMBLE = 0x0E8B2F51;

constexpr u32 RACE_SELECT_THREADS = 512;
constexpr u32 RACE_SELECT_DIGIT_BITS = 11;
constexpr u32 RACE_MERGE_WAYS = 4;

// The low bits of a finish, which name its category.
DEVICE u32 category_mask(u32 categories) { return (1ull << (32 - __clz(categories))) - 1; }

struct RaceTimeArgs {
    Weights weights;
    Scalar seed;
    u64* finishes;
    u32 len;  // Of a row of finishes.
};

DEVICE void time_categories(const Step& step, const RaceTimeArgs& args) {
    const u64 seed = args.seed.get<u64>();
    const u32 row_threads = (args.len - 1) / RACE_ITEMS + 1, mask = category_mask(args.weights.categories.get());
    for_each_index(args.weights.rows.get() * row_threads, [&](u32 thread) {
        const u32 row = thread / row_threads, first = thread % row_threads * RACE_ITEMS;
        Weight weights[RACE_ITEMS];
        args.weights.for_each<RACE_ITEMS>(step, row, first, [&](u32 i, Weight weight) { weights[i] = weight; });
        Pack<u64> words;
#pragma unroll
        for (u32 i = 0; i < RACE_ITEMS; ++i) {
            if (i % 2 == 0) words = philox<u64>(seed, PURPOSE_RACE, (first + i) / 2, row);
            const f64 speed = __longlong_as_double((weights[i].mantissa >> 11) + (1022ull << 52));
            const u64 time = __double_as_longlong(negated_log(fraction(words.elements[i % 2])) / speed) +
                             (u64(RACE_EXPONENT_BIAS - weights[i].exponent) << 52);
            const u64 finish = weights[i].mantissa ? (time & ~u64(mask)) | ((first + i) * RACE_SCRAMBLE & mask)
                                                   : u64(RACE_NEVER) << 52 | (first + i);
            if (first + i < args.len) args.finishes[u64(row) * args.len + first + i] = finish;
        }
    });
}

struct RaceSelectArgs {
    const u64* from;
    u64* to;
    Count rows;
    u32 len, heats;  // In a row. No heat is shorter than `keep`.
    u32 keep;
};

// Visits each of `len` finishes in some thread of the block.
template <class Visit>
DEVICE void for_each_finish(const u64* finishes, u32 len, Visit visit) {
    constexpr u32 ITEMS = 8;
#pragma unroll 1
    for (u64 first = threadIdx.x; first < len; first += ITEMS * RACE_SELECT_THREADS) {
        u64 loaded[ITEMS];
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) loaded[i] = finishes[min(first + i * RACE_SELECT_THREADS, len - 1ull)];
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            if (first + i * RACE_SELECT_THREADS < len) visit(loaded[i]);
        }
    }
}

// A block keeps the earliest finishes of one heat, in any order. It finds the last of them a digit at a time, and
// stops once all that share those digits are wanted. That always comes, since no two finishes are equal.
DEVICE void select_earliest(const Step&, const RaceSelectArgs& args) {
    constexpr u32 BINS = 1 << RACE_SELECT_DIGIT_BITS, OWN_BINS = BINS / RACE_SELECT_THREADS;
    __shared__ u32 bins[BINS], chosen_digit, still_wanted, surplus, kept;
    const u32 row = blockIdx.x / args.heats, heat = blockIdx.x % args.heats;
    if (row >= args.rows.get()) return;
    const u32 begin = u64(args.len) * heat / args.heats, len = u64(args.len) * (heat + 1) / args.heats - begin;
    const u64* finishes = args.from + u64(row) * args.len + begin;
    if (threadIdx.x == 0) kept = 0;

    u64 prefix = 0, open = ~0ull;  // The bits that are decided, and a mask of the rest.
#pragma unroll 1
    for (u32 wanted = args.keep, shift = 64; shift > 0;) {
        shift -= min(shift, RACE_SELECT_DIGIT_BITS);
        u32* own = bins + threadIdx.x * OWN_BINS;
        for (u32 i = 0; i < OWN_BINS; ++i) own[i] = 0;
        __syncthreads();
        for_each_finish(finishes, len, [&](u64 finish) {
            if ((finish & ~open) == prefix) atomicAdd(bins + ((finish & open) >> shift), 1);
        });
        __syncthreads();
        u32 sum = 0;
        for (u32 i = 0; i < OWN_BINS; ++i) sum += own[i];
        u32 before = scan_block(sum).before;
        for (u32 i = 0; i < OWN_BINS; before += own[i++]) {
            if (before < wanted && wanted <= before + own[i]) {
                chosen_digit = threadIdx.x * OWN_BINS + i;
                still_wanted = wanted - before, surplus = before + own[i] - wanted;
            }
        }
        __syncthreads();
        prefix |= u64(chosen_digit) << shift, open = (1ull << shift) - 1, wanted = still_wanted;
        if (surplus == 0) break;
    }
    u64* to = args.to + u64(blockIdx.x) * args.keep;
    for_each_finish(finishes, len, [&](u64 finish) {
        if (finish <= (prefix | open)) to[atomicAdd(&kept, 1)] = finish;
    });
}

struct RaceMergeArgs {
    const u64* from;
    Nullable<u64> to;  // Null in the last pass,
    u32* drawn;        // which writes this instead.
    Count rows;
    Length categories;
    u32 len, run;  // A row has `len` finishes, sorted in runs of `run`.
    u32 draws;
};

// Merges each RACE_MERGE_WAYS runs into one: a finish's place is how many in those runs are earlier.
DEVICE void merge_runs(const Step& step, const RaceMergeArgs& args) {
    for_each_index(args.rows.get() * args.len, [&](u32 position) {
        const u32 row = position / args.len, row_start = row * args.len;
        const u32 first = (position - row_start) & ~(args.run * RACE_MERGE_WAYS - 1);
        const u64 finish = args.from[position], *runs = args.from + row_start + first;
        // The searches go in step, so that their loads overlap.
        u32 earlier[RACE_MERGE_WAYS] = {};
        const auto advance = [&](u32 stride) {
#pragma unroll
            for (u32 way = 0; way < RACE_MERGE_WAYS; ++way) {
                const u32 probe = way * args.run + earlier[way] + stride - 1, last = args.len - first - 1;
                earlier[way] += (runs[min(probe, last)] < finish) & (probe <= last) ? stride : 0;
            }
        };
        for (u32 stride = args.run / 2; stride > 0; stride /= 2) advance(stride);
        advance(1);
        u32 place = first;
        for (const u32 count : earlier) place += count;

        if (args.to) {
            args.to[row_start + place] = finish;
        } else if (place < args.draws) {
            args.drawn[row * args.draws + place] = u32(finish) * RACE_UNSCRAMBLE & category_mask(args.categories.get());
            if (finish >> 52 == RACE_NEVER) step.fail(row, FAULT_TOO_FEW_WEIGHTS);
        }
    });
}

INDEX_KERNEL(race_time, RaceTimeArgs, time_categories)
KERNEL(race_select, RaceSelectArgs, RACE_SELECT_THREADS, 2, select_earliest)
INDEX_KERNEL(race_merge, RaceMergeArgs, merge_runs)
