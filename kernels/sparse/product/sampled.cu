// The products of pairs of dense rows. Each pair has a team of lanes, which take turns at a few elements each.
#include "core/block.cuh"
#include "core/indices.cuh"
#include "core/pack.cuh"
#include "sparse/product/semiring.cuh"

constexpr u32 SDDMM_TEAM = 8;
constexpr u32 SDDMM_TURN = 4;

struct SddmmArgs {
    const u32 *rows, *cols;
    Length len;
    const void *x, *y;
    void* out;
    u32 width;
    Semiring semiring;
};

template <u32 TEAM, class Ring>
DEVICE SumOf<Ring> sum_one_by_one(Ring ring, const SddmmArgs& args, u32 x, u32 y) {
    SumOf<Ring> sum = ring.zero();
    for (u64 first = lane_id() % TEAM * SDDMM_TURN; first < args.width; first += TEAM * SDDMM_TURN) {
        for (u32 k = first; k < min(first + SDDMM_TURN, u64(args.width)); ++k) {
            sum = ring.plus(sum, ring.times(ring.load(args.x, x + k), ring.load(args.y, y + k)));
        }
    }
    return sum;
}

template <u32 TEAM>
DEVICE u64 own_sum(Semiring ring, const SddmmArgs& args, u32 x, u32 y) {
    return sum_one_by_one<TEAM>(ring, args, x, y);
}

template <u32 TEAM, class T>
DEVICE f64 own_sum(Plain<T> ring, const SddmmArgs& args, u32 x, u32 y) {
    using Turn = Pack<T, SDDMM_TURN>;
    if (args.width % SDDMM_TURN) return sum_one_by_one<TEAM>(ring, args, x, y);
    const Turn *left = static_cast<const Turn*>(args.x) + x / SDDMM_TURN, *right = static_cast<const Turn*>(args.y) + y / SDDMM_TURN;
    const u32 turns = args.width / SDDMM_TURN;
    f64 sum = 0;
    const auto add = [&](const Turn& a, const Turn& b) {
#pragma unroll
        for (u32 i = 0; i < SDDMM_TURN; ++i) sum += ring.times(a.elements[i], b.elements[i]);
    };
#pragma unroll 1
    for (u32 turn = lane_id() % TEAM; turn < turns; turn += 2 * TEAM) {
        const u32 next = turn + TEAM < turns ? turn + TEAM : turn;
        const Turn loaded[] = {left[turn], right[turn], left[next], right[next]};
        add(loaded[0], loaded[1]);
        if (next != turn) add(loaded[2], loaded[3]);
    }
    return sum;
}

template <u32 TEAM, class Ring>
DEVICE void multiply_in_teams(const SddmmArgs& args) {
    const Ring ring(args.semiring);
    const u32 len = args.len.get();
    for_each_index((u64(len) + WARP - 1) / WARP * WARP, [&](u64 entry) {
        // Each lane fetches one pair's rows, and its team goes through its lanes' pairs.
        const u32 own = min(entry, len - 1ull), x = args.rows[own] * args.width, y = args.cols[own] * args.width;
        SumOf<Ring> result{};
#pragma unroll 2
        for (u32 member = 0; member < TEAM; ++member) {
            const u32 owner = lane_id() / TEAM * TEAM + member;
            SumOf<Ring> sum = own_sum<TEAM>(ring, args, from_lane(x, owner), from_lane(y, owner));
            for (u32 half = TEAM / 2; half > 0; half /= 2) sum = ring.plus(sum, from_lane(sum, lane_id() ^ half));
            if (lane_id() == owner) result = sum;
        }
        if (entry < len) ring.store(args.out, entry, result);
    });
}

// Narrow rows get smaller teams. The lanes that are left out would have had no terms, so no bit changes.
template <class Ring>
DEVICE void multiply(const Step&, const SddmmArgs& args) {
    if (args.width <= SDDMM_TURN) multiply_in_teams<1, Ring>(args);
    else if (args.width <= 2 * SDDMM_TURN) multiply_in_teams<2, Ring>(args);
    else if (args.width <= 4 * SDDMM_TURN) multiply_in_teams<4, Ring>(args);
    else multiply_in_teams<SDDMM_TEAM, Ring>(args);
}

INDEX_KERNEL(sddmm_f16, SddmmArgs, multiply<Plain<f16>>)
INDEX_KERNEL(sddmm_bf16, SddmmArgs, multiply<Plain<bf16>>)
INDEX_KERNEL(sddmm_f32, SddmmArgs, multiply<Plain<f32>>)
INDEX_KERNEL(sddmm_f64, SddmmArgs, multiply<Plain<f64>>)
INDEX_KERNEL(sddmm_u64, SddmmArgs, multiply<Semiring>)
