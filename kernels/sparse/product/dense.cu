// A sparse matrix times a dense one. A thread sums two columns of a row: each group of terms, and then those sums.
#include "core/block.cuh"
#include "core/load.cuh"
#include "core/pack.cuh"
#include "sparse/product/semiring.cuh"

constexpr u32 SPMM_THREADS = 256;
constexpr u32 SPMM_BLOCKS_PER_SM = 4;
constexpr u32 SPMM_GROUP = 32;
// A longer row is left to a whole block, whose threads share out its groups.
constexpr u32 SPMM_SHORT_ROW = 2048;
constexpr u32 SPMM_LONG_THREADS = 1024;

struct SpmmArgs {
    Rows a;
    const void* x;
    void* y;
    u32 *ticket, *long_rows, *long_count;
    u32 rows, width;
    u32 batch;  // Warps' worth of work that one ticket is for.
    Semiring semiring;
    Flag is_mean;

    // Thread i of a row has the columns 2i and 2i + 1. A wide row gets whole warps, whose last lanes may have none.
    DEVICE u32 lanes() const { return width > WARP ? (width - 1) / (2 * WARP) * WARP + WARP : width - width / 2; }
};

template <class Ring>
struct Sums {
    SumOf<Ring> low, high;

    DEVICE void add(Ring ring, Sums other) { low = ring.plus(low, other.low), high = ring.plus(high, other.high); }

    static DEVICE Sums by_each_lane(Ring ring, const SpmmArgs& args, u32 first, u32 count, u32 lane) {
        constexpr u32 AT_ONCE = sizeof(ValueOf<Ring>) > 4 ? 4 : 8;
        const u32 low = min(2 * lane, args.width - 1), high = min(2 * lane + 1, args.width - 1);
        Sums sums{ring.zero(), ring.zero()};
#pragma unroll 1
        for (u32 done = 0; done < count; done += AT_ONCE) {
            ValueOf<Ring> factors[AT_ONCE], lows[AT_ONCE], highs[AT_ONCE];
#pragma unroll
            for (u32 i = 0; i < AT_ONCE; ++i) {
                const u32 entry = first + min(done + i, count - 1);
                const u32 start = load_global(args.a.cols + entry) * args.width;
                factors[i] = ring.load(args.a.values, entry);
                lows[i] = ring.load(args.x, start + low), highs[i] = ring.load(args.x, start + high);
            }
#pragma unroll
            for (u32 i = 0; i < AT_ONCE && done + i < count; ++i) {
                sums.add(ring, {ring.times(factors[i], lows[i]), ring.times(factors[i], highs[i])});
            }
        }
        return sums;
    }

    // Each lane fetches one of the entries for all, and reads both its columns in one load.
    template <class T>
    static DEVICE Sums by_the_warp(Plain<T> ring, const SpmmArgs& args, u32 first, u32 count, u32 lane) {
        using Pair = Pack<T, 2>;
        constexpr u32 AT_ONCE = sizeof(T) > 4 ? 8 : 16, A_BRANCH = 4;
        const u32 entry = first + min(lane_id(), count - 1), pairs = args.width / 2, own_pair = min(lane, pairs - 1);
        const u32 start = __ldcs(args.a.cols + entry) * pairs;
        const T value = ring.load(args.a.values, entry);
        Sums sums{};
        // This tells the compiler that the warp branches as one.
        count = __reduce_max_sync(ALL_LANES, count);
#pragma unroll 1
        for (u32 done = 0; done < count; done += AT_ONCE) {
            const auto each = [&](auto work) {
#pragma unroll
                for (u32 few = 0; few < AT_ONCE; few += A_BRANCH) {
                    if (done + few >= count) return;
#pragma unroll
                    for (u32 i = few; i < few + A_BRANCH; ++i) work(i);
                }
            };
            Pair loaded[AT_ONCE];
            each([&](u32 i) { loaded[i] = static_cast<const Pair*>(args.x)[from_lane(start, done + i) + own_pair]; });
            each([&, own_factor = ring.widened(value)](u32 i) {
                const f64 factor = from_lane(own_factor, done + i);
                const f64 low = ring.plus_times(sums.low, factor, loaded[i].elements[0]);
                const f64 high = ring.plus_times(sums.high, factor, loaded[i].elements[1]);
                if (done + i < count) sums = {low, high};
            });
        }
        return sums;
    }

    template <bool IS_WIDE>
    static DEVICE Sums of_group(Ring ring, const SpmmArgs& args, u32 first, u32 count, u32 lane) {
        if constexpr (IS_WIDE) return by_the_warp(ring, args, first, count, lane);
        else return by_each_lane(ring, args, first, count, lane);
    }

    DEVICE void store(Ring ring, const SpmmArgs& args, u32 row, u32 len, u32 lane) const {
        const u32 place = row * args.width + 2 * lane, count = args.is_mean ? len : 0;
        if (2 * lane < args.width) ring.store(args.y, place, low, count);
        if (2 * lane + 1 < args.width) ring.store(args.y, place + 1, high, count);
    }
};

template <class Ring, bool IS_WIDE>
DEVICE void short_rows(const Step&, const SpmmArgs& args) {
    const Ring ring(args.semiring);
    const u32 lanes = args.lanes(), threads = args.rows * lanes, warps = gridDim.x * (SPMM_THREADS / WARP);
    for (u32 ticket = blockIdx.x * (SPMM_THREADS / WARP) + warp_id(); u64(ticket) * args.batch * WARP < threads;) {
        const u32 next = lane_id() == 0 ? warps + atomicAdd(args.ticket, 1) : 0;
        const u64 begin = u64(ticket) * args.batch * WARP, end = min(begin + args.batch * WARP, u64(threads));
        for (u64 thread = begin + lane_id(); thread < end; thread += WARP) {
            const u32 row = u32(thread) / lanes, lane = u32(thread) % lanes;
            const u32 first = args.a.offsets[row], len = args.a.offsets[row + 1] - first;
            if (len > SPMM_SHORT_ROW) {
                if (lane == 0) args.long_rows[atomicAdd(args.long_count, 1)] = row;
                continue;
            }
            Sums<Ring> sums{ring.zero(), ring.zero()};
            for (u32 done = 0; done < len; done += SPMM_GROUP) {
                sums.add(ring, Sums<Ring>::template of_group<IS_WIDE>(ring, args, first + done, min(len - done, SPMM_GROUP), lane));
            }
            sums.store(ring, args, row, len, lane);
        }
        ticket = from_lane(next, 0);
    }
}

// A block takes up to 32 lanes of a row, with a team of as many threads for each group.
template <class Ring, bool IS_WIDE>
DEVICE void long_rows(const Step&, const SpmmArgs& args) {
    __shared__ Sums<Ring> groups[SPMM_LONG_THREADS];
    __shared__ u32 claimed;
    const Ring ring(args.semiring);
    const u32 team_size = min(args.lanes(), WARP), teams = SPMM_LONG_THREADS / team_size, team = threadIdx.x / team_size;
    const u32 slices = (args.lanes() - 1) / team_size + 1, items = *args.long_count * slices;
    for (u32 item = blockIdx.x; item < items; item = claimed) {
        const u32 row = args.long_rows[item / slices], lane = item % slices * team_size + threadIdx.x % team_size;
        const u32 first = args.a.offsets[row], len = args.a.offsets[row + 1] - first, count = (len - 1) / SPMM_GROUP + 1;
        const bool has_lane = team < teams && lane < args.lanes();
        Sums<Ring> sums{ring.zero(), ring.zero()};
        for (u32 group = 0; group < count; group += teams) {
            const u32 done = (group + team) * SPMM_GROUP;
            Sums<Ring> own{};
            if (has_lane && group + team < count) own = Sums<Ring>::template of_group<IS_WIDE>(ring, args, first + done, min(len - done, SPMM_GROUP), lane);
            __syncthreads();
            groups[threadIdx.x] = own;
            if (threadIdx.x == 0 && group == 0) claimed = gridDim.x + atomicAdd(args.ticket, 1);
            __syncthreads();
            for (u32 i = 0; team == 0 && i < min(teams, count - group); ++i) sums.add(ring, groups[i * team_size + threadIdx.x]);
        }
        if (team == 0 && has_lane) sums.store(ring, args, row, len, lane);
    }
}

#define SPMM_KERNELS(name, type, ...)                                                          \
    KERNEL(name##_##type, SpmmArgs, SPMM_THREADS, SPMM_BLOCKS_PER_SM, short_rows<__VA_ARGS__>) \
    KERNEL(name##_long_rows_##type, SpmmArgs, SPMM_LONG_THREADS, 1, long_rows<__VA_ARGS__>)

SPMM_KERNELS(spmm, f16, Plain<f16>, false)
SPMM_KERNELS(spmm, bf16, Plain<bf16>, false)
SPMM_KERNELS(spmm, f32, Plain<f32>, false)
SPMM_KERNELS(spmm, f64, Plain<f64>, false)
SPMM_KERNELS(spmm, u64, Semiring, false)
// For an even width of more than a warp.
SPMM_KERNELS(wide_spmm, f16, Plain<f16>, true)
SPMM_KERNELS(wide_spmm, bf16, Plain<bf16>, true)
SPMM_KERNELS(wide_spmm, f32, Plain<f32>, true)
SPMM_KERNELS(wide_spmm, f64, Plain<f64>, true)
