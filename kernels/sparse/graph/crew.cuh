// The blocks of a kernel that are running at the same time, and so can wait for each other.
//
// Other work may hold part of the card, so a barrier across the whole grid could deadlock. The first block to start takes
// a roll call instead, and blocks that miss it do nothing (Sorensen et al., "Portable Inter-workgroup Barrier
// Synchronisation for GPUs", 2016). A cooperative launch would wait for the whole card, and under MPS no loop can hold one.
#pragma once

#include "core/end_pass.cuh"
#include "core/load.cuh"

constexpr u32 ROLL_CALL_NANOSECONDS = 20000;

// It starts as zeros.
struct Roll {
    u32 present;  // Blocks that have started. The top bit closes the roll.
    u32 size;     // How many of them came in time.
    u32 arrivals;
};

struct Crew {
    Roll* roll;
    u32 rank, size;
    u32 awaited = 0;

    // The whole block calls it, once.
    static DEVICE Crew join(Roll* roll) {
        constexpr u32 CLOSED = 1u << 31;
        __shared__ u32 rank, size;
        if (threadIdx.x == 0) {
            rank = atomicAdd(&roll->present, 1), size = 0;
            if (rank == 0) {
                const u64 deadline = nanoseconds() + ROLL_CALL_NANOSECONDS;
                while (load_acquire(&roll->present) < gridDim.x && nanoseconds() < deadline) {}
                atomicExch(&roll->size, atomicOr(&roll->present, CLOSED));
            }
            while (rank < CLOSED && !size) size = load_acquire(&roll->size);
        }
        __syncthreads();
        return {roll, rank, size};
    }

    DEVICE bool has_this_block() const { return rank < size; }
    DEVICE bool is_leader() const { return rank == 0 && threadIdx.x == 0; }

    // One thread of each block calls it, between two barriers of its block.
    DEVICE void meet() {
        awaited += size;
        asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(&roll->arrivals) : "memory");
        while (i32(load_acquire(&roll->arrivals) - awaited) < 0) {}
    }

    DEVICE u32 warps() const { return size * (blockDim.x / WARP); }

    // Consecutive warps are on different multiprocessors.
    DEVICE u32 warp() const { return warp_id() * size + rank; }
};
