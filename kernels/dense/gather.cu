// Reads a strided array at indices. src/ops/dense/gather/addressing.rs describes how an element finds its source.
#include "core/elements.cuh"
#include "core/load.cuh"

constexpr u32 GATHER_THREADS = 256;
constexpr u32 GATHER_ITEMS = 8;
constexpr u32 GATHER_MAX_RANK = 7;

// Divides by multiplying, exactly for every u32.
struct Divisor {
    u64 reciprocal;  // (2^64 - 1) / the divisor.

    DEVICE u32 into(u32 dividend) const { return __umul64hi(dividend + 1ull, reciprocal); }
};

// A dimension of the result. Strides and offsets wrap, which is how they can be negative.
struct Walked {
    Divisor by_size;
    u32 size, stride;
};

// A dimension of the source that indices choose along.
struct Indexed {
    Nullable<const void> indices;
    Length size;
    u32 stride;
    u32 rule;  // What errors call an index.
};

struct GatherArgs {
    Move elements;
    Length source_rows, rows_needed;
    Length rows;  // Of the result.
    Divisor by_slice_len;
    u32 slice_len, tuples_per_row;
    u32 tuple_stride;    // Between one tuple's index and the next tuple's.
    u32 greatest_index;  // Of their type, so that a negative one is not taken for a large one.
    u32 index_type;
    u32 origin;
    Flag zero_fills;
    u32 walked_count, indexed_count;
    Walked walked[GATHER_MAX_RANK];
    Indexed indexed[GATHER_MAX_RANK];
};

// The first index that is too large along this dimension.
DEVICE u32 end_of(const GatherArgs& args, const Indexed& dimension) {
    return min(u64(dimension.size.get()), args.greatest_index + 1ull);
}

// Reads a tuple again, to find its first index that is out of range.
template <class Index>
DEVICE Excess excess_in(const GatherArgs& args, u32 tuple) {
#pragma unroll 1
    for (u32 d = 0;; ++d) {
        const Indexed& dimension = args.indexed[d];
        const Index index = static_cast<const Index*>(dimension.indices)[tuple * args.tuple_stride];
        if (index >= end_of(args, dimension) || d + 1 == args.indexed_count) {
            return excess(dimension.rule, index, dimension.size.get(), args.index_type);
        }
    }
}

// Indices and results pass through the cache once, and are marked so, to leave it to the source.
template <class Index, class T>
DEVICE void gather_tile(const Step& step, const GatherArgs& args, const T* from, T* to) {
    // Empty slices are not copied, but their indices are still checked.
    const u32 count = args.rows.get() * args.tuples_per_row * max(args.slice_len, 1u);
    const u64 first = u64(blockIdx.x) * (GATHER_THREADS * GATHER_ITEMS) + threadIdx.x;
    if (first >= count) return;

    u32 tuples[GATHER_ITEMS], offsets[GATHER_ITEMS], positions[GATHER_ITEMS];
#pragma unroll
    for (u32 i = 0; i < GATHER_ITEMS; ++i) {
        positions[i] = min(first + i * GATHER_THREADS, count - 1ull);
        tuples[i] = args.by_slice_len.into(positions[i]);
        offsets[i] = args.origin;
    }
#pragma unroll 1
    for (u32 d = 0; d < args.walked_count; ++d) {
        const Walked dimension = args.walked[d];
#pragma unroll
        for (u32 i = 0; i < GATHER_ITEMS; ++i) {
            const u32 outer = dimension.by_size.into(positions[i]);
            offsets[i] += (positions[i] - outer * dimension.size) * dimension.stride;
            positions[i] = outer;
        }
    }

    u32 outside = 0;  // A bit for each item.
#pragma unroll 1
    for (u32 d = 0; d < args.indexed_count; ++d) {
        const Indexed& dimension = args.indexed[d];
        Index indices[GATHER_ITEMS];
#pragma unroll
        for (u32 i = 0; i < GATHER_ITEMS; ++i) {
            indices[i] = __ldcs(static_cast<const Index*>(dimension.indices) + tuples[i] * args.tuple_stride);
        }
        const u32 end = end_of(args, dimension);
#pragma unroll
        for (u32 i = 0; i < GATHER_ITEMS; ++i) {
            offsets[i] += u32(indices[i]) * dimension.stride;
            outside |= u32(indices[i] >= end) << i;
        }
    }
    if (outside && !args.zero_fills) {
        const u64 position = min(first + (__ffs(outside) - 1) * GATHER_THREADS, count - 1ull);
        const u32 tuple = args.by_slice_len.into(position);
        return step.fail(tuple, FAULT_OUT_OF_RANGE, excess_in<Index>(args, tuple));
    }
    if (args.slice_len == 0) return;

    T values[GATHER_ITEMS];
#pragma unroll
    for (u32 i = 0; i < GATHER_ITEMS; ++i) values[i] = outside >> i & 1 ? T{} : load_global(from + offsets[i]);
#pragma unroll
    for (u32 i = 0; i < GATHER_ITEMS; ++i) {
        if (first + i * GATHER_THREADS < count) __stcs(to + first + i * GATHER_THREADS, values[i]);
    }
}

template <class Index>
DEVICE void gather(const Step& step, const GatherArgs& args) {
    const u32 source_rows = args.source_rows.get(), needed = args.rows_needed.get();
    if (source_rows < needed) return step.fail(source_rows, FAULT_BEYOND_SOURCE, excess(RULE_ROWS_NEEDED, needed, source_rows));
    args.elements.typed([&](auto from, auto to) { gather_tile<Index>(step, args, from, to); });
}

KERNEL(gather_u32, GatherArgs, GATHER_THREADS, 4, gather<u32>)
KERNEL(gather_u64, GatherArgs, GATHER_THREADS, 4, gather<u64>)
