// Makes a matrix with one value all along its diagonal.
#include "core/elements.cuh"
#include "core/number.cuh"

struct SparseEyeArgs {
    u32 *rows, *cols;
    void* values;
    Scalar value;
    u32 len, dtype;
};

DEVICE void fill_diagonal(const Step&, const SparseEyeArgs& args) {
    const auto index = [](u64 i) { return u32(i); };
    fill_elements(args.rows, args.len, index);
    fill_elements(args.cols, args.len, index);
    with_number(args.dtype, [&](auto type) {
        using T = decltype(type);
        fill_elements(static_cast<T*>(args.values), args.len, [value = args.value.get<T>()](u64) { return value; });
    });
}

MAP_KERNEL(sparse_eye, SparseEyeArgs, fill_diagonal)
