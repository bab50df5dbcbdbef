// The product of two dense matrices, with no arithmetic after it.
#include "dense/gemm.cuh"

struct NoEpilogue {
    template <class T>
    static DEVICE T of(const GemmArgs&, u32, u32, T sum) {
        return sum;
    }
};

KERNEL(gemm_f32, GemmArgs, GEMM_THREADS, GEMM_BLOCKS_PER_SM, gemm<f32, NoEpilogue>)
KERNEL(gemm_f64, GemmArgs, GEMM_THREADS, GEMM_BLOCKS_PER_SM, gemm<f64, NoEpilogue>)
