// Ending a pass of a loop, or the body of a branch. src/plan/control_flow/ describes the protocol.
#pragma once

#include "core/bits.cuh"
#include "core/room.cuh"
#include "core/tiles.cuh"

constexpr u32 MOST_CARRIED = 24;
// Each launch of a run has this long before its loops first ask whether to pause.
constexpr u32 TIME_SLICE_NANOSECONDS = 3000000;
// Reading host memory takes microseconds, so after the time slice loops poll only this often.
constexpr u32 POLL_INTERVAL_NANOSECONDS = 500000;

// What the failure word becomes when a loop ends. It outranks every real failure, so the remaining unrolled passes skip.
// Its entry is one more than the number of the unrolled pass that ended the loop, or zero if that one failed.
DEVICE u64 loop_is_over(u64 entry) { return ~(entry << FAILURE_ENTRY_SHIFT); }
DEVICE bool is_over(u64 failure) { return u8(~failure) == 0; }

// Whether a body runs next. In a graph that is a conditional node's handle, and on streams a word that the host reads.
struct Switch {
    Nullable<void> handle;
    Nullable<u32> word;

    DEVICE void set(bool runs) const {
        if (word) *word = runs;
        else cudaGraphSetConditional(reinterpret_cast<cudaGraphConditionalHandle>(handle), runs);
    }

    // From within the body. A handle is its body's own, so it is still set.
    DEVICE void keep(bool runs) const {
        if (word || !runs) set(runs);
    }
};

// A scalar's bits, by one load that waits for no other. Its block is padded, so the whole word around it can be read. If
// the host passed it, the load goes to the control block, since memcheck refuses the address of an argument in a loop.
DEVICE u64 load_word(const Step& step, const Scalar& scalar, u32 width) {
    const u64 address = reinterpret_cast<u64>(scalar.computed ? scalar.computed : step.control);
    const u64 loaded = *reinterpret_cast<const u64*>(address & ~7ull) >> address % 8 * 8;
    return (scalar.computed ? loaded : scalar.bits[0]) & ~0ull >> (64 - 8 * width);
}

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

    // A thread without an item loads the first, or zeros, since a branch would make the caller's other loads wait.
    DEVICE u64 load(const Step& step) const {
        const Carried& own = items[has_item() ? threadIdx.x : 0];
        return load_word(step, own.from, max(own.width, 1u));
    }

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

// Mapped host words that say whether loops may go on.
struct Permit {
    u32* polls_left;               // The host tops it up, or sets it to zero. It also runs out if the host is stuck.
    Nullable<const u32> blockers;  // Threads in driver calls that wait for all running work.
};

struct EndPassArgs {
    Nullable<void> unrolled_pass;  // No address, but the number of this copy of the body. It is zero on streams.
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

// For a kernel that does other work, and then ends the pass.
struct LastKernelArgs {
    Flag ends_pass;  // False if a copy turned out to follow it.
    Flag must_meet;  // Whether its blocks read something that ending the pass changes, and so must finish first.
    EndPassArgs end;
};

constexpr u32 MUST_MEET_AT = 4;
constexpr u32 UNROLLED_PASS_AT = 8;
static_assert(offsetof(LastKernelArgs, must_meet) == MUST_MEET_AT &&
              offsetof(LastKernelArgs, end) + offsetof(EndPassArgs, unrolled_pass) == UNROLLED_PASS_AT);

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

// One block calls this, once all the body's other work is done. In a loop, it decides whether another pass runs, and
// resets the control block for that pass. `others_may_fail` says that the kernel's other blocks make checks.
DEVICE void end(const Step& step, const EndPassArgs& args, bool others_may_fail) {
    // An inner loop has paused, so this pass is not over.
    if (step.phase && __syncthreads_or(threadIdx.x == 0 && step.is_paused())) {
        if (threadIdx.x > 0) return;
        args.again.set(false);
        *args.bookmark.paused_body = args.bookmark.body;
        return step.suspend();
    }
    const u64 failure = others_may_fail ? __ldcg(&step.control->failure) : step.control->failure;
    // Issue all the loads before using any, so that their latencies overlap.
    const u64 next_poll = *args.bookmark.next_poll, handed = args.handoff.load(step);
    const u32 epoch = step.control->epoch, most = load_word(step, args.most, sizeof(u32));
    const u32 passes = *(args.progress.passes ? args.progress.passes : &step.control->epoch) + 1;
    const bool converged = load_word(step, args.until, sizeof(u8)), is_loop = args.progress.passes;
    const bool fails =
        __syncthreads_or(failure || (args.handoff.has_item() && !args.handoff.item().room.claim(step, handed)));

    if (is_over(failure)) return;
    if (threadIdx.x == 0) {
        const bool goes_on = is_loop && !converged && passes < most && !fails;
        const bool pauses = goes_on && must_pause(args, next_poll);
        args.again.keep(goes_on && !pauses);
        if (pauses) *args.bookmark.paused_body = args.bookmark.body;
        if (fails) *args.report = {__ldcg(&step.control->failure), is_loop ? passes - 1 : 0};
        if (pauses || !goes_on) step.control->failure = loop_is_over(fails ? 0 : u64(args.unrolled_pass) + 1);
    }
    if (fails) return;
    args.handoff.store(handed);
    if (!is_loop) return;
    for (u32 i = threadIdx.x; i < step.words; i += blockDim.x) step.control->words()[i] = 0;
    const bool is_out_of_tags = (epoch + 2 * step.launches) >> TILE_TAG_BITS;
    for (u64 i = threadIdx.x; is_out_of_tags && i < args.state_count; i += blockDim.x) args.states[i] = 0;
    if (threadIdx.x > 0) return;
    step.control->epoch = is_out_of_tags ? 0 : epoch + step.launches;
    *args.progress.passes = passes, *args.progress.converged = converged;
}
