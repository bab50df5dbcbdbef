// A CSR matrix times a vector. Tiles hold equal numbers of rows plus entries, and cut a long row only between the
// chunks of the fold's tree, so that no sum depends on where its row lies.
#include "core/staging.cuh"
#include "support/fold.cuh"

constexpr u32 SPMV_THREADS = 256;
constexpr u32 SPMV_BLOCKS_PER_SM = 6;
constexpr u32 SPMV_ITEMS = 8;
constexpr u32 SPMV_TILE = SPMV_THREADS * SPMV_ITEMS;
// A row of several chunks has at least this many entries for each, so its first entry can say where their sums go.
constexpr u32 SPMV_ENTRIES_PER_PARTIAL = FOLD_CHUNK / 2;

struct SpmvArgs {
    const u32 *offsets, *cols;
    const void *values, *x;
    void* y;
    f64* partials;
    u32 *long_rows, *long_row_count;
    Length len;
    u32 rows;

    DEVICE u32 first_partial(u32 row_begin) const { return row_begin / SPMV_ENTRIES_PER_PARTIAL; }
};

struct Cut {
    u32 row, entry;
};

// The first chunk that starts at or after `place`, where a row takes one place more than it has entries.
// Half a warp calls it together.
DEVICE Cut cut_at(const SpmvArgs& args, u64 place) {
    const auto ends_before = [&](u32 row) { return u64(args.offsets[row + 1]) + row < place; };
    const u32 row = group_partition_point<WARP / 2>(0, args.rows, ends_before);
    const u32 begin = args.offsets[row];
    if (row == args.rows || u64(begin) + row == place) return {row, begin};
    const u32 end = args.offsets[row + 1];
    const u64 entry = begin + (place - row - begin + FOLD_CHUNK - 1) / FOLD_CHUNK * FOLD_CHUNK;
    return entry < end ? Cut{row, u32(entry)} : Cut{row + 1, end};
}

// The sum of 1 to FOLD_CHUNK products.
DEVICE f64 sum_chunk(const f64* products, u32 count) {
    f64 total = -0.0;
#pragma unroll 1
    for (u32 first = 0; first < count; first += FOLD_WIDTH) {
        f64 sum = -0.0;
#pragma unroll 4
        for (u32 i = first; i < min(count, first + FOLD_WIDTH); ++i) sum += products[i];
        total += sum;
    }
    return total;
}

// Each value flies to its product's place in shared memory, while registers hold the elements of x.
template <class T>
DEVICE void stage_products(const SpmvArgs& args, u32 first_entry, u32 count, f64* products) {
    const u32* cols = args.cols + first_entry;
    const T *values = static_cast<const T*>(args.values) + first_entry, *x = static_cast<const T*>(args.x);
    const auto staged_value = [&](u32 place) { return reinterpret_cast<T*>(products + place); };
#pragma unroll 1
    for (u32 first = 0; first < count; first += SPMV_TILE) {
        const auto place = [&](u32 i) { return first + i * SPMV_THREADS + threadIdx.x; };
        u32 col[SPMV_ITEMS];
        T factor[SPMV_ITEMS];
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) col[i] = __ldcs(cols + min(place(i), count - 1));
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) {
            if (place(i) < count) copy_async(staged_value(place(i)), values + place(i));
        }
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) factor[i] = __ldg(x + col[i]);
        await_copies();
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) {
            if (place(i) < count) products[place(i)] = f64(*staged_value(place(i))) * f64(factor[i]);
        }
    }
}

template <class T>
DEVICE void multiply(const Step&, const SpmvArgs& args) {
    __shared__ f64 products[SPMV_TILE + FOLD_CHUNK];
    __shared__ Cut cuts[2];
    if (u64(blockIdx.x) * SPMV_TILE >= u64(args.rows) + args.len.get()) return;
    if (warp_id() == 0) {
        const u32 side = lane_id() / (WARP / 2);
        const Cut cut = cut_at(args, u64(blockIdx.x + side) * SPMV_TILE);
        if (lane_id() % (WARP / 2) == 0) cuts[side] = cut;
    }
    __syncthreads();

    const Cut from = cuts[0], to = cuts[1];
    prefetch(args.offsets + from.row, to.row - from.row, sizeof(u32));
    stage_products<T>(args, from.entry, to.entry - from.entry, products);
    __syncthreads();

    for (u64 row = u64(from.row) + threadIdx.x; row <= to.row && row < args.rows; row += SPMV_THREADS) {
        const u32 begin = args.offsets[row], end = args.offsets[row + 1];
        if (end - begin > FOLD_CHUNK) {
            for (u64 entry = max(begin, from.entry); entry < min(end, to.entry); entry += FOLD_CHUNK) {
                const f64 sum = sum_chunk(products + (entry - from.entry), min(FOLD_CHUNK, end - u32(entry)));
                args.partials[args.first_partial(begin) + (entry - begin) / FOLD_CHUNK] = sum;
                if (entry == begin) args.long_rows[atomicAdd(args.long_row_count, 1)] = u32(row);
            }
        } else if (row < to.row) {
            const f64 sum = begin == end ? 0 : sum_chunk(products + (begin - from.entry), end - begin);
            static_cast<T*>(args.y)[row] = T(sum);
        }
    }
}

// A warp sums the chunks of each long row.
template <class T>
DEVICE void finish_long_rows(const Step&, const SpmvArgs& args) {
    constexpr u32 WARPS = SPMV_THREADS / WARP;
    for (u32 i = blockIdx.x * WARPS + warp_id(); i < *args.long_row_count; i += gridDim.x * WARPS) {
        const u32 row = args.long_rows[i], begin = args.offsets[row];
        const u32 chunks = (args.offsets[row + 1] - begin - 1) / FOLD_CHUNK + 1;
        const auto partial = [partials = args.partials](u32 index) { return partials[index]; };
        const f64 sum = fold_in_warp(REDUCE_SUM, args.first_partial(begin), chunks, partial);
        if (lane_id() == 0) static_cast<T*>(args.y)[row] = T(sum);
    }
}

KERNEL(spmv_f32, SpmvArgs, SPMV_THREADS, SPMV_BLOCKS_PER_SM, multiply<f32>)
KERNEL(spmv_f64, SpmvArgs, SPMV_THREADS, SPMV_BLOCKS_PER_SM, multiply<f64>)
KERNEL(spmv_long_rows_f32, SpmvArgs, SPMV_THREADS, 1, finish_long_rows<f32>)
KERNEL(spmv_long_rows_f64, SpmvArgs, SPMV_THREADS, 1, finish_long_rows<f64>)
