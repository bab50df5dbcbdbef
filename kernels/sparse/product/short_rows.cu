// The rows of A × B that have few terms. A warp sorts a row's terms by column and then by order, and folds each run.
#include "core/load.cuh"
#include "sparse/lines.cuh"
#include "sparse/product/wide_rows.cuh"

constexpr u32 SHORT_ROW_THREADS = 256;
constexpr u32 SHORT_ROW_BLOCKS_PER_SM = 5;
constexpr u32 ORDER_BITS = 8;
constexpr u32 SHORT_ROW_TERMS = 1 << ORDER_BITS;

struct ShortRowsArgs {
    Factors factors;
    MaskRows excluded;
    // The first pass writes these two, and the second the rest.
    u32* counts;
    Backlog long_rows;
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

template <class Work>
DEVICE void for_each_row(u32 rows, Work work) {
    constexpr u32 WARPS = SHORT_ROW_THREADS / WARP;
    __shared__ u32 keys[WARPS][SHORT_ROW_TERMS];
    for (u64 row = blockIdx.x * WARPS + warp_id(); row < rows; row += gridDim.x * WARPS) {
        work(u32(row), ShortRow{keys[warp_id()]});
        __syncwarp();
    }
}

DEVICE void count(const Step&, const ShortRowsArgs& args) {
    for_each_row(args.factors.rows, [&](u32 row, ShortRow terms) {
        const bool is_short = terms.gather(args.factors, row, [](u32, u32, u32) {});
        const u32 entries = is_short ? terms.for_each_run(args.excluded, row, [](u32, u32) {}) : 0;
        if (lane_id() > 0) return;
        if (is_short) args.counts[row] = entries;
        else args.long_rows.items[atomicAdd(args.long_rows.count, 1)] = row;
    });
}

template <class Ring>
DEVICE void fill(const Step&, const ShortRowsArgs& args) {
    __shared__ SumOf<Ring> all_products[SHORT_ROW_THREADS / WARP][SHORT_ROW_TERMS];
    const Factors& factors = args.factors;
    const Ring ring(factors.semiring);
    auto& products = all_products[warp_id()];
    for_each_row(factors.rows, [&](u32 row, ShortRow terms) {
        const u32 first = args.offsets[row];
        const auto multiply = [&](u32 place, u32 a, u32 b) {
            products[place] = ring.times(ring.load(factors.a.values, a), ring.load(factors.b.values, b));
        };
        if (!terms.gather(factors, row, multiply)) return;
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
