// Multiplies each row, or each column, by a factor of its own.
#include "core/elements.cuh"
#include "core/number.cuh"
#include "support/valued.cuh"

struct ScaleLinesArgs {
    Change values;
    const u32* lines;     // Each entry's row, or its column.
    const void* factors;  // Already checked to be one a line.
};

DEVICE void scale_each(const Step&, const ScaleLinesArgs& args) {
    with_number(args.values.dtype, [&](auto type) {
        using T = decltype(type);
        const T *factors = static_cast<const T*>(args.factors), *from = static_cast<const T*>(args.values.from);
        fill_elements(static_cast<T*>(args.values.to), args.values.count(),
                      [&](u64 i) { return Arithmetic<T>::times(factors[args.lines[i]], from[i]); });
    });
}

MAP_KERNEL(scale_lines, ScaleLinesArgs, scale_each)
