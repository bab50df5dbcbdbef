// Copies and prefetches that are one instruction on Hopper, and a loop on earlier cards.
#pragma once

#include "core/staging.cuh"

// On sm_120 a copy to the cluster's shared memory becomes a call into the driver, which can take gigabytes of device
// memory. Before CUDA 12.8 that is the only form.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define BULK_DESTINATION "shared::cta"
#else
#define BULK_DESTINATION "shared::cluster"
#endif

// One warp's `stage_async`. Each of a block's first eight warps may start one.
struct WarpCopy {
    DEVICE void start(void* to, const void* from, u32 bytes) {
        const u32 lane = threadIdx.x % 32, in_bulk = start_in_bulk(to, from, bytes);
        stage_async(to, from, bytes, in_bulk / 16 + lane, 32);
    }

    // Other warps can read the copy after the next barrier.
    DEVICE void await() const {
#if __CUDA_ARCH__ >= 900
        for (u32 is_done = !awaits_bulk; !is_done;) {
            asm volatile(
                "{ .reg .pred done; mbarrier.try_wait.parity.shared.b64 done, [%1], 0; selp.u32 %0, 1, 0, done; }"
                : "=r"(is_done)
                : "r"(barrier())
                : "memory");
        }
#endif
        await_own_copies();
    }

private:
    // Below this size a loop finishes before Hopper's bulk copy has started up.
    static constexpr u32 LEAST_BULK_BYTES = 4096;

    bool awaits_bulk = false;

    static DEVICE u32 barrier() {
        __shared__ u64 barriers[8];
        return shared_address(barriers + threadIdx.x / 32);
    }

    // Returns how many of the bytes the bulk copy covers.
    DEVICE u32 start_in_bulk(void* to, const void* from, u32 bytes) {
#if __CUDA_ARCH__ >= 900
        if (bytes < LEAST_BULK_BYTES) return 0;
        awaits_bulk = threadIdx.x % 32 == 0;
        if (awaits_bulk) {
            asm volatile("mbarrier.init.shared.b64 [%3], 1;"
                         "fence.proxy.async.shared::cta;"
                         "mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                         "cp.async.bulk." BULK_DESTINATION ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                         ::"r"(shared_address(to)), "l"(from), "r"(bytes / 16 * 16), "r"(barrier()) : "memory");
        }
        return bytes / 16 * 16;
#else
        return 0;
#endif
    }
};

// One warp prefetches `bytes` into L2 for a later block. That keeps the memory bus busy while blocks search, compute
// and look back, and makes their own loads short and even.
DEVICE void prefetch_for_later(const void* from, u32 bytes) {
    const u64 begin = (reinterpret_cast<u64>(from) + 15) / 16 * 16;
    const u64 end = (reinterpret_cast<u64>(from) + bytes) / 16 * 16;
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x % 32 == 0 && begin < end) {
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(begin), "r"(u32(end - begin)));
    }
#else
    for (u64 line = begin + threadIdx.x % 32 * 64; line < end; line += 32 * 64) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
    }
#endif
}
