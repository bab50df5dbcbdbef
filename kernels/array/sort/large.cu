// Sorts each large bucket on its low digits, least first.
//
// Most inputs have no such bucket, so the histogram and every pass are stages of one launch. Blocks claim a stage's
// tiles by ticket, after those of the stage before, so one waits only on blocks that are already running.
#include "core/load.cuh"
#include "array/sort/large.cuh"
#include "array/sort/pass.cuh"

constexpr u32 LARGE_COUNT_ITEMS = 7;

struct SortLargeArgs {
    SortMove moves[2];  // For even passes, and odd ones.
    LargeBuckets large;
    Tiles tiles;
};

struct Claim {
    LargeBucket* bucket;  // Null when no work is left.
    u32 begin, end, stage, index;
};

// The next piece of work, once its bucket has finished the stage before. A warp calls it.
DEVICE Claim claim(const SortLargeArgs& args, Backlog<LargeBucket> backlog) {
    const LargeBuckets& large = args.large;
    const u32 ticket = from_lane(lane_id() == 0 ? atomicAdd(args.tiles.ticket, 1) : 0, 0);
    const u32 stage = ticket / backlog.parts(), tile = ticket % backlog.parts();
    if (stage > large.passes) return {};
    LargeBucket* bucket = large.list + backlog.owner_of<WARP>(tile);
    const Claim claim{bucket, bucket->begin, bucket->end, stage, tile - bucket->first_part};
    const u32 earlier = stage * large.tiles_in(claim.end - claim.begin);
    while (load_acquire(&bucket->finished) < earlier) {}
    return claim;
}

template <class Key, class Staged>
DEVICE void sort_large(const Step& step, const SortLargeArgs& args) {
    extern __shared__ uint4 shared[];
    __shared__ Claim claimed;
    const LargeBuckets& large = args.large;
    if (blockIdx.x >= large.backlog().parts()) return;
    for (;;) {
        if (warp_id() == 0) {
            const Claim next = claim(args, large.backlog());
            if (lane_id() == 0) claimed = next;
        }
        __syncthreads();
        if (!claimed.bucket) return;

        const u32 begin = claimed.begin, end = claimed.end, tiles = large.tiles_in(end - begin);
        const u32 first = begin + claimed.index * large.tile_size;
        if (claimed.stage > 0) {
            const u32 pass = claimed.stage - 1;
            u64* states = args.tiles.states + u64(large.first_slot(begin)) * SORT_RADIX;
            const Tile tile{states, claimed.index, tile_tag(step, pass), tiles};
            move_tile<Key, Staged, true>(args.moves[pass % 2], pass, begin, first, end, tile, large.counts_of(begin));
        } else if (tiles > 1) {
            count_digits<Key, SORT_THREADS, LARGE_COUNT_ITEMS>(
                step, args.moves[0].input, first, first + min(large.tile_size, end - first),
                SORT_THREADS * LARGE_COUNT_ITEMS, reinterpret_cast<u32*>(shared), large.counts_of(begin));
        }
        LargeBucket* bucket = claimed.bucket;
        __syncthreads();
        // The second warp waits for the stores, so that the first can claim meanwhile.
        if (threadIdx.x == WARP) {
            __threadfence();
            atomicAdd(&bucket->finished, 1);
        }
    }
}

// Values of 8 bytes go the way of any other width, which spares the build two large kernels.
#define LARGE(Key)                                                                                    \
    KERNEL(sort_large4_##Key, SortLargeArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, sort_large<Key, u32>) \
    KERNEL(sort_large_##Key, SortLargeArgs, SORT_THREADS, SORT_BLOCKS_PER_SM, sort_large<Key, u16>)
LARGE(u32)
LARGE(u64)
