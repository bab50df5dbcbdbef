// A sparse matrix times a dense one. A thread sums two columns of a row: each group of terms, then the groups of each
// stretch, and then the stretches.
#include "core/block.cuh"
#include "core/load.cuh"
#include "core/pack.cuh"
#include "sparse/product/semiring.cuh"
#include "support/backlog.cuh"

constexpr u32 SPMM_THREADS = 256;
constexpr u32 SPMM_BLOCKS_PER_SM = 4;
constexpr u32 SPMM_GROUP = 32;
constexpr u32 SPMM_STRETCH = 8192;
// A warp shares out the groups of each row with more entries than this, if few of its lanes have such a row.
constexpr u32 SPMM_SHARED_ROW = 256;
constexpr u32 SPMM_SHARED_LANES = 8;
// A longer row is left to whole blocks. Each takes a stretch, and its threads share out the groups.
constexpr u32 SPMM_SHORT_ROW = 2048;
constexpr u32 SPMM_LONG_THREADS = 1024;
constexpr u32 SPMM_LONG_ROW_BYTES = 8;
static_assert(SPMM_SHORT_ROW <= SPMM_STRETCH);

struct SpmmLongRow {
    u32 row;
    u32 first_part;  // Its parts are stretches.
};
static_assert(sizeof(SpmmLongRow) == SPMM_LONG_ROW_BYTES);

struct SpmmArgs {
    Rows a;
    const void* x;
    void* y;
    u32* ticket;
    SpmmLongRow* long_rows;  // A backlog.
    u64* long_counts;
    void* stretch_sums;  // Two for each lane of each stretch.
    u32* arrivals;       // For each slice of each long row, the stretches that are summed.
    u32 rows, width;
    u32 batch;  // Warps' worth of work that one ticket is for.
    Semiring semiring;
    Flag is_mean;

    // Thread i of a row has the columns 2i and 2i + 1. A wide row gets whole warps, whose last lanes may have none.
    DEVICE u32 lanes() const { return width > WARP ? (width - 1) / (2 * WARP) * WARP + WARP : width - width / 2; }
    // A slice is up to a warp of lanes.
    DEVICE u32 slices() const { return (lanes() - 1) / WARP + 1; }
};

DEVICE u32 stretches_in(u32 len) { return (len - 1) / SPMM_STRETCH + 1; }

DEVICE void list_long_row(const SpmmArgs& args, u32 row, u32 len) {
    const u64 index = add_to_backlog(args.long_rows, args.long_counts, {row}, stretches_in(len));
#pragma unroll 1
    for (u32 slice = 0; slice < args.slices(); ++slice) args.arrivals[index * args.slices() + slice] = 0;
}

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

    // The whole warp calls it with equal arguments. Each lane takes a group at a time, and all get the sums.
    static DEVICE Sums of_shared_row(Ring ring, const SpmmArgs& args, u32 first, u32 len, u32 lane) {
        Sums sums{ring.zero(), ring.zero()};
#pragma unroll 1
        for (u32 done = 0; done < len; done += WARP * SPMM_GROUP) {
            const u32 start = done + lane_id() * SPMM_GROUP;
            const Sums own = by_each_lane(ring, args, first + start, min(remaining(start, len), SPMM_GROUP), lane);
#pragma unroll 1
            for (u32 i = 0; i < WARP && done + i * SPMM_GROUP < len; ++i) sums.add(ring, from_lane(own, i));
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
        for (u64 warp_first = begin; warp_first < end; warp_first += WARP) {
            const bool exists = warp_first + lane_id() < end;
            const u32 thread = min(warp_first + lane_id(), end - 1), row = thread / lanes, lane = thread % lanes;
            const u32 first = args.a.offsets[row], len = args.a.offsets[row + 1] - first;
            if (exists && len > SPMM_SHORT_ROW && lane == 0) list_long_row(args, row, len);
            const bool is_short = exists && len <= SPMM_SHORT_ROW;
            u32 shared = IS_WIDE ? 0 : __ballot_sync(ALL_LANES, is_short && len > SPMM_SHARED_ROW);
            if (__popc(shared) > SPMM_SHARED_LANES) shared = 0;
            for (u32 left = shared; left; left &= left - 1) {
                const u32 owner = __ffs(left) - 1;
                const auto sums = Sums<Ring>::of_shared_row(ring, args, from_lane(first, owner), from_lane(len, owner), from_lane(lane, owner));
                if (lane_id() == owner) sums.store(ring, args, row, len, lane);
            }
            if (!is_short || shared >> lane_id() & 1) continue;
            Sums<Ring> sums{ring.zero(), ring.zero()};
            for (u32 done = 0; done < len; done += SPMM_GROUP) {
                sums.add(ring, Sums<Ring>::template of_group<IS_WIDE>(ring, args, first + done, min(len - done, SPMM_GROUP), lane));
            }
            sums.store(ring, args, row, len, lane);
        }
        ticket = from_lane(next, 0);
    }
}

// One warp calls it with a stretch's sums. The last of a row's stretches to arrive gets true, and the sums of them all.
template <class Ring>
DEVICE bool join_stretches(Ring ring, const SpmmArgs& args, Sums<Ring>& sums, SpmmLongRow owner, u32 stretch, u32 stretches,
                           u32* arrivals, u32 lane, bool has_lane) {
    auto* all = static_cast<Sums<Ring>*>(args.stretch_sums) + u64(owner.first_part) * args.lanes() + lane;
    if (has_lane) all[u64(stretch) * args.lanes()] = sums;
    __threadfence();
    __syncwarp();
    if (from_lane(lane_id() == 0 ? atomicAdd(arrivals, 1) : 0, 0) + 1 < stretches) return false;
    __threadfence();
    sums = {ring.zero(), ring.zero()};
#pragma unroll 4
    for (u64 i = 0; i < (has_lane ? stretches : 0); ++i) {
        sums.add(ring, {__ldcg(&all[i * args.lanes()].low), __ldcg(&all[i * args.lanes()].high)});
    }
    return true;
}

// A block takes a slice of a stretch, with a team of as many threads for each group.
template <class Ring, bool IS_WIDE>
DEVICE void long_rows(const Step&, const SpmmArgs& args) {
    __shared__ Sums<Ring> groups[SPMM_LONG_THREADS];
    __shared__ u32 claimed;
    const Ring ring(args.semiring);
    const u32 team_size = min(args.lanes(), WARP), teams = SPMM_LONG_THREADS / team_size, team = threadIdx.x / team_size;
    const Backlog<SpmmLongRow> backlog(args.long_rows, args.long_counts);
    const u32 slices = args.slices();
    for (u32 item = blockIdx.x; item / slices < backlog.parts(); item = claimed) {
        const u32 index = backlog.owner_of<WARP>(item / slices);
        const SpmmLongRow owner = args.long_rows[index];
        const u32 row_first = args.a.offsets[owner.row], row_len = args.a.offsets[owner.row + 1] - row_first;
        const u32 stretch = item / slices - owner.first_part, first = row_first + stretch * SPMM_STRETCH;
        const u32 len = min(row_len - stretch * SPMM_STRETCH, SPMM_STRETCH), count = (len - 1) / SPMM_GROUP + 1;
        const u32 lane = item % slices * team_size + threadIdx.x % team_size;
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
        if (warp_id() > 0) continue;
        const u32 stretches = stretches_in(row_len);
        u32* arrivals = args.arrivals + u64(index) * slices + item % slices;
        const bool has_sums = team == 0 && has_lane;
        const bool is_whole = stretches == 1 || join_stretches(ring, args, sums, owner, stretch, stretches, arrivals, lane, has_sums);
        if (is_whole && has_sums) sums.store(ring, args, owner.row, row_len, lane);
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
