// A small least-squares problem, in one block. src/ops/dense/solve.rs describes the method and the table that it fills.
#include "core/number.cuh"

constexpr u32 DENSE_SOLVE_SIDE = 512;

struct DenseSolveArgs {
    const void *a, *b;
    void* x;
    Nullable<f64> table;  // Null if it fits in shared memory.
    Length equations;
    u32 unknowns, right_sides;
    f64 precision;
};

template <class T>
DEVICE void solve_dense(const Step&, const DenseSolveArgs& args) {
    extern __shared__ f64 shared_table[];
    const u32 equations = args.equations.get(), unknowns = args.unknowns, sides = args.right_sides;
    const u32 width = unknowns + sides;
    f64* const columns = args.table ? args.table : shared_table;
    f64 *const triangle = columns + equations * width, *const scales = triangle + unknowns * width;

    for (u32 col = threadIdx.x; col < width; col += blockDim.x) {
        const T* from = col < unknowns ? static_cast<const T*>(args.a) + col : static_cast<const T*>(args.b) + (col - unknowns);
        const u32 stride = col < unknowns ? unknowns : sides;
        f64 scale = 0;
        for (u32 row = 0; row < equations; ++row) scale = fmax(scale, fabs(f64(from[row * stride])));
        scales[col] = scale = scale == 0 ? 1 : scale;
        for (u32 row = 0; row < equations; ++row) columns[row * width + col] = from[row * stride] / scale;
    }

    const f64 negligible = equations * args.precision;
    for (u32 pivot = 0; pivot < unknowns; ++pivot) {
        __syncthreads();
        for (u32 col = pivot + 1 + threadIdx.x; col < width; col += blockDim.x) {
            f64 squares = 0, overlap = 0;
#pragma unroll 8
            for (u32 row = 0; row < equations; ++row) {
                const f64 element = columns[row * width + pivot];
                squares += element * element;
                overlap += element * columns[row * width + col];
            }
            const f64 share = squares <= negligible * negligible ? 0 : overlap / squares;
            triangle[pivot * width + col] = share;
#pragma unroll 8
            for (u32 row = 0; row < equations; ++row) columns[row * width + col] -= share * columns[row * width + pivot];
        }
    }

    for (u32 known = unknowns; known-- > 0;) {
        __syncthreads();
        for (u32 i = threadIdx.x; i < (known + 1) * sides; i += blockDim.x) {
            const u32 row = i / sides, col = unknowns + i % sides;
            const f64 solved = triangle[known * width + col];
            if (row == known) static_cast<T*>(args.x)[i] = T(solved * scales[col] / scales[known]);
            else triangle[row * width + col] -= triangle[row * width + known] * solved;
        }
    }
}

KERNEL(solve_dense_f32, DenseSolveArgs, DENSE_SOLVE_SIDE, 1, solve_dense<f32>)
KERNEL(solve_dense_f64, DenseSolveArgs, DENSE_SOLVE_SIDE, 1, solve_dense<f64>)
