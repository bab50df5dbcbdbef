// Entering and leaving the bodies of loops and branches. src/plan/control_flow/ describes the protocol.
#include "core/copy.cuh"
#include "core/end_pass.cuh"

constexpr u32 BODY_THREADS = 128;

struct GateArgs {
    Nullable<const BodyReport> ended;  // The report of the body before this gate.
    Nullable<const ControlBlock> ended_control;
    Nullable<uint4> next;  // The control block and the states of the body after it, which start as zeros.
    usize packs;
    Switch opens;
    Scalar condition, most;
    Flag opens_if;
    Progress progress;
    Bookmark bookmark;
    Handoff handoff;
};

// Resumes the body if it is the one that paused, without clearing its state. One thread calls this.
DEVICE void reopen(const GateArgs& args, bool has_failed) {
    const bool was_paused = *args.bookmark.paused_body == args.bookmark.body;
    args.opens.set(was_paused && !has_failed);
    if (!was_paused) return;
    *args.bookmark.paused_body = 0;
    args.bookmark.start_time_slice();
    ControlBlock* const body = reinterpret_cast<ControlBlock*>(args.next);
    if (is_over(body->failure)) body->failure = 0;
}

// Decides whether the next body runs, and propagates a failure of the previous one. A gate never skips, because the
// switch must be set either way.
DEVICE void pass_gate(const Step& step, const GateArgs& args) {
    const bool body_failed = args.ended && args.ended->failure, leads = blockIdx.x == 0 && threadIdx.x == 0;
    const bool has_failed = __syncthreads_or(threadIdx.x == 0 && step.follows_a_failure()) || body_failed;
    // The excess goes up through the control blocks. Adding it to the report would slow every run, failed or not.
    if (body_failed && leads) step.fail(0, HALT_IN_BODY, args.ended_control->recorded_excess());
    if (!args.next) {
        if (leads && *args.bookmark.paused_body) atomicMax(&step.control->phases().paused, ~step.phase);
        return;
    }
    if (!step.is_due()) {
        if (leads) reopen(args, has_failed);
        return;
    }
    const bool is_wanted = args.condition.get<bool>() == args.opens_if && args.most.get<u32>() > 0;
    if (leads) args.opens.set(is_wanted && !has_failed);
    if (blockIdx.x == 0 && threadIdx.x == BODY_THREADS - 1 && !*args.bookmark.next_poll) args.bookmark.start_time_slice();
    // Blocks may disagree on whether another stream has failed, so that plays no part here.
    for (u64 i = blockIdx.x * BODY_THREADS + threadIdx.x; is_wanted && i < args.packs; i += gridDim.x * BODY_THREADS) {
        args.next[i] = {};
    }
    if (has_failed || blockIdx.x > 0) return;
    args.handoff.store(args.handoff.load(step));
    if (leads && args.progress.passes) *args.progress.passes = 0, *args.progress.converged = args.condition.get<bool>();
}

struct GuardArgs {
    Switch opens;
};

// A user's kernels cannot skip by themselves, so beside a loop they run only in the launch that this guard allows.
DEVICE void pass_guard(const Step& step, const GuardArgs& args) { args.opens.set(step.is_due()); }

DEVICE void end_alone(const Step& step, const LastKernelArgs& args) { end(step, args.end, false); }

struct CopyAndEndArgs {
    CopyArgs copy;
    u32* arrivals;
    EndPassArgs end;
};

// A pass's last copy, and then its end. All its other work is over, so every block agrees on whether that has failed.
DEVICE void copy_and_end(const Step& step, const CopyAndEndArgs& args) {
    const bool skips = __syncthreads_or(threadIdx.x == 0 && step.follows_a_failure());
    if (!skips) copy(step, args.copy);
    if (skips ? blockIdx.x == 0 : gridDim.x == 1 || is_last_to_arrive(args.arrivals, gridDim.x)) {
        __syncthreads();
        end(step, args.end, true);
    }
}

MAP_KERNEL(copy_and_end_pass, CopyAndEndArgs, copy_and_end)
KERNEL(guard, GuardArgs, 1, 1, pass_guard)
KERNEL(gate, GateArgs, BODY_THREADS, 1, pass_gate)
KERNEL(end_pass, LastKernelArgs, BODY_THREADS, 1, end_alone)
