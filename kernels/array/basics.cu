// Joining, numbering and shortening arrays.
#include "core/elements.cuh"
#include "core/room.cuh"

struct ConcatArgs {
    Move a;
    const void* b;
    Length a_len, b_len;
    Nullable<u8> tags;
    Nullable<u32> out_len;  // Null if the host knows it.
};

DEVICE void join(const Step&, const ConcatArgs& args) {
    const u32 a_len = args.a_len.get(), len = a_len + args.b_len.get();
    args.a.typed([&](auto a, auto out) {
        const auto b = static_cast<decltype(a)>(args.b);
        fill_elements(out, len, [&](u64 i) { return *(i < a_len ? a + i : b + (i - a_len)); });
    });
    if (args.tags) fill_elements(args.tags, len, [&](u64 i) -> u8 { return i >= a_len; });
    if (args.out_len && blockIdx.x == 0 && threadIdx.x == 0) *args.out_len = len;
}

struct IotaArgs {
    Length len;
    u32* out;
};

DEVICE void number(const Step&, const IotaArgs& args) {
    fill_elements(args.out, args.len.get(), [](u64 i) { return u32(i); });
}

struct TruncateArgs {
    Scalar wanted;
    Length len;
    u32* out_len;
    Room room;
};

DEVICE void shorten(const Step& step, const TruncateArgs& args) {
    const u32 len = min(args.wanted.get<u32>(), args.len.get());
    if (threadIdx.x == 0) *args.out_len = args.room.claim(step, len) ? len : 0;
}

MAP_KERNEL(concat, ConcatArgs, join)
MAP_KERNEL(iota, IotaArgs, number)
KERNEL(truncate_length, TruncateArgs, 32, 1, shorten)
