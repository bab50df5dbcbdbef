// A matrix in slices times a vector. A lane sums one group, and the groups of long rows are folded afterwards.
#include "core/indices.cuh"
#include "sparse/prepared/slices.cuh"
#include "sparse/product/semiring.cuh"
#include "support/tiled_fold.cuh"

constexpr u32 SLICED_THREADS = 1024;
constexpr u32 SLICED_BATCH = 8;

#define EACH_STEP(k) _Pragma("unroll") for (u32 k = 0; k < SLICED_BATCH; ++k)

struct SlicedArgs {
    Layout layout;
    const u32* codes;
    Nullable<const void> values;  // Null if every entry has the value `uniform`.
    Scalar uniform;
    const void* x;
    void* hubs;       // Their elements of x, by slot.
    u32 shared_hubs;  // How many of those fit in shared memory.
    f64* partials;
    void* y;
};

template <class T>
DEVICE void gather_hubs(const Step&, const SlicedArgs& args) {
    for_each_index(args.layout.header().hubs, [&](u64 slot) {
        static_cast<T*>(args.hubs)[slot] = static_cast<const T*>(args.x)[args.layout.hubs()[slot]];
    });
}

template <class T, bool IS_UNIFORM>
DEVICE void multiply(const Step&, const SlicedArgs& args) {
    extern __shared__ uint4 packs[];
    const Layout& layout = args.layout;
    const T *hubs = static_cast<const T*>(args.hubs), *x = static_cast<const T*>(args.x), *values = static_cast<const T*>(args.values);
    const u32 shared_hubs = min(args.shared_hubs, layout.header().hubs);
    for (u32 pack = threadIdx.x; pack * (sizeof(uint4) / sizeof(T)) < shared_hubs; pack += SLICED_THREADS) {
        copy_async(packs + pack, reinterpret_cast<const uint4*>(hubs) + pack);
    }
    const Slices slices(layout.header());
    const u32* destinations = layout.destinations();
    const T uniform = IS_UNIFORM ? args.uniform.get<T>() : 0;
    await_copies();

    const u32 stride = gridDim.x * (SLICED_THREADS / WARP);
    for (u32 index = warp_id() * gridDim.x + blockIdx.x, count = slices.count(); index < count; index += stride) {
        const Slice slice = slices[index];
        // Spare lanes repeat the last group.
        const u32 lane = min(lane_id(), slice.width - 1), destination = __ldcs(destinations + slice.first_group + lane);
        // Adding to −0 changes no term, and the sum of no terms is +0.
        f64 sum = slice.len ? -0.0 : 0.0;
        for (u32 done = 0; done < slice.len; done += SLICED_BATCH) {
            // No step branches, or a lane's loads would wait for each other.
            const u32 first = slice.first_entry + done * slice.width + lane, left = slice.len - done;
            u32 codes[SLICED_BATCH];
            T own[SLICED_BATCH], far[SLICED_BATCH];
            EACH_STEP(k) codes[k] = stream_if(k < left, args.codes + (first + k * slice.width));
            EACH_STEP(k) own[k] = IS_UNIFORM ? uniform : stream_if(k < left, values + (first + k * slice.width));
            EACH_STEP(k) far[k] = load_if(k < left && codes[k] >= shared_hubs, (codes[k] < MOST_HUBS ? hubs : x - MOST_HUBS) + codes[k]);
            EACH_STEP(k) {
                const T factor = codes[k] < shared_hubs ? reinterpret_cast<const T*>(packs)[codes[k]] : far[k];
                const f64 next = Plain<T>({}).plus_times(sum, own[k], factor);
                sum = k < left ? next : sum;
            }
        }
        if (lane_id() >= slice.width) continue;
        if (destination < layout.rows) static_cast<T*>(args.y)[destination] = sum;
        else args.partials[destination - layout.rows] = sum;
    }
}

struct FoldPartialsArgs {
    TiledFold long_rows;
    Layout layout;
    const f64* partials;
    void* y;
};

template <class T>
DEVICE auto storing(const FoldPartialsArgs& args) {
    return [&, rows = args.layout.long_rows()](u32 long_row, f64 sum) { static_cast<T*>(args.y)[rows[long_row]] = sum; };
}

template <class T>
DEVICE void fold_partials(const Step&, const FoldPartialsArgs& args) {
    const auto stage = [&](u32 first, u32 count, Staged<f64> staged) {
        for (u32 i = threadIdx.x; i < count; i += TILED_FOLD_THREADS) copy_async(&staged[i], args.partials + first + i);
    };
    fold_tile<f64>(args.long_rows, REDUCE_SUM, {}, stage, storing<T>(args));
}

template <class T>
DEVICE void fold_longest(const Step&, const FoldPartialsArgs& args) {
    fold_long_segments<f64>(args.long_rows, REDUCE_SUM, storing<T>(args));
}

#define SLICED_KERNELS(T)                                                                                        \
    INDEX_KERNEL(gather_hubs_##T, SlicedArgs, gather_hubs<T>)                                                    \
    KERNEL(sliced_spmv_##T, SlicedArgs, SLICED_THREADS, 1, multiply<T, false>)                                   \
    KERNEL(sliced_spmv_uniform_##T, SlicedArgs, SLICED_THREADS, 1, multiply<T, true>)                            \
    KERNEL(fold_partials_##T, FoldPartialsArgs, TILED_FOLD_THREADS, TILED_FOLD_BLOCKS_PER_SM, fold_partials<T>) \
    KERNEL(fold_longest_partials_##T, FoldPartialsArgs, TILED_FOLD_THREADS, 1, fold_longest<T>)
SLICED_KERNELS(f32)
SLICED_KERNELS(f64)
