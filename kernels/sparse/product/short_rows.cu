// The rows of A × B that have few terms. A warp sorts a row's terms by column and then by order, and folds each run.
// A tiny row is left to one lane.
#include "core/load.cuh"
#include "support/shares.cuh"
#include "sparse/lines.cuh"
#include "sparse/product/wide_rows.cuh"

constexpr u32 SHORT_ROW_THREADS = 256;
constexpr u32 SHORT_ROW_BLOCKS_PER_SM = 5;
constexpr u32 ORDER_BITS = 8;
constexpr u32 SHORT_ROW_TERMS = 1 << ORDER_BITS;
constexpr u32 TINY_ROW_TERMS = SHORT_ROW_TERMS / 32;

struct ShortRowsArgs {
    Factors factors;
    MaskRows excluded;
    WideRows wide;
    // The first pass writes these two, and the second the rest.
    u32* counts;
    WorkList long_rows;
    const u32* offsets;
    u32* cols;
    void* values;
};

// A bitonic sort of N keys a lane, of which each lane ends up with neighbours.
template <u32 N>
DEVICE void sort_in_warp(u32 (&keys)[N]) {
    const auto order = [&](u32 low, u32 high) {
        const u32 least = min(keys[low], keys[high]);
        keys[high] = max(keys[low], keys[high]), keys[low] = least;
    };
    const auto meet = [&](u32 lanes, u32 registers, bool is_low) {
        u32 others[N];
#pragma unroll
        for (u32 i = 0; i < N; ++i) others[i] = __shfl_xor_sync(ALL_LANES, keys[i ^ registers], lanes);
#pragma unroll
        for (u32 i = 0; i < N; ++i) keys[i] = is_low ? min(keys[i], others[i]) : max(keys[i], others[i]);
    };
#pragma unroll
    for (u32 size = 2; size <= N * WARP; size *= 2) {
#pragma unroll
        for (u32 stride = size / 2; stride > 0; stride /= 2) {
            // The first step of a merge mirrors, so that every comparison points the same way.
            const u32 partner = stride == size / 2 ? size - 1 : stride;
            if (stride >= N) meet(partner / N, partner % N, !(lane_id() & stride / N));
#pragma unroll
            for (u32 i = 0; i < N; ++i) {
                if (stride < N && !(i & stride)) order(i, i ^ partner);
            }
        }
    }
}

// Turns each column into a key, with its term's place in the low bits, and sorts those.
template <u32 N>
DEVICE void sort_terms(u32* shared, u32 count, u32 least) {
    u32 keys[N];
#pragma unroll
    for (u32 i = 0; i < N; ++i) {
        const u32 term = i * WARP + lane_id();
        keys[i] = term < count ? (shared[term] - least) << ORDER_BITS | term : ~0u;
    }
    sort_in_warp(keys);
    __syncwarp();
#pragma unroll
    for (u32 i = 0; i < N; ++i) shared[lane_id() * N + i] = keys[i];
    __syncwarp();
}

struct ShortRow {
    u32* keys;
    u32 count = 0, least = ~0u;

    // Sorts the row's terms, each of which `note(place, a_entry, b_entry)` sees. It gives up on a wide row, and on one
    // whose terms are too many or too far apart for a key.
    template <class Note>
    DEVICE bool gather(const Factors& factors, u32 row, Note note) {
        __shared__ Stretch stretches[SHORT_ROW_THREADS];
        u32 greatest = 0;
        const u32 begin = factors.a.offsets[row], end = factors.a.offsets[row + 1];
        if (end - begin >= WIDE_ROW_ENTRIES) return false;
        for (u64 first = begin; first < end; first += WARP) {
            const Stretch own = Stretch::of(factors, first + lane_id(), end);
            const Spread spread(stretches + warp_id() * WARP, own, own.len());
            if (spread.total > SHORT_ROW_TERMS - count) return false;
#pragma unroll 2
            for (u32 base = 0; base < spread.total; base += WARP) {
                const Stretch stretch = spread.at(base);
                const u32 term = base + lane_id(), entry = stretch.start + term - stretch.first_term;
                if (term >= spread.total) continue;
                const u32 col = load_global(factors.b.cols + entry);
                note(count + term, stretch.factor, entry);
                keys[count + term] = col, least = min(least, col), greatest = max(greatest, col);
            }
            count += spread.total;
        }
        if (count == 0) return true;
        least = __reduce_min_sync(ALL_LANES, least);
        if (__reduce_max_sync(ALL_LANES, greatest) - least >= ~0u >> ORDER_BITS) return false;
        __syncwarp();
        if (count <= WARP) sort_terms<1>(keys, count, least);
        else if (count <= 2 * WARP) sort_terms<2>(keys, count, least);
        else if (count <= 4 * WARP) sort_terms<4>(keys, count, least);
        else sort_terms<8>(keys, count, least);
        return true;
    }

    DEVICE u32 col(u32 place) const { return least + (keys[place] >> ORDER_BITS); }

    // Calls `emit(number, place)` for the first term of each of the row's entries, and returns how many those are.
    template <class Emit>
    DEVICE u32 for_each_run(const MaskRows& excluded, u32 row, Emit emit) const {
        u32 runs = 0;
        for (u32 place = lane_id(); place - lane_id() < count; place += WARP) {
            const bool starts = place < count && (place == 0 || col(place - 1) != col(place)) && !excluded.has(row, col(place));
            const u32 starters = __ballot_sync(ALL_LANES, starts);
            if (starts) emit(runs + lanes_before(starters), place);
            runs += __popc(starters);
        }
        return runs;
    }
};

// A lane's columns, in order. Its elements of the warp's shared memory are WARP apart.
struct TinyRow {
    u32* cols;
    u32 count = 0;

    static DEVICE bool suits(const Factors& factors, u32 row) {
        const u32 first = factors.a.offsets[row], end = factors.a.offsets[row + 1];
        u64 terms = end - first > TINY_ROW_TERMS ? ~0u : 0;
        for (u32 entry = first; entry < end && terms <= TINY_ROW_TERMS; ++entry) terms += Stretch::of(factors, entry, end).len();
        return terms <= TINY_ROW_TERMS;
    }

    // Calls `add(place, a_entry, b_entry)` for each term in order. For a new column, `open(place)` comes first.
    template <class Open, class Add>
    DEVICE void gather(const Factors& factors, const MaskRows& excluded, u32 row, Open open, Add add) {
        for (u32 a = factors.a.offsets[row], end = factors.a.offsets[row + 1]; a < end; ++a) {
            const Stretch stretch = Stretch::of(factors, a, end);
            for (u32 b = stretch.start; b < stretch.end; ++b) {
                const u32 col = load_global(factors.b.cols + b);
                if (excluded.has(row, col)) continue;
                u32 place = count;
                while (place > 0 && cols[(place - 1) * WARP] >= col) --place;
                if (place == count || cols[place * WARP] != col) {
                    open(place);
                    for (u32 later = count++; later > place; --later) cols[later * WARP] = cols[(later - 1) * WARP];
                    cols[place * WARP] = col;
                }
                add(place, a, b);
            }
        }
    }
};

// A warp looks at a row a lane, and then goes through those that are not tiny.
template <class Alone, class Together>
DEVICE void for_each_row(const Factors& factors, Alone alone, Together together) {
    constexpr u32 WARPS = SHORT_ROW_THREADS / WARP;
    __shared__ u32 keys[WARPS][SHORT_ROW_TERMS];
    for (Shares shares(blockIdx.x * WARPS + warp_id(), gridDim.x * WARPS, factors.rows, 1); shares.remain(); shares.advance()) {
        const bool is_tiny = shares.share > 1 && shares.has_item() && TinyRow::suits(factors, shares.item());
        if (is_tiny) alone(shares.item(), TinyRow{keys[warp_id()] + lane_id()});
        for (u32 left = __ballot_sync(ALL_LANES, shares.has_item() && !is_tiny); left; left &= left - 1) {
            __syncwarp();
            together(u32(shares.first) + __ffs(left) - 1, ShortRow{keys[warp_id()]});
        }
        __syncwarp();
    }
}

DEVICE void count(const Step&, const ShortRowsArgs& args) {
    const auto alone = [&](u32 row, TinyRow terms) {
        terms.gather(args.factors, args.excluded, row, [](u32) {}, [](u32, u32, u32) {});
        args.counts[row] = terms.count;
    };
    for_each_row(args.factors, alone, [&](u32 row, ShortRow terms) {
        const bool is_short = terms.gather(args.factors, row, [](u32, u32, u32) {});
        const u32 entries = is_short ? terms.for_each_run(args.excluded, row, [](u32, u32) {}) : 0;
        if (lane_id() > 0) return;
        const u32* offsets = args.factors.a.offsets + row;
        if (is_short) args.counts[row] = entries;
        else if (args.wide.has(offsets[0], offsets[1])) args.counts[row] = args.wide.count(offsets[0], offsets[1]);
        else args.long_rows.items[atomicAdd(args.long_rows.count, 1)] = row;
    });
}

template <class Ring>
DEVICE void fill(const Step&, const ShortRowsArgs& args) {
    __shared__ SumOf<Ring> all_products[SHORT_ROW_THREADS / WARP][SHORT_ROW_TERMS];
    const Factors& factors = args.factors;
    const Ring ring(factors.semiring);
    auto& products = all_products[warp_id()];
    const auto term = [&](u32 a, u32 b) { return ring.times(ring.load(factors.a.values, a), ring.load(factors.b.values, b)); };
    const auto alone = [&](u32 row, TinyRow terms) {
        SumOf<Ring>* sums = products + lane_id();
        const auto open = [&](u32 place) {
            for (u32 later = terms.count; later > place; --later) sums[later * WARP] = sums[(later - 1) * WARP];
            sums[place * WARP] = ring.zero();
        };
        terms.gather(factors, args.excluded, row, open, [&](u32 place, u32 a, u32 b) { sums[place * WARP] = ring.plus(sums[place * WARP], term(a, b)); });
        for (u32 place = 0, first = args.offsets[row]; place < terms.count; ++place) {
            args.cols[first + place] = terms.cols[place * WARP];
            ring.store(args.values, first + place, sums[place * WARP]);
        }
    };
    for_each_row(factors, alone, [&](u32 row, ShortRow terms) {
        const u32 first = args.offsets[row];
        if (!terms.gather(factors, row, [&](u32 place, u32 a, u32 b) { products[place] = term(a, b); })) return;
        terms.for_each_run(args.excluded, row, [&](u32 number, u32 place) {
            const u32 col = terms.col(place);
            SumOf<Ring> sum = ring.zero();
            do sum = ring.plus(sum, products[terms.keys[place] % SHORT_ROW_TERMS]);
            while (++place < terms.count && terms.col(place) == col);
            args.cols[first + number] = col;
            ring.store(args.values, first + number, sum);
        });
    });
}

struct SumCountsArgs {
    LineCounts lines;
    const u32* counts;
};

DEVICE void sum(const Step& step, const SumCountsArgs& args) {
    count_lines(step, args.lines, [&](u32 row) { return args.counts[row]; });
}

KERNEL(count_short_rows, ShortRowsArgs, SHORT_ROW_THREADS, SHORT_ROW_BLOCKS_PER_SM, count)
KERNEL(fill_short_rows_f32, ShortRowsArgs, SHORT_ROW_THREADS, SHORT_ROW_BLOCKS_PER_SM, fill<Plain<f32>>)
KERNEL(fill_short_rows_f64, ShortRowsArgs, SHORT_ROW_THREADS, SHORT_ROW_BLOCKS_PER_SM, fill<Plain<f64>>)
KERNEL(fill_short_rows_u64, ShortRowsArgs, SHORT_ROW_THREADS, SHORT_ROW_BLOCKS_PER_SM, fill<Semiring>)
LINES_KERNEL(sum_counts, SumCountsArgs, sum)
