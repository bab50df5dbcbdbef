// One pass over tiles, in which each learns the sum over those before it: decoupled look-back
// (Merrill and Garland, "Single-pass Parallel Prefix Scan with Decoupled Look-back", 2016).
#pragma once

#include "core/block.cuh"

// A state is one 64-bit word: a tag, whether the sum includes all earlier tiles, and 32 bits of the sum. No two
// passes share a tag until the host clears the states, so a word left by another pass reads as "not yet".
constexpr u32 TILE_STATE_BYTES = 8;
// A tag's 31 bits are this many for the launch, and three for the pass within it.
constexpr u32 TILE_TAG_BITS = 28;
// Up to this many tiles for each thread of a block, a tile sums all its predecessors itself.
constexpr u32 TILE_FLAT_READS = 3;

struct Tiles {
    u32* ticket;
    u64* states;
};

struct Tile {
    u64* states;
    u32 index;
    u32 tag;
    u32 count;  // Of tiles in the pass.

    DEVICE void write(u64 slot, u32 sum, bool inclusive) const {
        const u64 word = u64(tag << 1 | inclusive) << 32 | sum;
        asm volatile("st.relaxed.gpu.u64 [%0], %1;" ::"l"(states + slot), "l"(word) : "memory");
    }

    DEVICE u64 read(u64 slot) const {
        u64 word;
        asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(word) : "l"(states + slot) : "memory");
        return word;
    }

    DEVICE bool is_ready(u64 word) const { return u32(word >> 33) == tag; }
    static DEVICE bool is_inclusive(u64 word) { return word >> 32 & 1; }

    // A 64-bit sum takes two states.
    template <class T>
    DEVICE void announce(T sum, bool inclusive) const {
        constexpr u32 WORDS = sizeof(T) / 4;
        if (threadIdx.x < WORDS) write(u64(index) * WORDS + threadIdx.x, u32(u64(sum) >> 32 * threadIdx.x), inclusive);
    }

    // Makes this tile's own total visible. The sooner, the less its successors wait.
    template <class T>
    DEVICE void announce(T total) const {
        announce(total, index == 0);
    }

    // The sum over all earlier tiles. The whole block calls it, after `announce`; it contains a barrier.
    template <class T>
    DEVICE T look_back(T total) const {
        if (count > WARP && count <= TILE_FLAT_READS * blockDim.x) return sum_of_all_predecessors<T>();
        __shared__ T before;
        if (warp_id() == 0) {
            const T sum = index == 0 ? 0 : sum_of_predecessors<T>();
            if (index > 0) announce(sum + total, true);
            if (lane_id() == 0) before = sum;
        }
        __syncthreads();
        return before;
    }

private:
    template <class T>
    struct State {
        T sum;
        bool ready, inclusive;
    };

    template <class T>
    DEVICE State<T> state_of(i32 tile) const {
        if (tile < 0) return {0, true, true};
        const u64 low = read(u64(tile) * (sizeof(T) / 4));
        const u64 high = sizeof(T) == 8 ? read(u64(tile) * 2 + 1) : low;
        return {T(high << 32 | u32(low)), is_ready(low) && high >> 32 == low >> 32, is_inclusive(low)};
    }

    template <class T>
    DEVICE T sum_of_predecessors() const {
        T sum = 0;
        for (i32 own = index - 1 - lane_id();; own -= WARP) {
            State<T> state = state_of<T>(own);
            while (!__all_sync(ALL_LANES, state.ready)) {
                if (!state.ready) state = state_of<T>(own);
            }
            const u32 inclusive = __ballot_sync(ALL_LANES, state.inclusive);
            sum += warp_sum(lanes_before(inclusive) == 0 ? state.sum : 0);
            if (inclusive) return sum;
        }
    }

    // Tiles of one wave announce at the same moment, so walking back a warp at a time would take a trip to memory for
    // each 32 of them. Here no tile publishes an inclusive sum, and the block reads every earlier total at once.
    template <class T>
    DEVICE T sum_of_all_predecessors() const {
        __shared__ T sums[WARP];
        const auto earlier = [&](u32 i) { return i32(index - 1 - threadIdx.x - i * blockDim.x); };
        State<T> states[TILE_FLAT_READS];
#pragma unroll
        for (u32 i = 0; i < TILE_FLAT_READS; ++i) states[i] = state_of<T>(earlier(i));
        T sum = 0;
#pragma unroll
        for (u32 i = 0; i < TILE_FLAT_READS; ++i) {
            while (!states[i].ready) states[i] = state_of<T>(earlier(i));
            sum += states[i].sum;
        }
        sum = warp_sum(sum);
        if (lane_id() == 0) sums[warp_id()] = sum;
        __syncthreads();
        return warp_sum(lane_id() < blockDim.x / WARP ? sums[lane_id()] : 0);
    }
};

DEVICE u32 tile_tag(const Step& step, u32 pass) { return pass << TILE_TAG_BITS | step.control->epoch + step.index + 1; }

// Tiles needed for `entries`. An empty array has one, which writes the output's length.
DEVICE u32 tile_count(u64 entries, u32 tile_size) {
    if (entries <= tile_size) return 1;
    return (entries >> 32 ? u32((entries - 1) / tile_size) : u32(entries - 1) / tile_size) + 1;
}

// Runs `work(tile)` on the whole block for one of `count` tiles, if any is left. The grid has a `block` for each tile
// of the capacity. Blocks take tiles from an atomic counter, so a block waits only on blocks that are already running.
template <class Work>
DEVICE void with_tile(const Step& step, const Tiles& tiles, u32 count, u32 block, Work work) {
    if (block >= count) return;
    Tile tile{tiles.states, 0, 0, count};
    if (count > 1) {
        __shared__ u32 claimed;
        tile.tag = tile_tag(step, 0);
        if (threadIdx.x == 0) claimed = atomicAdd(tiles.ticket, 1);
        __syncthreads();
        tile.index = claimed;
    }
    work(tile);
}

template <class Work>
DEVICE void with_tile(const Step& step, const Tiles& tiles, u32 count, Work work) {
    with_tile(step, tiles, count, blockIdx.x, work);
}
