// Finding rows of a live matrix, indexing all of it, and merging it.
#include "core/elements.cuh"
#include "core/indices.cuh"
#include "sparse/live/ranks.cuh"

constexpr u32 THREADS_A_SPAN = 64;  // A warp for each edge, if the rows are few.

struct FindSpansArgs {
    Layers matrix;
    const u32* rows;  // Not yet checked. One that is out of range gets a span that nothing reads.
    Length len;
    RowSpan* spans;
};

// LANES adjacent lanes find one edge of a span.
template <u32 LANES>
DEVICE void find_edges(const FindSpansArgs& args, u64 edges) {
    const Changes& changes = args.matrix.changes;
    for_each_index(edges * LANES, [&](u64 thread) {
        const u32 choice = thread / LANES / 2, is_end = thread / LANES % 2;
        const u64 row = u64(args.rows[choice]) + is_end;
        const auto is_above = [&](u32 change) { return load_global(changes.rows + change) < row; };
        const u32 before = LANES == 1 ? partition_point(0, changes.len, is_above) : group_partition_point<LANES>(0, changes.len, is_above);
        // This load waits for `row`. It follows the search, whose first probes need not wait.
        const u32 base_start = args.matrix.base_start(row);
        RowSpan& span = args.spans[choice];
        if (thread % LANES == 0) (is_end ? span.end : span.start) = {base_start + changes.net_of(before), before};
    });
}

// The time is all in trips to memory, and the more lanes share a search the fewer they make.
DEVICE void find_spans(const Step&, const FindSpansArgs& args) {
    const u64 edges = 2 * u64(args.len.get()), threads = gridDim.x * blockDim.x;
    if (edges * WARP <= threads) find_edges<WARP>(args, edges);
    else if (edges * 8 <= threads) find_edges<8>(args, edges);
    else find_edges<1>(args, edges);
}

struct IndexLiveArgs {
    Layers matrix;
    u32 *offsets, *pages;
    usize offset_count, page_count;
};

DEVICE void index(const Step&, const IndexLiveArgs& args) {
    using Batch = const u32(&)[RANKED_ITEMS];
    const Changes& changes = args.matrix.changes;
    const auto is_above = [&](u32 change, u32 row) { return load_global(changes.rows + change) < row; };
    for_each_ranked(args.offset_count, changes.len, is_above, [&](Batch rows, Batch before) {
        u32 offsets[RANKED_ITEMS];
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) offsets[i] = args.matrix.base_start(rows[i]) + changes.net_of(before[i]);
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) args.offsets[rows[i]] = offsets[i];
    });
    const auto is_on_earlier_page = [&](u32 change, u32 page) { return load_global(&changes.links[change].position) >> PAGE_BITS < page; };
    for_each_ranked(args.page_count, changes.len, is_on_earlier_page, [&](Batch pages, Batch before) {
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) args.pages[pages[i]] = before[i];
    });
}

struct MergeLiveArgs {
    PagedChanges paged;
    const u32* base_cols;
    u32* cols;
    Move values;  // From the base's.
    u32 len;
};

template <class T>
DEVICE void merge_entries(const MergeLiveArgs& args, const T* base_values, T* values) {
    constexpr u64 TILE = RANKED_THREADS * RANKED_ITEMS;
    for (u64 first = blockIdx.x * TILE + threadIdx.x; first < args.len; first += gridDim.x * TILE) {
        const auto position = [&](u32 i) { return u32(min(first + i * RANKED_THREADS, u64(args.len - 1))); };
        u32 indices[RANKED_ITEMS], own_cols[RANKED_ITEMS];
        T own_values[RANKED_ITEMS];
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) indices[i] = position(i);
        const u32 in_delta = args.paged.locate(indices);
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) {
            const Stored source{indices[i], bool(in_delta >> i & 1)};
            own_cols[i] = load_global(source.among(args.base_cols, args.paged.changes.cols));
            own_values[i] = load_global(source.among(base_values, args.paged.changes.values));
        }
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) args.cols[position(i)] = own_cols[i], values[position(i)] = own_values[i];
    }
}

DEVICE void merge(const Step&, const MergeLiveArgs& args) {
    args.values.typed([&](auto from, auto to) { merge_entries(args, from, to); });
}

INDEX_KERNEL(find_row_spans, FindSpansArgs, find_spans)
RANKED_KERNEL(index_live, IndexLiveArgs, index)
RANKED_KERNEL(merge_live, MergeLiveArgs, merge)
