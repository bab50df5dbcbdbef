// Ranking a block's keys by one digit, which is the heart of a radix sort's pass.
#pragma once

#include "core/block.cuh"
#include "core/keys.cuh"

constexpr u32 SORT_DIGIT_BITS = 8;
constexpr u32 SORT_RADIX = 1 << SORT_DIGIT_BITS;

// The keys to sort, and which of their bits count.
struct Unsorted {
    Keys keys;
    Length len;
    u64 greatest_low;  // The last column, or the greatest valid key.
    u32 high_count;    // Rows, or 1 for plain keys. Zero if no entry can be valid.
    u32 first_bit;     // Lower bits are ignored.
    u32 digit_bits;
    u32 passes;
    u32 items;          // Entries a thread.
    MatrixShape shape;  // For errors, if the keys are coordinates.
    u32 first_entry;    // What an error calls entry 0.

    template <class Key>
    DEVICE u32 digit(Key key, u32 pass) const {
        return u32(key >> (first_bit + pass * digit_bits)) & ((1u << digit_bits) - 1);
    }

    // As `Keys::load`, and reports the first key out of range.
    template <u32 STRIDE, class Key, u32 N>
    DEVICE void load_checked(const Step& step, Key (&loaded)[N], u64 first, u32 count) const {
        u32 bad = 0;
        keys.load<STRIDE>(loaded, first, count, [&](u32 i, u32 high, u64 low) {
            bad |= u32(i * STRIDE < count && (high >= high_count || low > greatest_low)) << i;
        });
        if (!bad) return;
        const u32 entry = first + (__ffs(bad) - 1) * STRIDE;
        step.fail(first_entry + entry, FAULT_OUT_OF_RANGE, excess_at(entry));
    }

    // It reads the key again, so that the sort need not keep it whole.
    DEVICE Excess excess_at(u32 entry) const {
        if (keys.cols) return shape.excess_of(keys.as<u32>()[entry], keys.cols[entry]);
        return excess(RULE_VALUE, keys[entry], greatest_low + 1);
    }
};

// The lanes whose digit equals this lane's. A ballot a bit is faster than the match instruction on varied digits.
DEVICE u32 lanes_with_same(u32 digit) {
    u32 peers = ALL_LANES;
#pragma unroll
    for (u32 bit = 0; bit < SORT_DIGIT_BITS; ++bit) {
        u32 agree;
        asm volatile(
            "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
            : "=r"(agree)
            : "r"(digit & 1 << bit));
        peers &= agree;
    }
    return peers;
}

// Ranks a block's keys by one digit. Each warp holds a contiguous range of them, 32 at a time.
template <u32 THREADS>
struct Ranker {
    u32 counters[THREADS / WARP][SORT_RADIX];

    DEVICE void clear() {
        for (u32 digit = lane_id(); digit < SORT_RADIX; digit += WARP) counters[warp_id()][digit] = 0;
        __syncwarp();
    }

    DEVICE void count(u32 digit) { atomicAdd(&counters[warp_id()][digit], 1); }

    // Turns the counts into each warp's first ranks. Thread d is told digit d's count, and returns its first rank.
    template <class Counted>
    DEVICE u32 scan(Counted counted) {
        __syncthreads();
        u32 count = 0;
        if (threadIdx.x < SORT_RADIX) {
            for (auto& warp : counters) count += warp[threadIdx.x];
            counted(count);
        }
        const u32 first = scan_block(count).before;
        if (threadIdx.x < SORT_RADIX) {
            u32 next = first;
            for (auto& warp : counters) {
                const u32 in_warp = warp[threadIdx.x];
                warp[threadIdx.x] = next;
                next += in_warp;
            }
        }
        __syncthreads();
        return first;
    }

    DEVICE u32 rank(u32 digit) {
        const u32 peers = lanes_with_same(digit), before = lanes_before(peers);
        u32 first;
        if (before == 0) first = atomicAdd(&counters[warp_id()][digit], __popc(peers));
        return __shfl_sync(ALL_LANES, first, __ffs(peers) - 1) + before;
    }
};
