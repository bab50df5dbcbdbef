// A CSR matrix times a vector: each row is a segment, whose terms are its products.
#include "core/load.cuh"
#include "sparse/live/layers.cuh"
#include "sparse/product/semiring.cuh"
#include "support/tiled_fold.cuh"

constexpr u32 SPMV_ITEMS = 8;
// One block fewer leaves the L1 cache room for more of x.
constexpr u32 SPMV_NARROW_BLOCKS_PER_SM = TILED_FOLD_BLOCKS_PER_SM - 1;

struct SpmvArgs {
    TiledFold rows;
    const u32* cols;
    Nullable<const void> values;  // Null if every entry has the value `uniform`.
    const void* x;
    void* y;
    Scalar uniform;
    Semiring semiring;
    PagedChanges paged;  // Of a live matrix, whose base has those columns and values.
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
        for (u32 i = 0; i < SPMV_ITEMS; ++i) factor[i] = load_global(x + col[i]);
        if constexpr (sizeof(T) == 8) await_own_copies();
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) {
            if (place(i) < count) products[place(i)] = (sizeof(T) == 4 ? value[i] : products[place(i)]) * f64(factor[i]);
        }
    }
}

// The same for any terms that `times(entry, element of x)` makes.
template <class Term, class Load, class Times>
DEVICE void stage_terms(const SpmvArgs& args, u32 first_entry, u32 count, Staged<Term> terms, Load load, Times times) {
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += SPMV_ITEMS * TILED_FOLD_THREADS) {
        const auto place = [&](u32 i) { return first + i * TILED_FOLD_THREADS; };
        decltype(load(0u)) factor[SPMV_ITEMS];
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) factor[i] = load(__ldcs(args.cols + first_entry + min(place(i), count - 1)));
#pragma unroll
        for (u32 i = 0; i < SPMV_ITEMS; ++i) {
            if (place(i) < count) terms[place(i)] = times(first_entry + place(i), factor[i]);
        }
    }
}

// The same for a live matrix, with `times(array of values, index in it, column)`.
template <class Term, class Times>
DEVICE void stage_live_terms(const SpmvArgs& args, u32 first_entry, u32 count, Staged<Term> terms, Times times) {
    constexpr u32 ITEMS = SPMV_ITEMS / 2;
    const Changes& changes = args.paged.changes;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += ITEMS * TILED_FOLD_THREADS) {
        const auto place = [&](u32 i) { return first + i * TILED_FOLD_THREADS; };
        u32 indices[ITEMS], cols[ITEMS];
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) indices[i] = first_entry + min(place(i), count - 1);
        const u32 in_delta = args.paged.locate(indices);
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) cols[i] = __ldcs((in_delta >> i & 1 ? changes.cols : args.cols) + indices[i]);
        Term own[ITEMS];
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) own[i] = times(in_delta >> i & 1 ? changes.values : args.values, indices[i], cols[i]);
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            if (place(i) < count) terms[place(i)] = own[i];
        }
    }
}

template <class T>
DEVICE auto storing(const SpmvArgs& args) {
    return [&](u32 row, f64 sum) { static_cast<T*>(args.y)[row] = T(sum); };
}

// With narrow values, reading x already takes all the requests that the L2 cache can serve.
template <class T>
DEVICE Source prefetched(const void* elements, u32 width) {
    return {sizeof(T) > 4 ? elements : nullptr, width};
}

template <class T>
DEVICE void multiply(const Step&, const SpmvArgs& args) {
    const auto stage = [&](u32 first, u32 count, Staged<f64> products) {
        stage_products<T>(args, first, count, products);
    };
    const Source cols = prefetched<T>(args.cols, sizeof(u32)), values = prefetched<T>(args.values, sizeof(T));
    fold_tile<f64>(args.rows, REDUCE_SUM, {cols, values}, stage, storing<T>(args));
}

// With one value for every entry, only the elements of x are staged, and a tile holds more narrow ones than products.
template <class T>
DEVICE void multiply_uniform(const Step&, const SpmvArgs& args) {
    const auto stage = [&](u32 first, u32 count, Staged<T> factors) {
        const auto load = [x = static_cast<const T*>(args.x)](u32 col) { return load_global(x + col); };
        stage_terms(args, first, count, factors, load, [](u32, T factor) { return factor; });
    };
    const auto times_value = [value = f64(args.uniform.get<T>())](T factor) { return value * f64(factor); };
    fold_tile<T>(args.rows, REDUCE_SUM, {prefetched<T>(args.cols, sizeof(u32)), {}}, stage, storing<T>(args), times_value);
}

template <class T>
DEVICE void multiply_live(const Step&, const SpmvArgs& args) {
    const auto stage = [&](u32 first, u32 count, Staged<f64> products) {
        stage_live_terms(args, first, count, products, [&](const void* values, u32 index, u32 col) {
            return f64(__ldcs(static_cast<const T*>(values) + index)) * f64(load_global(static_cast<const T*>(args.x) + col));
        });
    };
    fold_tile<f64>(args.rows, REDUCE_SUM, {}, stage, storing<T>(args));
}

template <class T>
DEVICE void finish_long_rows(const Step&, const SpmvArgs& args) {
    fold_long_segments<f64>(args.rows, REDUCE_SUM, storing<T>(args));
}

// Every other semiring's terms fold as i64s: by their sum, or by the greatest rank with its top bit flipped.
struct AsIntegers {
    const SpmvArgs& args;
    const u32 reduce = args.semiring.adds() ? REDUCE_SUM : REDUCE_MAX;
    const u64 flip = args.semiring.adds() ? 0 : 1ull << 63;

    DEVICE void operator()(u32 row, i64 folded) const {
        const bool is_empty = args.rows.begin_of(row) == args.rows.ends[row];
        args.semiring.store(args.y, row, is_empty ? args.semiring.zero() : folded ^ flip);
    }
};

DEVICE void multiply_over(const Step&, const SpmvArgs& args) {
    const Semiring ring = args.semiring;
    const AsIntegers integers{args};
    const auto stage = [&](u32 first, u32 count, Staged<i64> terms) {
        stage_terms(args, first, count, terms, [&](u32 col) { return ring.load(args.x, col); }, [&](u32 entry, u64 x) -> i64 {
            return ring.times(args.values ? ring.load(args.values, entry) : load_bits(args.uniform, 0, ring.width), x) ^ integers.flip;
        });
    };
    fold_tile<i64>(args.rows, integers.reduce, {}, stage, integers);
}

DEVICE void multiply_live_over(const Step&, const SpmvArgs& args) {
    const Semiring ring = args.semiring;
    const AsIntegers integers{args};
    const auto stage = [&](u32 first, u32 count, Staged<i64> terms) {
        stage_live_terms(args, first, count, terms, [&](const void* values, u32 index, u32 col) -> i64 {
            return ring.times(ring.load(values, index), ring.load(args.x, col)) ^ integers.flip;
        });
    };
    fold_tile<i64>(args.rows, integers.reduce, {}, stage, integers);
}

DEVICE void finish_long_rows_over(const Step&, const SpmvArgs& args) {
    const AsIntegers integers{args};
    fold_long_segments<i64>(args.rows, integers.reduce, integers);
}

KERNEL(spmv_u64, SpmvArgs, TILED_FOLD_THREADS, 4, multiply_over)
KERNEL(spmv_long_rows_u64, SpmvArgs, TILED_FOLD_THREADS, 1, finish_long_rows_over)
KERNEL(spmv_f32, SpmvArgs, TILED_FOLD_THREADS, SPMV_NARROW_BLOCKS_PER_SM, multiply<f32>)
KERNEL(spmv_f64, SpmvArgs, TILED_FOLD_THREADS, TILED_FOLD_BLOCKS_PER_SM, multiply<f64>)
KERNEL(spmv_uniform_f32, SpmvArgs, TILED_FOLD_THREADS, SPMV_NARROW_BLOCKS_PER_SM, multiply_uniform<f32>)
KERNEL(spmv_uniform_f64, SpmvArgs, TILED_FOLD_THREADS, TILED_FOLD_BLOCKS_PER_SM, multiply_uniform<f64>)
KERNEL(spmv_live_u64, SpmvArgs, TILED_FOLD_THREADS, 4, multiply_live_over)
KERNEL(spmv_live_f32, SpmvArgs, TILED_FOLD_THREADS, SPMV_NARROW_BLOCKS_PER_SM, multiply_live<f32>)
KERNEL(spmv_live_f64, SpmvArgs, TILED_FOLD_THREADS, SPMV_NARROW_BLOCKS_PER_SM, multiply_live<f64>)
KERNEL(spmv_long_rows_f32, SpmvArgs, TILED_FOLD_THREADS, 1, finish_long_rows<f32>)
KERNEL(spmv_long_rows_f64, SpmvArgs, TILED_FOLD_THREADS, 1, finish_long_rows<f64>)
