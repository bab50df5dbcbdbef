// Copying an array as it is.
#include "core/elements.cuh"

struct CopyArgs {
    Move elements;
    usize count;
};

DEVICE void copy(const Step&, const CopyArgs& args) {
    args.elements.typed([&](auto from, auto to) { fill_elements(to, args.count, [&](u64 i) { return from[i]; }); });
}

MAP_KERNEL(copy_elements, CopyArgs, copy)
