// Writing out the terms of wide rows, and summing them once they are sorted by row and column.
#include "core/compact.cuh"
#include "core/indices.cuh"
#include "sparse/lines.cuh"
#include "sparse/product/wide_rows.cuh"

// An empty one unless this entry of A is in a wide row, of which the result may have many positions. A warp calls it.
DEVICE WideRow wide_row_at(const Factors& factors, const MaskRows& wanted, u32 entry) {
    const u32* offsets = factors.a.offsets;
    const u32 row = group_partition_point<WARP>(0, factors.rows, [&](u32 row) { return offsets[row + 1] <= entry; });
    const auto is_wide = [&](const u32* offsets) { return !offsets || offsets[row + 1] - offsets[row] >= WIDE_ROW_ENTRIES; };
    return is_wide(offsets) && is_wide(wanted.offsets) ? WideRow{row, offsets[row], offsets[row + 1], 0} : WideRow{};
}

struct MeasureWideRowsArgs {
    Factors factors;
    Length entries;  // Of A.
    MaskRows wanted;
    u64* total;
    u32* arrivals;
    u32 least, most;  // To claim, if there is any wide row.
    Room room;
};

// A block takes WIDE_ROW_ENTRIES of A's entries, so only its first and its last can be in a wide row.
DEVICE void measure(const Step& step, const MeasureWideRowsArgs& args) {
    __shared__ WideRow rows[2];
    const u64 first = u64(blockIdx.x) * WIDE_ROW_ENTRIES, end = min(first + WIDE_ROW_ENTRIES, u64(args.entries.get()));
    if (warp_id() < 2) {
        const WideRow found = first < end ? wide_row_at(args.factors, args.wanted, warp_id() ? end - 1 : first) : WideRow{};
        if (lane_id() == 0) rows[warp_id()] = found;
    }
    __syncthreads();
    u64 terms = 0;
    for (u64 entry = first + threadIdx.x; entry < end && (rows[0].end || rows[1].end); entry += blockDim.x) {
        const bool is_wide = entry < rows[0].end || (rows[1].first <= entry && entry < rows[1].end);
        if (is_wide) terms += max(Stretch::of(args.factors, entry, end).len(), 1u);
    }
    if (terms = warp_sum(terms); terms && lane_id() == 0) atomicAdd(args.total, terms);
    if (!is_last_to_arrive(args.arrivals, gridDim.x) || threadIdx.x > 0) return;
    if (const u64 total = __ldcg(args.total)) args.room.claim(step, min(max(total, u64(args.least)), u64(args.most)));
}

struct WideTermsArgs {
    Factors factors;
    Length entries;
    MaskRows wanted;
    WideRows wide;
    u32* has_any;
    Tiles tiles;
    u32* term_count;
    void *keys, *terms;  // A key is a row's number and then a column.
    u32 key_bytes, col_bits;

    DEVICE u64 key_at(u32 term) const { return load_bits(keys, term, key_bytes); }
    DEVICE WideRow row_of_key(u64 key) const { return wide.rows[key >> col_bits]; }
    DEVICE u32 col_of_key(u64 key) const { return key & ((1ull << col_bits) - 1); }

    // An empty one if the entry is in no wide row.
    DEVICE WideRow row_of_entry(u32 entry) const {
        const WideRow before = wide.rows[entry / WIDE_ROW_ENTRIES], after = wide.rows[entry / WIDE_ROW_ENTRIES + 1];
        return entry < before.end ? before : after.first <= entry ? after : WideRow{};
    }
};

DEVICE void find(const Step&, const WideTermsArgs& args) {
    const u32 entries = args.entries.get();
    for_each_index((entries / WIDE_ROW_ENTRIES + 2) * WARP, [&](u64 thread) {
        const u64 entry = thread / WARP * WIDE_ROW_ENTRIES;
        const WideRow found = entry < entries ? wide_row_at(args.factors, args.wanted, entry) : WideRow{};
        if (found.end) *args.has_any = 1;
        if (lane_id() == 0) args.wide.rows[thread / WARP] = found;
    });
}

DEVICE void count(const Step& step, const WideTermsArgs& args) {
    if (!*args.has_any) return;
    const u32 entries = args.entries.get();
    const auto terms_of = [&](u32 entry) { return Stretch::of(args.factors, entry, args.row_of_entry(entry).end).len(); };
    const auto write = [&](u32 entry, u64 first) { args.wide.first_terms[entry] = min(first, args.wide.room + 1ull); };
    scan_lines(step, args.tiles, entries, terms_of, write, [&](u64 total) {
        write(entries, total), *args.term_count = min(total, u64(args.wide.room));
    });
}

struct WriteWideTermsArgs {
    WideTermsArgs unsorted;
    CountedLines stretches;
};

template <class Ring>
DEVICE void write(const Step&, const WriteWideTermsArgs& args) {
    const WideTermsArgs& to = args.unsorted;
    const Factors& factors = to.factors;
    const Ring ring(factors.semiring);
    for_each_entry(args.stretches, [&](const Placed(&own)[ENTRIES_A_THREAD]) {
        for (const auto [term, a, place] : own) {
            const u32 b = load_global(factors.b.offsets + load_global(factors.a.cols + a)) + place;
            store_bits(to.keys, term, to.key_bytes, u64(to.row_of_entry(a).number()) << to.col_bits | load_global(factors.b.cols + b));
            static_cast<SumOf<Ring>*>(to.terms)[term] = ring.times(ring.load(factors.a.values, a), ring.load(factors.b.values, b));
        }
    });
}

struct ListWideRunsArgs {
    WideTermsArgs sorted;
    MaskRows excluded;
    Compaction compaction;
};

DEVICE void list(const Step& step, const ListWideRunsArgs& args) {
    const WideTermsArgs& sorted = args.sorted;
    const auto starts_run = [&](u32 term) {
        const u64 key = sorted.key_at(term);
        const bool starts = (key != sorted.key_at(term - (term > 0))) | (term == 0);
        return starts && !(args.excluded.offsets && args.excluded.has(sorted.row_of_key(key).row, sorted.col_of_key(key)));
    };
    compact(step, args.compaction, starts_run, [](bool starts) { return starts; }, [&](u32 run, u32 term) { sorted.wide.runs[run] = term; });
}

struct SumWideRunsArgs {
    WideTermsArgs sorted;
    const u32* offsets;
    u32* cols;
    void* values;
    Nullable<u8> has_terms;  // Inside a mask, whose columns are given.
};

template <class Ring>
DEVICE void sum(const Step&, const SumWideRunsArgs& args) {
    const WideTermsArgs& sorted = args.sorted;
    const Ring ring(sorted.factors.semiring);
    for_each_index(sorted.wide.run_count.get(), [&](u32 run) {
        const u32 first = sorted.wide.runs[run];
        const u64 key = sorted.key_at(first);
        const WideRow row = sorted.row_of_key(key);
        if (!sorted.wide.has(row.first, row.end)) return;
        const u32 col = sorted.col_of_key(key);
        const u32 entry = args.has_terms ? sorted.wanted.first_from(row.row, col) : args.offsets[row.row] + run - row.first_run;
        if (!args.has_terms) args.cols[entry] = col;
        else if (entry < args.offsets[row.row + 1] && args.cols[entry] == col) args.has_terms[entry] = true;
        else return;
        const u32 end = gallop(first + 1, *sorted.term_count, [&](u32 term) { return sorted.key_at(term) == key; });
        SumOf<Ring> sum = ring.zero();
#pragma unroll 8
        for (u32 term = first; term < end; ++term) sum = ring.plus(sum, static_cast<const SumOf<Ring>*>(sorted.terms)[term]);
        ring.store(args.values, entry, sum);
    });
}

#define WIDE_KERNELS(T, Ring)                                           \
    LINES_KERNEL(write_wide_terms_##T, WriteWideTermsArgs, write<Ring>) \
    INDEX_KERNEL(sum_wide_runs_##T, SumWideRunsArgs, sum<Ring>)

INDEX_KERNEL(measure_wide_rows, MeasureWideRowsArgs, measure)
INDEX_KERNEL(find_wide_rows, WideTermsArgs, find)
LINES_KERNEL(count_wide_terms, WideTermsArgs, count)
COMPACT_KERNEL(list_wide_runs, ListWideRunsArgs, list)
WIDE_KERNELS(f32, Plain<f32>)
WIDE_KERNELS(f64, Plain<f64>)
WIDE_KERNELS(u64, Semiring)
