// Downloads a small value: writing to mapped host memory is quicker than queueing a copy for each of its arrays.
#include "core/step.cuh"

constexpr u32 FETCH_THREADS = 1024;
constexpr u32 FETCH_PARTS = 3;

// The backend launches it outside any plan, so these are plain addresses.
struct Fetched {
    u64 from, to;  // The second is a multiple of 16.
    u32 bytes;
};

struct FetchArgs {
    Fetched parts[FETCH_PARTS];
    u64 mailbox;
};

DEVICE void copy_to_host(const Step&, const FetchArgs& args) {
    u32 thread = threadIdx.x;
    for (const Fetched& part : args.parts) {
        const u32 packs = part.from % 16 ? 0 : part.bytes / 16;
        for (u32 i = thread; i < packs; i += FETCH_THREADS) {
            reinterpret_cast<uint4*>(part.to)[i] = reinterpret_cast<const uint4*>(part.from)[i];
        }
        for (u32 i = 16 * packs + FETCH_THREADS - 1 - threadIdx.x; i < part.bytes; i += FETCH_THREADS) {
            reinterpret_cast<u8*>(part.to)[i] = reinterpret_cast<const u8*>(part.from)[i];
        }
        // The next part starts with the warps that have had least to do.
        thread = (thread - (packs + 31) / 32 * 32) % FETCH_THREADS;
    }
    __syncthreads();
    if (threadIdx.x == 0) post(reinterpret_cast<u64*>(args.mailbox), 0);
}

KERNEL(fetch, FetchArgs, FETCH_THREADS, 1, copy_to_host)
