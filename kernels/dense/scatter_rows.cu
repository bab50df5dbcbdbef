// Writing rows of a dense array.
#include "core/elements.cuh"
#include "support/binary.cuh"

struct PutRowsArgs {
    const u32* rows;  // In range, and distinct.
    Length len;
    Move elements;  // To replace rows, an element may be a pack of several values.
    u32 row_len;    // In elements.
    u32 dtype, op;
};

// Stores `load(i, place)` at the place in `out` of each element i of the given rows.
template <class Load, class T>
DEVICE void for_each_element(const PutRowsArgs& args, T* out, Load load) {
    struct Put {
        u32 place;
        T value;
    };
    const auto put = [&](u32 i) {
        const u32 place = args.rows[i / args.row_len] * args.row_len + i % args.row_len;
        return Put{place, load(i, place)};
    };
    map_elements(u64(args.len.get()) * args.row_len, put, [&](u32, Put own) { out[own.place] = own.value; });
}

DEVICE void replace(const Step&, const PutRowsArgs& args) {
    args.elements.typed([&](auto from, auto to) { for_each_element(args, to, [&](u32 i, u32) { return from[i]; }); });
}

DEVICE void meet(const Step& step, const PutRowsArgs& args) {
    with_number(args.dtype, [&](auto type) {
        using T = decltype(type);
        const T* given = static_cast<const T*>(args.elements.from);
        T* out = static_cast<T*>(args.elements.to);
        for_each_element(args, out, [&](u32 i, u32 place) { return combine(step, args.op, true, out[place], true, given[i], i); });
    });
}

MAP_KERNEL(replace_rows, PutRowsArgs, replace)
KERNEL(meet_rows, PutRowsArgs, MAP_THREADS, 3, meet)
