// Draws with replacement. src/ops/generate/random/multinomial/independent.rs describes the method.
#include "core/block.cuh"
#include "generate/random/philox.cuh"
#include "generate/random/weights.cuh"

// Weights that share one running total.
constexpr u32 WEIGHT_GROUP = 8;

struct MultinomialArgs {
    Weights weights;
    u32* top_exponents;  // For each row.
    u64* totals;         // For each group: its own, and after the scan the wrapping sum of all up to its end.
    u32* out;
    Scalar seed;
    u32 groups, row_groups;  // At full capacity.
    u32 draws;
};

DEVICE void find_scales(const Step& step, const MultinomialArgs& args) {
    for_each_index(args.groups, [&](u32 group) {
        const u32 row = group / args.row_groups;
        u32 top = 0;
        args.weights.for_each<WEIGHT_GROUP>(step, row, group % args.row_groups * WEIGHT_GROUP, [&](u32, Weight weight) {
            top = max(top, weight.exponent);
        });
        const u32 peers = __match_any_sync(__activemask(), row);
        top = __reduce_max_sync(peers, top);
        u32* row_top = args.top_exponents + row;
        if (lanes_before(peers) == 0 && top > __ldcg(row_top)) atomicMax(row_top, top);
    });
}

// Calls `use(units)` for each weight of one of a row's groups.
template <class Use>
DEVICE void for_each_in_group(const Step& step, const MultinomialArgs& args, u32 row, u32 group, Use use) {
    const u32 scale = args.top_exponents[row] + 32 - __clz(args.weights.categories.get());
    args.weights.for_each<WEIGHT_GROUP>(step, row, group * WEIGHT_GROUP, [&](u32, Weight weight) {
        use(scale - weight.exponent < 64 ? weight.mantissa >> (scale - weight.exponent) : 0);
    });
}

DEVICE void total_groups(const Step& step, const MultinomialArgs& args) {
    for_each_index(args.groups, [&](u32 group) {
        u64 total = 0;
        const auto add = [&](u64 units) { total += units; };
        for_each_in_group(step, args, group / args.row_groups, group % args.row_groups, add);
        args.totals[group] = total;
    });
}

DEVICE void draw(const Step& step, const MultinomialArgs& args) {
    for_each_index(args.weights.rows.get() * args.draws, [&](u32 position) {
        const u32 row = position / args.draws;
        const u64* totals = args.totals + row * args.row_groups;
        const u64 base = row ? totals[-1] : 0, total = totals[args.row_groups - 1] - base;
        if (total == 0) return step.fail(row, FAULT_TOO_FEW_WEIGHTS);

        const u64 word = philox<u64>(args.seed.get<u64>(), PURPOSE_CATEGORIES, position % args.draws, row).elements[0];
        const u64 target = __umul64hi(word, total);
        const u32 group = partition_point(0, args.row_groups - 1, [&](u32 i) { return totals[i] - base <= target; });
        u64 reached = group ? totals[group - 1] - base : 0;
        u32 category = group * WEIGHT_GROUP;
        for_each_in_group(step, args, row, group, [&](u64 units) { category += (reached += units) <= target; });
        args.out[position] = category;
    });
}

INDEX_KERNEL(multinomial_scales, MultinomialArgs, find_scales)
INDEX_KERNEL(multinomial_totals, MultinomialArgs, total_groups)
INDEX_KERNEL(multinomial_draw, MultinomialArgs, draw)
