// Entering and leaving the bodies of loops and branches. src/plan/control_flow/ describes the protocol.
#include "core/bits.cuh"
#include "core/room.cuh"
#include "core/tiles.cuh"

constexpr u32 BODY_THREADS = 128;
constexpr u32 MOST_CARRIED = 24;
// Each launch of a run has this long before its loops first ask whether to pause.
constexpr u32 TIME_SLICE_NANOSECONDS = 3000000;
// Reading host memory takes microseconds, so after the time slice loops poll only this often.
constexpr u32 POLL_INTERVAL_NANOSECONDS = 500000;
// Stored in the failure word when a loop ends. It outranks every real failure, so the remaining unrolled passes skip.
constexpr u64 LOOP_IS_OVER = ~0ull;

// Whether a body runs next. In a graph that is a conditional node's handle, and on streams a word that the host reads.
struct Switch {
    Nullable<void> handle;
    Nullable<u32> word;

    DEVICE void set(bool runs) const {
        if (word) *word = runs;
        else cudaGraphSetConditional(reinterpret_cast<cudaGraphConditionalHandle>(handle), runs);
    }
};

// One word to copy between passes: a scalar, or the length of an array whose elements are already in place.
struct Carried {
    Scalar from;
    Nullable<void> to;
    Room room;
    u32 width;
};

// One thread copies each item. An item may be another's source, so all are read before a barrier and written after it.
struct Handoff {
    Carried items[MOST_CARRIED];
    u32 count;

    DEVICE bool has_item() const { return threadIdx.x < count; }
    DEVICE const Carried& item() const { return items[threadIdx.x]; }
    DEVICE u64 load() const { return has_item() ? load_bits(item().from, 0, item().width) : 0; }

    DEVICE void store(u64 bits) const {
        if (has_item()) store_bits(item().to, 0, item().width, bits);
    }
};

// A loop's pass count and convergence flag. Both are null for a branch.
struct Progress {
    Nullable<u32> passes;
    Nullable<u8> converged;
};

// A body's failure word and the pass that failed, for the host to decode.
struct BodyReport {
    u64 failure;
    u64 pass;
};

constexpr u32 BODY_REPORT_WORDS = 2;
static_assert(sizeof(BodyReport) == BODY_REPORT_WORDS * sizeof(u64));

DEVICE u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    return now;
}

// Records which body paused, so that the next launch resumes that body.
struct Bookmark {
    Nullable<u64> paused_body;  // One word for each loop or branch: the id of its paused body, or zero.
    u64 body;                   // This body's id.
    Nullable<u64> next_poll;    // One word for the whole run: when to poll the host next. Zero at first.

    DEVICE void start_time_slice() const { *next_poll = nanoseconds() + TIME_SLICE_NANOSECONDS; }
};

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
    if (body->failure == LOOP_IS_OVER) body->failure = 0;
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
    args.handoff.store(args.handoff.load());
    if (leads && args.progress.passes) *args.progress.passes = 0, *args.progress.converged = args.condition.get<bool>();
}

struct GuardArgs {
    Switch opens;
};

// A user's kernels cannot skip by themselves, so beside a loop they run only in the launch that this guard allows.
DEVICE void pass_guard(const Step& step, const GuardArgs& args) { args.opens.set(step.is_due()); }

// Mapped host words that say whether loops may go on.
struct Permit {
    u32* polls_left;               // The host tops it up, or sets it to zero. It also runs out if the host is stuck.
    Nullable<const u32> blockers;  // Threads in driver calls that wait for all running work.
};

struct EndPassArgs {
    Switch again;
    Scalar until, most;
    Progress progress;
    BodyReport* report;
    Bookmark bookmark;
    Permit permit;
    u64* states;
    usize state_count;
    Handoff handoff;
};

// A poll that says to pause leaves `next_poll` in the past, so that the run's other loops poll at once.
DEVICE bool must_pause(const EndPassArgs& args, u64 next_poll) {
    const u64 now = nanoseconds();
    if (now < next_poll) return false;
    volatile u32* const polls_left = args.permit.polls_left;
    const u32 left = *polls_left;
    const u32 blockers = args.permit.blockers ? *static_cast<const volatile u32*>(args.permit.blockers) : 0;
    if (!left || blockers) return true;
    // A long pass is charged for every poll interval that it spanned.
    *polls_left = left - u32(min(u64(left), 1 + (now - next_poll) / POLL_INTERVAL_NANOSECONDS));
    *args.bookmark.next_poll = now + POLL_INTERVAL_NANOSECONDS;
    return false;
}

// The last kernel of a body. In a loop, it decides whether another pass runs, and resets the control block for that
// pass.
DEVICE void end(const Step& step, const EndPassArgs& args) {
    // An inner loop has paused, so this pass is not over.
    if (step.phase && __syncthreads_or(threadIdx.x == 0 && step.is_paused())) {
        if (threadIdx.x > 0) return;
        args.again.set(false);
        *args.bookmark.paused_body = args.bookmark.body;
        return step.suspend();
    }
    const ControlBlock control = *step.control;
    const u64 next_poll = *args.bookmark.next_poll;
    // Issue all the loads before using any, so that their latencies overlap.
    const u32 most = args.most.get<u32>(), until = args.until.get<u8>();
    const u32 passes = *(args.progress.passes ? args.progress.passes : &step.control->epoch) + 1;
    const bool converged = until, is_loop = args.progress.passes;
    const u64 bits = args.handoff.load();
    const bool fails =
        __syncthreads_or(control.failure || (args.handoff.has_item() && !args.handoff.item().room.claim(step, bits)));

    if (control.failure == LOOP_IS_OVER) return;
    if (threadIdx.x == 0) {
        const bool goes_on = is_loop && !converged && passes < most && !fails;
        const bool pauses = goes_on && must_pause(args, next_poll);
        args.again.set(goes_on && !pauses);
        if (pauses) *args.bookmark.paused_body = args.bookmark.body;
        if (fails) *args.report = {__ldcg(&step.control->failure), is_loop ? passes - 1 : 0};
        if (pauses || !goes_on) step.control->failure = LOOP_IS_OVER;
    }
    if (fails) return;
    args.handoff.store(bits);
    if (!is_loop) return;
    for (u32 i = threadIdx.x; i < step.words; i += BODY_THREADS) step.control->words()[i] = 0;
    const bool is_out_of_tags = (control.epoch + 2 * step.launches) >> TILE_TAG_BITS;
    for (u64 i = threadIdx.x; is_out_of_tags && i < args.state_count; i += BODY_THREADS) args.states[i] = 0;
    if (threadIdx.x > 0) return;
    step.control->epoch = is_out_of_tags ? 0 : control.epoch + step.launches;
    *args.progress.passes = passes, *args.progress.converged = converged;
}

KERNEL(guard, GuardArgs, 1, 1, pass_guard)
KERNEL(gate, GateArgs, BODY_THREADS, 1, pass_gate)
KERNEL(end_pass, EndPassArgs, BODY_THREADS, 1, end)
