// Clips each value to [-limit, limit]. After a change: nvcc -ptx -arch=compute_80 clip.cu
extern "C" __global__ void clip(const float* values, const unsigned* len, const float* limit, float* clipped) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < *len) clipped[i] = fminf(fmaxf(values[i], -*limit), *limit);
}
