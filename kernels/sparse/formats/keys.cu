// Coordinates to keys, and back.
#include "core/elements.cuh"
#include "core/keys.cuh"

struct PackArgs {
    const u32 *rows, *cols;
    Length len;
    u64* keys;
    u32 row_count, col_count, col_bits;
};

DEVICE void pack(const Step& step, const PackArgs& args) {
    map_elements(
        args.len.get(), [&](u64 i) { return uint2{args.rows[i], args.cols[i]}; },
        [&](u64 i, uint2 position) {
            if (position.x >= args.row_count || position.y >= args.col_count) {
                step.fail(u32(i), FAULT_OUT_OF_RANGE, MatrixShape{args.row_count, args.col_count}.excess_of(position.x, position.y));
            }
            args.keys[i] = u64(position.x) << args.col_bits | position.y;
        });
}

struct UnpackArgs {
    const u64* keys;
    Length len;
    Keys coordinates;
    Move values;
};

DEVICE void unpack(const Step&, const UnpackArgs& args) {
    const u32 len = args.len.get();
    map_elements(len, [&](u64 i) { return args.keys[i]; }, [&](u32 i, u64 key) { args.coordinates.store(i, key); });
    args.values.typed([&](auto from, auto to) { fill_elements(to, len, [&](u64 i) { return from[i]; }); });
}

MAP_KERNEL(pack_keys, PackArgs, pack)
MAP_KERNEL(unpack_keys, UnpackArgs, unpack)
