// The columns of the rows of A × B that have many terms. A block goes through a row in windows of columns, each narrow
// enough for a bitmap or sparse enough to sort, so neither time nor memory follows the number of columns.
#include "core/load.cuh"
#include "sparse/product/spread.cuh"

constexpr u32 LONG_ROW_THREADS = 256;
constexpr u32 LONG_ROW_BLOCKS_PER_SM = 5;
constexpr u32 WINDOW_WORDS = 8192;
constexpr u32 WINDOW_COLS = 32 * WINDOW_WORDS;

struct LongRowColsArgs {
    Factors factors;
    MaskRows excluded;
    WorkList rows;
    u32* ticket;
    // The first pass writes the counts. The second writes the rest, and leaves the values to be summed in chunks.
    Nullable<u32> counts;
    const u32* offsets;
    u32* cols;
    WorkList chunks;
};

// The terms of a row that lie within some columns. Those are the least and the greatest that it has, once surveyed.
struct Window {
    u32 least, greatest, terms;
};

struct LongRow {
    const LongRowColsArgs& args;
    u32* words;
    u32 row, first, end;  // The last two are of A's entries.
    u32* out;
    u32 found = 0;

    DEVICE Stretch stretch(u64 entry, Window window) const {
        return Stretch::of(args.factors, entry, end).within(args.factors.b.cols, window.least, window.greatest);
    }

    DEVICE Window survey(Window window) const {
        __shared__ Window shared;
        __syncthreads();
        if (threadIdx.x == 0) shared = {~0u, 0, 0};
        __syncthreads();
        Window own{~0u, 0, 0};
        for (u64 entry = u64(first) + threadIdx.x; entry < end; entry += LONG_ROW_THREADS) {
            const Stretch part = stretch(entry, window);
            if (part.len() == 0) continue;
            const u32* cols = args.factors.b.cols;
            own = {min(own.least, cols[part.start]), max(own.greatest, cols[part.end - 1]), own.terms + part.len()};
        }
        own = {__reduce_min_sync(ALL_LANES, own.least), __reduce_max_sync(ALL_LANES, own.greatest), warp_sum(own.terms)};
        if (lane_id() == 0 && own.terms) {
            atomicMin(&shared.least, own.least), atomicMax(&shared.greatest, own.greatest), atomicAdd(&shared.terms, own.terms);
        }
        __syncthreads();
        return shared;
    }

    // Warps share out A's entries if those are many, and otherwise each entry's terms. It is a barrier at both ends.
    template <class Visit>
    DEVICE void for_each_col(Window window, Visit visit) const {
        constexpr u32 WARPS = LONG_ROW_THREADS / WARP, AT_ONCE = 4;
        __shared__ Stretch stretches[LONG_ROW_THREADS];
        const bool shares_entries = end - first >= LONG_ROW_THREADS;
        const u32 entry_stride = shares_entries ? LONG_ROW_THREADS : WARP, stride = shares_entries ? WARP : WARPS * WARP;
        __syncthreads();
        for (u64 entry = u64(first) + (shares_entries ? warp_id() * WARP : 0); entry < end; entry += entry_stride) {
            const Stretch own = stretch(entry + lane_id(), window);
            const Spread spread(stretches + warp_id() * WARP, own, own.len());
            for (u64 base = shares_entries ? 0 : warp_id() * WARP; base < spread.total; base += AT_ONCE * stride) {
                const u32 left = spread.total - base;
                u32 cols[AT_ONCE];
#pragma unroll
                for (u32 i = 0; i < AT_ONCE && i * stride < left; ++i) {
                    const Stretch part = spread.at(base + i * stride);
                    const u32 term = base + min(i * stride + lane_id(), left - 1);
                    cols[i] = load_global(args.factors.b.cols + (part.start + term - part.first_term));
                }
#pragma unroll
                for (u32 i = 0; i < AT_ONCE; ++i) {
                    if (i * stride + lane_id() < left) visit(cols[i]);
                }
            }
        }
        __syncthreads();
    }

    // Each thread adds this many columns, and gets the number of its first.
    DEVICE u32 take(u32 count) {
        const Scanned<u32> scanned = scan_block(count);
        __syncthreads();
        found += scanned.total;
        return found - scanned.total + scanned.before;
    }

    DEVICE void by_bitmap(Window window) {
        const u32 used = (window.greatest - window.least) / 32 + 1;
        for (u32 word = threadIdx.x; word < used; word += LONG_ROW_THREADS) words[word] = 0;
        for_each_col(window, [&](u32 col) { atomicOr(words + (col - window.least) / 32, 1u << (col - window.least) % 32); });
        if (const MaskRows& excluded = args.excluded; excluded.offsets) {
            u64 entry = u64(excluded.first_from(row, window.least)) + threadIdx.x;
            for (; entry < excluded.offsets[row + 1] && excluded.cols[entry] <= window.greatest; entry += LONG_ROW_THREADS) {
                const u32 bit = excluded.cols[entry] - window.least;
                atomicAnd(words + bit / 32, ~(1u << bit % 32));
            }
            __syncthreads();
        }
        for (u32 word = threadIdx.x; word - threadIdx.x < used; word += LONG_ROW_THREADS) {
            u32 bits = word < used ? words[word] : 0;
            for (u32 number = take(__popc(bits)); out && bits; bits &= bits - 1) {
                out[number++] = window.least + word * 32 + __ffs(bits) - 1;
            }
        }
    }

    DEVICE void by_sort(Window window) {
        __shared__ u32 filled;
        if (threadIdx.x == 0) filled = 0;
        for_each_col(window, [&](u32 col) { words[atomicAdd(&filled, 1)] = col; });
        // Bitonic, with every comparison one way, so the keys that are missing from a power of two need not exist.
        for (u32 size = 2; size / 2 < window.terms; size *= 2) {
            for (u32 stride = size / 2; stride > 0; stride /= 2) {
                for (u32 pair = threadIdx.x, low; (low = 2 * pair - (pair & stride - 1)) < window.terms; pair += LONG_ROW_THREADS) {
                    const u32 high = low ^ (stride == size / 2 ? size - 1 : stride), a = words[low];
                    if (high < window.terms && words[high] < a) words[low] = words[high], words[high] = a;
                }
                __syncthreads();
            }
        }
        for (u32 place = threadIdx.x; place - threadIdx.x < window.terms; place += LONG_ROW_THREADS) {
            const bool starts = place < window.terms && (place == 0 || words[place - 1] != words[place]);
            const bool is_kept = starts && !args.excluded.has(row, words[place]);
            const u32 number = take(is_kept);
            if (out && is_kept) out[number] = words[place];
        }
    }

    DEVICE void find_cols() {
        Window window = survey({0, ~0u});
        const u32 last = window.greatest;
        for (u64 next = u64(last) + 1, width = WINDOW_COLS;; window = survey({u32(next - width), u32(min(next - 1, u64(last)))})) {
            const u32 span = window.greatest - window.least;
            const bool is_wide = window.terms && span >= WINDOW_COLS;
            if (is_wide && (window.terms > WINDOW_WORDS || span < 2 * WINDOW_COLS)) {
                width = max(span / (window.terms / (WINDOW_WORDS / 2) + 2), WINDOW_COLS), next = window.least + width;
                continue;
            }
            if (window.terms) is_wide ? by_sort(window) : by_bitmap(window);
            if (next > last) return;
            if (window.terms < WINDOW_WORDS / 2) width *= 2;
            next += width;
        }
    }
};

DEVICE void find(const Step&, const LongRowColsArgs& args) {
    __shared__ u32 words[WINDOW_WORDS], claimed;
    const Factors& factors = args.factors;
    for (const u32 count = *args.rows.count; blockIdx.x < count;) {
        __syncthreads();
        if (threadIdx.x == 0) claimed = atomicAdd(args.ticket, 1);
        __syncthreads();
        if (claimed >= count) return;
        const u32 row = args.rows.items[claimed], first = factors.a.offsets[row], end = factors.a.offsets[row + 1];
        LongRow terms{args, words, row, first, end, args.counts ? nullptr : args.cols + args.offsets[row]};
        if (args.counts && end - first == 1 && !args.excluded.offsets) terms.found = Stretch::of(factors, first, end).len();
        else terms.find_cols();

        if (threadIdx.x > 0) continue;
        if (args.counts) {
            args.counts[row] = terms.found;
        } else if (terms.found) {
            const u32 chunks = (terms.found - 1) / CHUNK_ENTRIES + 1;
            uint2* items = reinterpret_cast<uint2*>(args.chunks.items) + atomicAdd(args.chunks.count, chunks);
            for (u32 chunk = 0; chunk < chunks; ++chunk) items[chunk] = {row, chunk};
        }
    }
}

KERNEL(long_row_cols, LongRowColsArgs, LONG_ROW_THREADS, LONG_ROW_BLOCKS_PER_SM, find)
