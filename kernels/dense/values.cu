// Changes each value alone, and leaves positions as they are.
#include "core/elements.cuh"
#include "core/number.cuh"
#include "core/pack.cuh"
#include "support/valued.cuh"

constexpr u32 UNARY_ABS = 0;
constexpr u32 UNARY_SQRT = 1;
constexpr u32 UNARY_RECIPROCAL = 2;
constexpr u32 UNARY_RECIPROCAL_SQRT = 3;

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

struct UnaryArgs {
    Change values;
    u32 function;
};

// In f64, and from correctly rounded steps, because the CPU has no twin of the GPU's approximations.
__device__ __noinline__ f64 evaluate(u32 function, f64 x) {
    if (function == UNARY_ABS) return fabs(x);
    if (function != UNARY_RECIPROCAL) x = sqrt(x);
    return function == UNARY_SQRT ? x : 1 / x;
}

template <class T, class Compute>
DEVICE void apply_to(const UnaryArgs& args) {
    T* to = static_cast<T*>(args.values.to);
    map_elements(
        args.values.count(), [&](u64 i) { return static_cast<const T*>(args.values.from)[i]; },
        [&](u64 i, T value) { to[i] = T(Compute(evaluate(args.function, Compute(value)))); });
}

DEVICE void apply(const Step&, const UnaryArgs& args) {
    switch (args.values.dtype) {
        case DTYPE_F16: return apply_to<f16, f32>(args);
        case DTYPE_BF16: return apply_to<bf16, f32>(args);
        case DTYPE_F32: return apply_to<f32, f32>(args);
        case DTYPE_F64: return apply_to<f64, f64>(args);
    }
}

MAP_KERNEL(scale, ScaleArgs, scale_all)
MAP_KERNEL(unary, UnaryArgs, apply)
