// Reduces each run of equal keys in a sorted array to one entry, in one pass.
//
// A run belongs to the tile where it starts. A thread folds a short one and a warp a longer one. The longest are left
// to a second kernel, which spreads them over the whole grid.
#include "core/staging.cuh"
#include "array/runs.cuh"

constexpr u32 RUNS_THREADS = 256;
constexpr u32 RUNS_MAX_ITEMS = 12;
constexpr u32 RUNS_BLOCKS_PER_SM = 5;
// Shared memory for each entry, besides its value: a key and a place.
constexpr u32 RUNS_ANCHOR_BYTES = 10;

// Each kept run has one anchor: its first entry, or in an intersection its first entry from B.
DEVICE Run run_at(const RunsArgs& args, u32 len, u32 anchor, u64 key, u32 next_anchor) {
    const auto in_run = [&](u32 i) { return args.keys[i] == key; };
    if (args.keep == KEEP_BOTH) {
        const u32 a_len = gallop(0, anchor, [&](u32 back) { return in_run(anchor - 1 - back); });
        return {anchor - a_len, anchor, gallop(anchor + 1, len, in_run)};
    }
    const u32 end = next_anchor ? next_anchor : gallop(anchor + 1, len, in_run);
    return {anchor, args.tags ? partition_point(anchor, end, [&](u32 i) { return !args.tags[i]; }) : end, end};
}

// Bit i says whether this thread's `keys[i]`, which is entry `first + i * WARP`, is an anchor.
DEVICE u32 find_anchors(const RunsArgs& args, const u64 (&keys)[RUNS_MAX_ITEMS], u32 first, u32 count) {
    u64 carried = lane_id() == 0 && count && first > 0 ? args.keys[first - 1] : 0;
    u32 heads = first == 0, present = 0;
#pragma unroll
    for (u32 i = 0; i < RUNS_MAX_ITEMS; ++i) {
        const u64 neighbour = from_lane(keys[i], lane_id() - 1);
        heads |= u32(keys[i] != (lane_id() == 0 ? carried : neighbour)) << i;
        present |= u32(i * WARP < count) << i;
        carried = neighbour;
    }
    if (args.keep != KEEP_BOTH) return heads & present;

    u32 anchors = 0;
    for (u32 repeats = present & ~heads; repeats; repeats &= repeats - 1) {
        const u32 i = __ffs(repeats) - 1, entry = first + i * WARP;
        anchors |= u32(args.tags[entry] && !args.tags[entry - 1]) << i;
    }
    return anchors;
}

template <class T>
DEVICE void reduce_runs(const Step& step, const RunsArgs& args) {
    extern __shared__ uint4 shared[];
    const u32 len = args.len.get(), tile_size = args.items * RUNS_THREADS, tiles = tile_count(len, tile_size);
    T* staged = reinterpret_cast<T*>(shared);
    u64* anchor_keys = reinterpret_cast<u64*>(staged + tile_size);
    u16* anchors = reinterpret_cast<u16*>(anchor_keys + tile_size);

    with_tile(step, args.tiles, tiles, [&](Tile tile) {
        const u32 tile_first = tile.index * tile_size, tile_len = min(tile_size, len - tile_first);
        const u32 warp_first = warp_id() * args.items * WARP, first = warp_first + lane_id();
        const u32 count = remaining(first, min(tile_len, warp_first + args.items * WARP));
        const T* values = static_cast<const T*>(args.values) + tile_first;

        stage_async(staged, values, tile_len * sizeof(T));
        u64 keys[RUNS_MAX_ITEMS];
        args.keys.load<WARP>(keys, u64(tile_first) + first, count);
        const u32 anchored = find_anchors(args, keys, tile_first + first, count);

        const Scanned<u32> scanned = scan_warps(warp_sum(u32(__popc(anchored))));
        if (!args.positions) tile.announce(scanned.total);
        u32 next = scanned.before;
#pragma unroll
        for (u32 i = 0; i < RUNS_MAX_ITEMS; ++i) {
            const u32 lanes = __ballot_sync(ALL_LANES, anchored >> i & 1), slot = next + lanes_before(lanes);
            if (anchored >> i & 1) anchors[slot] = first + i * WARP, anchor_keys[slot] = keys[i];
            next += __popc(lanes);
        }
        await_copies();
        const u32 position = args.positions ? 0 : tile.look_back(scanned.total);

        const bool is_plain = !args.tags && !args.positions;
#pragma unroll 1
        for (u32 slot = threadIdx.x; slot - lane_id() < scanned.total; slot += RUNS_THREADS) {
            Run run{};
            if (slot < scanned.total) {
                const u32 anchor = anchors[slot], following = slot + 1 < scanned.total ? anchors[slot + 1] : 0;
                const u64 key = anchor_keys[slot];
                run.position = position + slot;
                if (is_plain && following - anchor <= FOLD_WIDTH && following) {
                    // The usual run: short, and all in this tile.
                    const auto load = [&](u32 i) { return typename Folder<T>::Wide(staged[i]); };
                    T value = staged[anchor];
                    if (following - anchor > 1) value = T(fold_in_thread(args.reduce, anchor, following - anchor, load));
                    Folder<T>{step, args}.store(run, value);
                } else {
                    run = run_at(args, len, tile_first + anchor, key, following ? tile_first + following : 0);
                    run.position = args.positions ? args.positions[run.begin] : position + slot;
                }
                args.out_keys.store(run.position, key);
            }
            if (__any_sync(ALL_LANES, run.end)) Folder<T>{step, args}.reduce(run);
        }
        if (threadIdx.x > 0) return;
        if (args.positions) atomicAdd(args.out_len, scanned.total);
        else if (tile.index == tiles - 1) *args.out_len = position + scanned.total;
    });
}

// Warps fold a chunk each. The one that finishes a run's last chunk folds the chunks' results.
template <class T>
DEVICE void reduce_long_runs(const Step& step, const RunsArgs& args) {
    using Wide = typename Folder<T>::Wide;
    const Folder<T> folder{step, args};
    Wide* sums = static_cast<Wide*>(args.chunk_sums);
    const Backlog<LongRun> backlog(args.long_runs, args.long_counts);
    const u32 warps = gridDim.x * RUNS_THREADS / WARP;

    for (u32 chunk = blockIdx.x * RUNS_THREADS / WARP + warp_id(); chunk < backlog.parts(); chunk += warps) {
        LongRun& owner = args.long_runs[backlog.owner_of(chunk)];
        const Run run = owner.run;
        const u32 a_chunk = owner.first_part, b_chunk = a_chunk + chunks_in(run.a_len());
        const bool in_a = chunk < b_chunk;
        const u32 first = in_a ? run.begin + (chunk - a_chunk) * FOLD_CHUNK : run.split + (chunk - b_chunk) * FOLD_CHUNK;
        const Wide sum = fold_in_warp(args.reduce, first, min(FOLD_CHUNK, (in_a ? run.split : run.end) - first), folder.loader());

        bool last = false;
        if (lane_id() == 0) {
            sums[chunk] = sum;
            __threadfence();
            last = atomicSub(&owner.chunks_left, 1) == 1;
            __threadfence();
        }
        __syncwarp();
        if (!__any_sync(ALL_LANES, last)) continue;
        const T value = folder.value_of(run, [&](u32 first, u32 count) {
            const u32 first_chunk = first < run.split ? a_chunk : b_chunk;
            return fold_in_warp(args.reduce, first_chunk, chunks_in(count), [sums](u32 i) { return sums[i]; });
        });
        if (lane_id() == 0) folder.store(run, value);
    }
}

#define RUNS_KERNELS(T)                                                                       \
    KERNEL(reduce_runs_##T, RunsArgs, RUNS_THREADS, RUNS_BLOCKS_PER_SM, reduce_runs<T>) \
    KERNEL(reduce_long_runs_##T, RunsArgs, RUNS_THREADS, 2, reduce_long_runs<T>)
FOR_EACH_NUMBER(RUNS_KERNELS)
