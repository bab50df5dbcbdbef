#include "core/copy.cuh"

MAP_KERNEL(copy_parts, CopyArgs, copy)
