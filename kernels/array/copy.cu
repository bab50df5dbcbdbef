#include "array/copy.cuh"

MAP_KERNEL(copy_parts, CopyArgs, copy)
