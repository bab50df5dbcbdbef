// Asynchronous copies to shared memory, and prefetches to L2. Neither holds the data in registers.
#pragma once

#include "core/step.cuh"

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Starts copying one element of 4, 8 or 16 bytes to shared memory.
template <class T>
DEVICE void copy_async(T* to, const T* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from), "n"(sizeof(T)));
}

// As `copy_async`, but it writes zeros unless the element `is_wanted`.
template <class T>
DEVICE void copy_async_or_zero(T* to, const T* from, bool is_wanted) {
    const u32 bytes = is_wanted ? sizeof(T) : 0;
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from), "n"(sizeof(T)), "r"(bytes));
}

// Starts the whole block copying `bytes` to shared memory, or else `threads` of it, among which this one is `thread`.
// Both addresses are multiples of 16, and the destination is padded with zeros up to the next.
DEVICE void stage_async(void* to, const void* from, u32 bytes, u32 thread = threadIdx.x, u32 threads = blockDim.x) {
#pragma unroll 1
    for (u32 offset = thread * 16; offset < bytes; offset += threads * 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to) + offset),
                     "l"(static_cast<const char*>(from) + offset), "r"(min(bytes - offset, 16u)));
    }
}

DEVICE void await_own_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Waits for every copy that the block has started. It is a barrier.
DEVICE void await_copies() {
    await_own_copies();
    __syncthreads();
}

DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Prefetches `count` elements into L2, for a later phase of this block to read.
DEVICE void prefetch(const void* elements, u32 count, u32 width) {
    for (u32 offset = threadIdx.x * 64; offset < count * width; offset += blockDim.x * 64) {
        prefetch(static_cast<const char*>(elements) + offset);
    }
}
