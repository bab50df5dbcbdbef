// Interprets a short program over arrays of one length. Its values live in shared memory: a scalar in a uniform cell,
// and a tile of an array in a slot, of which each thread has its own cells.
//
// The program has three phases: one thread's arithmetic on scalars, the work on each tile, and then, in the last block
// to finish, one thread's arithmetic on the totals.
#include "core/bits.cuh"
#include "core/block.cuh"
#include "expression/items.cuh"

template <class Shared>
DEVICE void run_on_scalars(const Step& step, const FormulaArgs& args, u32 first, u32 end, bool stores) {
#pragma unroll 1
    for (u32 next = first; next < end; ++next) {
        const Instruction does = args.code[next];
        const u64 a = Shared::scalar(does.a()), b = Shared::scalar(does.b());
        if (does.action() == FUNCTION_SELECT) {
            Shared::set(does.to(), Shared::scalar(does.c()) & 1 ? a : b);
        } else if (does.action() < ACTION_INDEX) {
            Shared::set(does.to(), compute(does.action(), does.dtype(), does.result_type(), a, b));
        } else if (does.action() == ACTION_STORE) {
            if (stores) store_bits(args.results[does.to()], 0, does.width(), a);
        } else if (does.action() == ACTION_CHECK) {
            if (a & 1) does.fail(step, 0, b, Shared::scalar(does.c()));
        } else {
            Shared::set(does.to(), u32(a) < u32(b) ? load_bits(args.arrays[does.c()], u32(a), does.width()) : 0);
        }
    }
}

// Joins 128 running totals, four from each lane: the upper half onto the lower, until the first lane has what is left.
DEVICE u64 halved(Total total, const u64 (&own)[FORMULA_THREADS / WARP]) {
    return total.with_join([&](auto join) {
        u64 joined = join(join(own[0], own[2]), join(own[1], own[3]));
#pragma unroll 1
        for (u32 half = WARP / 2; half > 0; half /= 2) joined = join(joined, __shfl_down_sync(ALL_LANES, joined, half));
        return joined;
    });
}

// A warp's running totals over all the chunks, which it takes in turn as a block's threads would.
DEVICE void gather_chunks(Total total, const u64* chunk_totals, u32 chunks, u64 (&own)[FORMULA_THREADS / WARP]) {
    constexpr u32 AT_ONCE = 16;
    for (u64& running : own) running = 0;
#pragma unroll 1
    for (u32 first = lane_id(); first < chunks; first += AT_ONCE * WARP) {
        u64 loaded[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; ++i) loaded[i] = first + i * WARP < chunks ? __ldcg(chunk_totals + first + i * WARP) : 0;
        total.with_join([&](auto join) {
#pragma unroll
            for (u32 i = 0; i < AT_ONCE; ++i) own[i % 4] = join(own[i % 4], loaded[i]);
        });
    }
}

// Whether this block is the last to finish, and so has the totals in its uniform cells. A warp takes each.
template <class Shared>
DEVICE bool finishes_totals(const FormulaArgs& args, u32 chunks) {
    __syncthreads();
#pragma unroll 1
    for (bool are_gathered = false;; are_gathered = true) {
        const bool are_whole = are_gathered || chunks == 1;
#pragma unroll 1
        for (u32 number = warp_id(); number < args.total_count; number += FORMULA_THREADS / WARP) {
            const Total total = args.totals[number];
            const u64* threads = Shared::totals(args, number) + lane_id();
            u64 own[] = {threads[0], threads[WARP], threads[2 * WARP], threads[3 * WARP]};
            u64* chunk_totals = args.chunk_totals + number * gridDim.x;
            if (are_gathered) gather_chunks(total, chunk_totals, chunks, own);
            const u64 joined = halved(total, own);
            if (lane_id() > 0) continue;
            if (are_whole) Shared::set(FIRST_UNIFORM + FORMULA_SCALARS + number, total.finished(joined));
            else chunk_totals[blockIdx.x] = joined;
        }
        if (are_whole) return __syncthreads(), true;
        if (!is_last_to_arrive(args.finished_chunks, chunks)) return false;
    }
}

template <class Cell>
DEVICE void interpret(const Step& step, const FormulaArgs& args) {
    using Shared = Places<Cell>;
    const u32 len = args.rows.get() * args.row_len, tiles = len / FORMULA_TILE + (len % FORMULA_TILE > 0);
    const u32 last = max(tiles, 1u) - 1, chunk_tiles = last / FORMULA_CHUNKS + 1;
    const u32 chunks = (chunk_tiles == 1 ? last : last / chunk_tiles) + 1;
    if (blockIdx.x >= chunks) return;

    const bool has_scalar = threadIdx.x < args.scalar_count;
    const u64 scalar = has_scalar ? load_bits(args.scalars[threadIdx.x], 0, width_at(args.scalar_widths, threadIdx.x)) : 0;
#pragma unroll 1
    for (u32 number = 0; number < args.total_count; ++number) Shared::totals(args, number)[threadIdx.x] = 0;
    const auto items = [&](u32 tile) {
        const u32 first = tile * FORMULA_TILE + threadIdx.x * FORMULA_RUN;
        return Items<Cell>{step, args, first, remaining(first, len)};
    };
    const u32 begin = blockIdx.x * chunk_tiles, end = min(tiles, begin + chunk_tiles);
    // The first tile is on its way while one thread works on the scalars.
    items(begin).start_loads();
    if (has_scalar) Shared::set(FIRST_UNIFORM + threadIdx.x, scalar);
    __syncwarp();
    if (threadIdx.x == 0) run_on_scalars<Shared>(step, args, 0, args.first_of_each, blockIdx.x == 0);
    __syncthreads();
    for (u32 tile = begin; tile < end; ++tile) {
        if (tile > begin) items(tile).start_loads();
        items(tile).run();
    }

    if (args.total_count == 0 || !finishes_totals<Shared>(args, chunks)) return;
    if (threadIdx.x == 0) run_on_scalars<Shared>(step, args, args.first_of_last, args.end, true);
}

KERNEL(formula_u32, FormulaArgs, FORMULA_THREADS, FORMULA_BLOCKS_PER_SM, interpret<u32>)
KERNEL(formula_u64, FormulaArgs, FORMULA_THREADS, FORMULA_WIDE_BLOCKS_PER_SM, interpret<u64>)
