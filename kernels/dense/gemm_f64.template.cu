// A dense product in `f64`, and the arithmetic after it. Each type is a module of its own, so that a plan compiles only one.
#include "dense/epilogue.cuh"

KERNEL(fused_gemm_f64, GemmArgs, GEMM_THREADS, GEMM_BLOCKS_PER_SM, gemm<f64, GeneratedEpilogue>)
