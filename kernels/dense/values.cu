// Scales every value, and leaves positions as they are.
#include "core/elements.cuh"
#include "core/number.cuh"
#include "core/pack.cuh"
#include "support/valued.cuh"

struct ScaleArgs {
    Change values;
    Scalar factor;
};

DEVICE void scale_all(const Step&, const ScaleArgs& args) {
    with_number(args.values.dtype, [&](auto type) {
        using T = decltype(type);
        constexpr u32 N = PACK_BYTES / sizeof(T);
        const T factor = args.factor.get<T>();
        const auto scaled = [&](T value, u32) { return Arithmetic<T>::times(factor, value); };
        const u64 count = args.values.count(), left_over = count / N * N + threadIdx.x;
        map_elements(
            count / N, [&](u64 i) { return static_cast<const Pack<T>*>(args.values.from)[i]; },
            [&](u64 i, Pack<T> pack) { static_cast<Pack<T>*>(args.values.to)[i] = pack.map(scaled); });
        if (blockIdx.x > 0 || left_over >= count) return;
        static_cast<T*>(args.values.to)[left_over] = scaled(static_cast<const T*>(args.values.from)[left_over], 0);
    });
}

MAP_KERNEL(scale, ScaleArgs, scale_all)
