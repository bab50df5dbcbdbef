// The functions that generated kernels call, so that they follow the same protocol as those written by hand.
//
// This file is compiled to PTX, which starts every generated module. src/codegen/ptx/prelude.rs is the other half.
#include "core/end_pass.cuh"
#include "core/generated.cuh"

// The fence makes the failure visible before the block says that it has finished.
EXPORT void step_fail(Step step, u32 entry, u32 fault, u32 check, u32 rule, u64 value, u32 dtype, u32 limit) {
    step.fail(entry, fault, excess(rule, value, limit, dtype), check);
    __threadfence();
}

EXPORT void step_end_pass(Step step, const LastKernelArgs* args, u32 has_checks) {
    step.phase = 0;  // Only a body without inner loops ends this way.
    __syncthreads();
    end(step, args->end, has_checks);
}

EXPORT void step_finish(Step step) { step.finish(); }
