// A traversal with keys of 32 bits. Each width is a module of its own, so that a plan compiles only one.
#include "sparse/graph/traversal.cuh"

KERNEL(traverse_u32, TraversalArgs, TRAVERSAL_THREADS, 1, traverse<u32>)
