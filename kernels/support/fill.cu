// Arrays of one value, everywhere or on a diagonal.
#include "core/elements.cuh"
#include "core/indices.cuh"

struct FillArgs {
    Move elements;  // It has no source.
    usize count;
    Scalar value;
    // The value goes at every `stride`th element before `end`, and zero elsewhere.
    usize stride, end;
};

template <class Bits>
DEVICE void repeat(const FillArgs& args, Bits* out) {
    constexpr u32 N = PACK_BYTES / sizeof(Bits);
    const Bits value = args.value.get<Bits>();
    if (args.stride == 1) {
        const auto copies = Pack<Bits>{}.map([&](Bits, u32) { return value; });
        return write_packs<Bits>(out, args.count, [&](u32) { return copies; });
    }
    write_packs<Bits>(out, args.count, [&](u32 pack) {
        const u32 first = pack * N;
        u64 next = first ? (first - 1) / u32(args.stride) * args.stride + args.stride : 0;
        return Pack<Bits>{}.map([&](Bits zero, u32 i) {
            if (first + i != next || next >= args.end) return zero;
            next += args.stride;
            return value;
        });
    });
}

DEVICE void fill_any_width(const Step&, const FillArgs& args) {
    args.elements.typed([&](auto, auto out) { repeat(args, out); });
}

INDEX_KERNEL(fill, FillArgs, fill_any_width)
