// Multiplies each row, or each column, by a factor of its own, and then perhaps by another.
#include "core/number.cuh"
#include "sparse/formats/ranks.cuh"
#include "support/valued.cuh"

constexpr u32 SCALE_ITEMS = 4;

struct LineScale {
    Nullable<const void> factors;  // Already checked to be one a line. Null if there is no such scale.
    Nullable<const u32> lines;     // Each entry's row, or its column. Null if only the offsets tell.
};

struct ScaleLinesArgs {
    Change values;
    LineScale scales[2];
    Nullable<const u32> ends;  // Of the lines, if a scale needs them.
    u32 line_count;
};

DEVICE void scale_tile(const Step&, const ScaleLinesArgs& args) {
    constexpr u32 TILE = RANK_THREADS * SCALE_ITEMS;
    const u32 len = args.values.len.get(), tile_first = blockIdx.x * TILE;
    if (u64(blockIdx.x) * TILE >= len) return;
    const u32 last = min(TILE, len - tile_first) - 1;
    const auto entry = [&](u32 i) { return tile_first + min(threadIdx.x + i * RANK_THREADS, last); };

    u32 lines[2][SCALE_ITEMS], found[SCALE_ITEMS] = {};
#pragma unroll
    for (u32 i = 0; i < SCALE_ITEMS; ++i) {
        for (u32 scale = 0; scale < 2; ++scale) lines[scale][i] = load_if(args.scales[scale].lines, args.scales[scale].lines + entry(i));
    }
    if (args.ends) rank_tile(args.ends, args.line_count, tile_first + 1, last, found);

    with_number(args.values.dtype, [&](auto type) {
        using T = decltype(type);
        // The widest types have registers for one entry at a time.
        constexpr u32 BATCH = sizeof(T) > 8 ? 1 : SCALE_ITEMS;
#pragma unroll
        for (u32 first = 0; first < SCALE_ITEMS; first += BATCH) {
            T values[BATCH];
            for (u32 i = 0; i < BATCH; ++i) values[i] = static_cast<const T*>(args.values.from)[entry(first + i)];
#pragma unroll
            for (u32 scale = 0; scale < 2; ++scale) {
                const T* factors = static_cast<const T*>(args.scales[scale].factors);
                if (!factors) break;
#pragma unroll
                for (u32 i = 0; i < BATCH; ++i) {
                    const u32 line = args.scales[scale].lines ? lines[scale][first + i] : found[first + i];
                    values[i] = Arithmetic<T>::times(factors[line], values[i]);
                }
            }
            for (u32 i = 0; i < BATCH; ++i) {
                if (threadIdx.x + (first + i) * RANK_THREADS <= last) static_cast<T*>(args.values.to)[entry(first + i)] = values[i];
            }
        }
    });
}

KERNEL(scale_lines, ScaleLinesArgs, RANK_THREADS, RANK_BLOCKS_PER_SM, scale_tile)
