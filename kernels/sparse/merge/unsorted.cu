// Coalesces and merges two small lists of triplets, by sorting them together in one block.
#include "core/elements.cuh"
#include "core/keys.cuh"
#include "array/sort/block.cuh"
#include "sparse/merge/combiner.cuh"

constexpr u32 UNSORTED_MERGE_ENTRIES = 6144;
// What is added to the index of an entry of B that is out of range.
constexpr u32 SECOND_OPERAND_ENTRY = 0x80000000;

struct UnsortedOperand {
    const u32 *rows, *cols;
    const void* values;
    Length len;
};

struct UnsortedMergeArgs {
    UnsortedOperand a, b;
    Keys out_keys;
    Move values;
    u32* out_len;
    Combiner combiner;
    BlockSort sort;
    u32 rows, cols;
};

// An array of A's, and then the same of B's.
template <class T>
struct Joined {
    const T *a, *b;
    u32 a_len;

    DEVICE T operator()(u32 place) const { return *(place < a_len ? a + place : b + (place - a_len)); }
};

// After an entry out of range the keys are taken for none, since they might not fit the result.
DEVICE Sorted<u64> sort_together(const Step& step, const UnsortedMergeArgs& args, u32 a_len) {
    const Joined<u32> row_at{args.a.rows, args.b.rows, a_len}, col_at{args.a.cols, args.b.cols, a_len};
    const auto key_of = [&](u32 row, u32 col) { return u64(row) << args.out_keys.col_bits | col; };
    const u32 len = a_len + args.b.len.get();
    bool has_failed;
    const auto load = [&](auto& own, u32 left) {
        u32 bad = 0;
#pragma unroll
        for (u32 i = 0; i < BLOCK_SORT_MAX_ITEMS; ++i) {
            if (i * BLOCK_SORT_THREADS >= len) break;
            const u32 place = min(threadIdx.x + i * BLOCK_SORT_THREADS, len - 1);
            own[i] = u64(row_at(place)) << 32 | col_at(place);
        }
#pragma unroll
        for (u32 i = 0; i < BLOCK_SORT_MAX_ITEMS; ++i) {
            if (i * BLOCK_SORT_THREADS >= len) break;
            const u32 row = own[i] >> 32, col = u32(own[i]);
            own[i] = key_of(row, col);
            bad |= u32(i * BLOCK_SORT_THREADS < left & (row >= args.rows | col >= args.cols)) << i;
        }
        if (bad) {
            const u32 place = threadIdx.x + (__ffs(bad) - 1) * BLOCK_SORT_THREADS;
            const Excess outside = MatrixShape{args.rows, args.cols}.excess_of(row_at(place), col_at(place));
            step.fail(place < a_len ? place : place - a_len + SECOND_OPERAND_ENTRY, FAULT_OUT_OF_RANGE, outside);
        }
        has_failed = __syncthreads_or(bad);
    };
    const auto key_at = [&](u32 place) { return key_of(row_at(place), col_at(place)); };
    Sorted<u64> sorted(args.sort, len, load, key_at);
    if (has_failed) sorted.len = 0;
    return sorted;
}

DEVICE void merge(const Step& step, const UnsortedMergeArgs& args) {
    const u32 a_len = args.a.len.get();
    prefetch(args.a.values, a_len, args.values.width), prefetch(args.b.values, args.b.len.get(), args.values.width);
    const Sorted<u64> sorted = sort_together(step, args, a_len);

    u32 written = 0;
#pragma unroll 1
    for (u32 place = threadIdx.x; place - threadIdx.x < sorted.len; place += BLOCK_SORT_THREADS) {
        const u32 end = sorted.starts_run(place) ? sorted.run_end(place) : place;
        const u32 split = partition_point(place, end, [&](u32 i) { return sorted.origins[i] < a_len; });
        const bool has_a = place < split, has_b = split < end;
        bool kept = args.combiner.keeps(has_a, has_b);
        uint4 bits{};
        with_number(args.combiner.dtype, [&](auto type) {
            using T = decltype(type);
            const Joined<T> value_at{static_cast<const T*>(args.a.values), static_cast<const T*>(args.b.values), a_len};
            const T a = sorted.fold(REDUCE_SUM, place, split, value_at);
            const T b = sorted.fold(REDUCE_SUM, split, end, value_at);
            if (kept) kept = args.combiner.keeps_value(step, has_a, &a, has_b, &b, 0, bits);
        });

        const Scanned<u32> scanned = scan_block(u32(kept));
        if (kept) {
            args.out_keys.store(written + scanned.before, sorted.keys[place]);
            args.values.store(written + scanned.before, bits);
        }
        written += scanned.total;
        __syncthreads();
    }
    if (threadIdx.x == 0) *args.out_len = written;
}

KERNEL(merge_unsorted, UnsortedMergeArgs, BLOCK_SORT_THREADS, 1, merge)
