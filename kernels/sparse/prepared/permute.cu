// Moving a prepared matrix's columns or values between the order of a Csr and that of the slices.
#include "core/indices.cuh"
#include "sparse/prepared/slices.cuh"

constexpr u32 PERMUTE_THREADS = 128;
constexpr u32 PERMUTE_BLOCKS_PER_SM = 6;
constexpr u32 PERMUTE_BATCH = 16;

struct PermuteArgs {
    Layout layout;
    const void* from;
    void* to;
    Flag undoes;  // Whether it goes from the slices' order to a Csr's.
    Flag are_columns;
    Nullable<const u32> codes;  // For columns on their way into slices.
};

// Calls `store(i, load(i))` for each i below `count`, with a batch of loads in flight together.
template <class Load, class Store>
DEVICE void in_batches(u32 count, Load load, Store store) {
    for (u32 done = 0; done < count; done += PERMUTE_BATCH) {
        decltype(load(0u)) batch[PERMUTE_BATCH];
#pragma unroll
        for (u32 i = 0; i < PERMUTE_BATCH; ++i) batch[i] = load(min(done + i, count - 1));
#pragma unroll
        for (u32 i = 0; i < PERMUTE_BATCH; ++i) if (done + i < count) store(done + i, batch[i]);
    }
}

// A warp transposes a slice in shared memory.
template <class Bits>
DEVICE void permute(const Step&, const PermuteArgs& args) {
    constexpr u32 WARPS = PERMUTE_THREADS / WARP;
    __shared__ Bits memory[WARPS][WARP][FOLD_WIDTH + 1];
    auto& tile = memory[warp_id()];
    const Bits* from = static_cast<const Bits*>(args.from);
    Bits* to = static_cast<Bits*>(args.to);
    const u32 plain_entries = args.layout.header().plain_entries, lane = lane_id();
    for_each_index((u64(plain_entries) + FOLD_CHUNK - 1) / FOLD_CHUNK * WARP, [&](u64 thread) {
        const u32 first = thread / WARP * FOLD_CHUNK + lane, count = (min(remaining(first, plain_entries), FOLD_CHUNK) + WARP - 1) / WARP;
        in_batches(count, [&](u32 i) { return __ldcs(from + first + i * WARP); }, [&](u32 i, Bits bits) { to[first + i * WARP] = bits; });
    });

    const Slices slices(args.layout.header());
    for (u32 index = blockIdx.x * WARPS + warp_id(), count = slices.count(); index < count; index += gridDim.x * WARPS) {
        const Slice slice = slices[index];
        if (slice.len == 0) break;
        const bool has_group = lane < slice.width, has_place = lane < slice.len;
        const u32 own_first = load_if(has_group, args.layout.firsts() + slice.first_group + lane);
        const auto plain = [&](u32 group) { return from_lane(own_first, group) + lane; };
        const auto sliced = [&](u32 place) { return slice.first_entry + place * slice.width + lane; };
        const auto recode = [&](auto recoded) {
            if (!args.are_columns || !has_group) return;
            in_batches(slice.len, [&](u32 k) { return recoded(u32(tile[lane][k])); }, [&](u32 k, u32 bits) { tile[lane][k] = bits; });
        };
        if (args.undoes) {
            in_batches(slice.len, [&](u32 k) { return stream_if(has_group, from + sliced(k)); }, [&](u32 k, Bits bits) { tile[lane][k] = bits; });
            recode([&](u32 code) { return load_if(code < MOST_HUBS, args.layout.hubs() + code) + remaining(MOST_HUBS, code); });
            __syncwarp();
            for (u32 group = 0; group < slice.width; ++group) if (const u32 entry = plain(group); has_place) to[entry] = tile[group][lane];
        } else {
            in_batches(slice.width, [&](u32 group) { return stream_if(has_place, from + plain(group)); }, [&](u32 group, Bits bits) { tile[group][lane] = bits; });
            __syncwarp();
            recode([&](u32 col) { return load_global(args.codes + col); });
            for (u32 k = 0; has_group && k < slice.len; ++k) to[sliced(k)] = tile[lane][k];
        }
        __syncwarp();
    }
}

KERNEL(permute_u32, PermuteArgs, PERMUTE_THREADS, PERMUTE_BLOCKS_PER_SM, permute<u32>)
KERNEL(permute_u64, PermuteArgs, PERMUTE_THREADS, PERMUTE_BLOCKS_PER_SM, permute<u64>)
