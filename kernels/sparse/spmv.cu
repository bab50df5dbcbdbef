// A CSR matrix times a vector: each row is a segment, whose terms are its products.
#include "support/tiled_fold.cuh"

constexpr u32 SPMV_ITEMS = 8;

struct SpmvArgs {
    TiledFold rows;
    const u32* cols;
    const void *values, *x;
    void* y;
};

// Values of 8 bytes fly to their products' places in shared memory, while registers hold the elements of x.
template <class T>
DEVICE void stage_products(const SpmvArgs& args, u32 first_entry, u32 count, Staged<f64> products) {
    const u32* cols = args.cols + first_entry;
    const T *values = static_cast<const T*>(args.values) + first_entry, *x = static_cast<const T*>(args.x);
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += SPMV_ITEMS * TILED_FOLD_THREADS) {
        const auto place = [&](u32 i) { return first + i * TILED_FOLD_THREADS; };
        u32 col[SPMV_ITEMS];
        T value[SPMV_ITEMS], factor[SPMV_ITEMS];
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) col[i] = __ldcs(cols + min(place(i), count - 1));
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) {
            if constexpr (sizeof(T) == 4) value[i] = __ldcs(values + min(place(i), count - 1));
            else if (place(i) < count) copy_async(&products[place(i)], values + place(i));
        }
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) factor[i] = __ldg(x + col[i]);
        if constexpr (sizeof(T) == 8) await_own_copies();
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) {
            if (place(i) < count) {
                products[place(i)] = (sizeof(T) == 4 ? f64(value[i]) : products[place(i)]) * f64(factor[i]);
            }
        }
    }
}

template <class T>
DEVICE auto storing(const SpmvArgs& args) {
    return [&](u32 row, f64 sum) { static_cast<T*>(args.y)[row] = T(sum); };
}

template <class T>
DEVICE void multiply(const Step&, const SpmvArgs& args) {
    const auto stage = [&](u32 first, u32 count, Staged<f64> products) {
        stage_products<T>(args, first, count, products);
    };
    // With narrow values, reading x already takes all the requests that the L2 cache can serve.
    const Source cols{sizeof(T) > 4 ? args.cols : nullptr, sizeof(u32)};
    const Source values{sizeof(T) > 4 ? args.values : nullptr, sizeof(T)};
    fold_tile<f64>(args.rows, REDUCE_SUM, {cols, values}, stage, storing<T>(args));
}

template <class T>
DEVICE void finish_long_rows(const Step&, const SpmvArgs& args) {
    fold_long_segments<f64>(args.rows, REDUCE_SUM, storing<T>(args));
}

KERNEL(spmv_f32, SpmvArgs, TILED_FOLD_THREADS, TILED_FOLD_BLOCKS_PER_SM, multiply<f32>)
KERNEL(spmv_f64, SpmvArgs, TILED_FOLD_THREADS, TILED_FOLD_BLOCKS_PER_SM, multiply<f64>)
KERNEL(spmv_long_rows_f32, SpmvArgs, TILED_FOLD_THREADS, 1, finish_long_rows<f32>)
KERNEL(spmv_long_rows_f64, SpmvArgs, TILED_FOLD_THREADS, 1, finish_long_rows<f64>)
