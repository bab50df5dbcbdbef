// Lays many operands end to end.
#include "core/block.cuh"
#include "core/elements.cuh"
#include "core/load.cuh"

// A launch takes this many operands, one for each lane of a warp.
constexpr u32 JOIN_OPERANDS = 32;
constexpr u32 JOIN_ARRAYS = 3;

struct JoinOperand {
    Length len;
    Nullable<const char> arrays[JOIN_ARRAYS];
};

struct JoinArgs {
    JoinOperand operands[JOIN_OPERANDS];
    usize count;               // Of operands. Reading the others would cost a miss in the constant cache for every two.
    Move arrays[JOIN_ARRAYS];  // From nowhere: the operands say where.
    Nullable<const char*> addresses;  // Takes the address of each row of the operands' second arrays.
    usize row_bytes;
    Length before;          // What earlier launches have joined.
    Nullable<u32> out_len;  // Null if the host knows it.
};

DEVICE void join_operands(const Step&, const JoinArgs& args) {
    __shared__ u32 starts[JOIN_OPERANDS + 1];
    if (warp_id() == 0) {
        starts[lane_id() + 1] = warp_inclusive_sum(lane_id() < args.count ? args.operands[lane_id()].len.get() : 0);
        if (lane_id() == 0) starts[0] = 0;
    }
    __syncthreads();
    const u32 before = args.before.get(), len = starts[JOIN_OPERANDS];
    const auto address = [&](u32 array, u64 width, u32 i) {
        u32 operand = 0;
#pragma unroll
        for (u32 stride = JOIN_OPERANDS / 2; stride > 0; stride /= 2) {
            operand += starts[operand + stride] <= i ? stride : 0;
        }
        return args.operands[operand].arrays[array] + (i - starts[operand]) * width;
    };

#pragma unroll 1
    for (u32 array = 0; array < JOIN_ARRAYS; ++array) {
        args.arrays[array].typed([&](auto from, auto to) {
            fill_elements(to + before, len, [&](u32 i) {
                return load_global(reinterpret_cast<decltype(from)>(address(array, sizeof(*to), i)));
            });
        });
    }
    const auto row_address = [&](u32 i) { return address(1, args.row_bytes, i); };
    if (args.addresses) fill_elements(args.addresses + before, len, row_address);
    if (args.out_len && blockIdx.x == 0 && threadIdx.x == 0) *args.out_len = before + len;
}

MAP_KERNEL(join, JoinArgs, join_operands)
