// What every kernel does around its work: skip after a failure, report bad entries, and publish the run's end.
#pragma once

#include "core/excess.cuh"

// Tells which kernels run in this launch of a routine that has loops. src/plan/phases.rs explains phases.
struct __align__(8) Phases {
    u32 done;    // The last phase that earlier launches ran.
    u32 paused;  // The complement of the first phase whose loop has paused in this launch, so that zero means none.

    DEVICE bool has_run(u32 phase) const { return phase <= done; }
    DEVICE bool must_wait(u32 phase) const { return phase > ~paused; }
};

constexpr u32 PHASE_WORDS = 2;
constexpr u32 PAUSED_WORD = 1;
static_assert(sizeof(Phases) == PHASE_WORDS * sizeof(u32) && offsetof(Phases, paused) == PAUSED_WORD * sizeof(u32));

// The header of a routine's device-side state. All but `excess` and `epoch` is zero when a run starts, because the
// previous run's last block cleared it.
struct ControlBlock {
    // These two fields fill one 32-byte cache sector, so that `failure` shares the next sector with the first lengths.
    Excess excess;  // Of `failure`, if that is a fault with a value and a limit.
    u64 lock;       // Held to write `excess`.

    u32 epoch;     // Launches so far. It tags tile states, which therefore need no clearing.
    u32 finished;  // Blocks of the run's last kernels that are done.
    u64 failure;   // The complement of the least (order, entry, fault), so that zero means none.

    // Lengths that kernels count, then the counters that ops asked for.
    DEVICE u32* words() { return reinterpret_cast<u32*>(this + 1); }
    DEVICE Excess recorded_excess() const { return {__ldcg(&excess.value), __ldcg(&excess.limit), __ldcg(&excess.codes)}; }
    // Only a routine with loops has phases. They are its first words.
    DEVICE Phases& phases() { return *reinterpret_cast<Phases*>(words()); }
};

constexpr u32 CONTROL_HEADER_BYTES = 48;
constexpr u32 FAILURE_ORDER_SHIFT = 40;
constexpr u32 FAILURE_ENTRY_SHIFT = 8;
static_assert(sizeof(ControlBlock) == CONTROL_HEADER_BYTES);

// Records a failure with its excess. A thread that raises the failure word writes its excess under the lock, unless the
// word has been raised again by then. So the last writer is the thread whose failure is reported. Not inlined, to keep
// the callers' register use low.
inline __device__ __noinline__ void record_failure(
    ControlBlock* control, u64 failure, u64 value, u64 limit, u64 codes) {
    volatile ControlBlock* const shared = control;
    // The lock is taken and released within one iteration, so no lane holds it while waiting for the rest of its warp.
    for (bool is_pending = atomicMax(&control->failure, failure) < failure; is_pending;) {
        if (atomicCAS(&control->lock, 0ull, 1ull) == 0) {
            __threadfence();
            if (shared->failure == failure) shared->excess.value = value, shared->excess.limit = limit, shared->excess.codes = codes;
            __threadfence();
            atomicExch(&control->lock, 0ull);
            is_pending = false;
        } else {
            is_pending = shared->failure == failure;
        }
    }
}

// A mailbox has the failure, the lengths, this many words for loops, and then the excess.
constexpr u32 MAILBOX_LOOP_WORDS = 2;

// Writes a word for the host. Each carries its own "written" bit, which saves a second fence and a flag after it.
DEVICE void post(u64* mailbox, u64 word) {
    asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(mailbox), "l"(word | 1ull << 63) : "memory");
}

// The first argument of every kernel: its place in the run.
struct Step {
    ControlBlock* control;
    Nullable<u64> mailbox;  // Mapped host memory, for the kernels that nothing follows. Null in the others.
    u32 order;              // Ranks this kernel's failures: the lowest order is reported.
    Flag guarded;           // Skip after an earlier failure. Set if the kernel reads another's output.
    u32 index;              // This launch's index in the run.
    u32 launches;           // The number of launches in the run.
    u32 last_blocks;        // The total blocks of the kernels that have a mailbox.
    u32 lengths;            // Control words to publish.
    u32 words;              // Control words to clear.
    u32 phase;              // Zero in a routine without loops.

    // With programmatic dependent launch, a kernel starts while its predecessor still runs. Every block must call this
    // before touching memory. It waits for the predecessor, and lets the successor start in the same way.
    static DEVICE void await_turn() {
#if __CUDA_ARCH__ >= 900
        asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#elif defined(FOR_GENERATOR)
        asm volatile("// hole await_turn" ::: "memory");
#endif
    }

    // A kernel that makes several checks in turn has an order for each.
    DEVICE u64 failure_word(u32 entry, u32 fault, u32 check) const {
        return ~(u64(order + check) << FAILURE_ORDER_SHIFT | u64(entry) << FAILURE_ENTRY_SHIFT | fault);
    }

    DEVICE void fail(u32 entry, u32 fault) const {
        const u64 failure = failure_word(entry, fault, 0);
        // When every entry is bad, reading the word first avoids nearly all the atomics.
        if (failure > __ldcg(&control->failure)) atomicMax(&control->failure, failure);
    }

    // Every fault for which `Fault::has_limit` holds must be reported this way. Threads that report the same fault at the
    // same entry must give the same excess.
    DEVICE void fail(u32 entry, u32 fault, Excess excess, u32 check = 0) const {
        const u64 failure = failure_word(entry, fault, check);
        if (failure > __ldcg(&control->failure)) record_failure(control, failure, excess.value, excess.limit, excess.codes);
    }

    // A block that skips claims no tile, so no other block waits for it. Contains a barrier.
    DEVICE bool skipped() const { return guarded && __syncthreads_or(threadIdx.x == 0 && (follows_a_failure() | !is_due())); }

    // The load also brings the first lengths into L1.
    DEVICE bool follows_a_failure() const { return ~__ldca(&control->failure) >> FAILURE_ORDER_SHIFT < order; }

    // Whether this kernel runs in the current launch. A run that pauses has several launches.
    DEVICE bool is_due() const {
        if (!phase) return true;
        const Phases phases = control->phases();
        return !phases.has_run(phase) & !phases.must_wait(phase);
    }

    // Whether a loop of this routine has paused. Call it only once all of them have ended or paused.
    DEVICE bool is_paused() const { return phase && __ldcg(&control->phases().paused); }

    // Keeps the control block for the launch that resumes the routine. One thread calls this.
    DEVICE void suspend() const {
        control->phases() = {~__ldcg(&control->phases().paused), 0};
        control->finished = 0;
    }

    // The last block to finish tells the host, then clears the control block for the next run.
    DEVICE void finish() const {
        if (!mailbox) return;
        __syncthreads();
        if (last_blocks > 1) {
            u32 finished = 0;
            if (threadIdx.x == 0) {
                asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(finished) : "l"(&control->finished) : "memory");
            }
            if (!__syncthreads_or(finished + 1 == last_blocks)) return;
        }
        for (u32 i = threadIdx.x; i <= lengths; i += blockDim.x) {
            const u64 word = i == 0 ? __ldcg(&control->failure) : __ldcg(control->words() + i - 1);
            // Posting the failure releases the excess, so the host never waits for that.
            if (i == 0 && word) *reinterpret_cast<Excess*>(mailbox + 1 + lengths + MAILBOX_LOOP_WORDS) = control->recorded_excess();
            post(mailbox + i, word);
        }
        if (__syncthreads_or(threadIdx.x == 0 && is_paused())) {
            if (threadIdx.x == 0) suspend();
            return;
        }
        for (u32 i = threadIdx.x; i < words; i += blockDim.x) control->words()[i] = 0;
        if (threadIdx.x == 0) control->epoch += launches, control->finished = 0, control->failure = 0;
    }
};

constexpr u32 STEP_BYTES = 48;
static_assert(sizeof(Step) == STEP_BYTES);

// Generated kernels read these fields themselves, in src/codegen/ptx/step.rs.
constexpr u32 STEP_ORDER_AT = 16;
constexpr u32 STEP_GUARDED_AT = 20;
constexpr u32 STEP_INDEX_AT = 24;
constexpr u32 STEP_PHASE_AT = 44;
constexpr u32 CONTROL_EPOCH_AT = 32;
constexpr u32 CONTROL_FAILURE_AT = 40;
static_assert(offsetof(Step, control) == 0 && offsetof(Step, order) == STEP_ORDER_AT &&
              offsetof(Step, guarded) == STEP_GUARDED_AT && offsetof(Step, index) == STEP_INDEX_AT &&
              offsetof(Step, phase) == STEP_PHASE_AT && offsetof(ControlBlock, epoch) == CONTROL_EPOCH_AT &&
              offsetof(ControlBlock, failure) == CONTROL_FAILURE_AT);

// Defines the kernel `name`, which runs `body(step, args)`. Either all of a block's threads reach a barrier in the
// body, or none does: a thread that returns early still takes part in `finish`.
#define KERNEL(name, Args, threads, blocks_per_sm, ...)                        \
    extern "C" __global__ void __launch_bounds__(threads, blocks_per_sm)       \
        name(const __grid_constant__ Step step, const __grid_constant__ Args args) { \
        step.await_turn();                                                     \
        if (!step.skipped()) __VA_ARGS__(step, args);                          \
        step.finish();                                                         \
    }

// An array's length: counted by an earlier kernel, or known to the host, which saves a load.
struct Length {
    const u32* counted;
    u64 known;

    DEVICE u32 get() const { return counted ? *counted : u32(known); }
};

// One value: computed by an earlier kernel, or passed by the host in the arguments.
struct Scalar {
    const void* computed;
    u64 bits[2];

    template <class T>
    DEVICE T get() const {
        if (computed) return *static_cast<const T*>(computed);
        T value;
        memcpy(&value, bits, sizeof(T));
        return value;
    }

    template <class T>
    DEVICE void store_to(T* place) const {
        *place = get<T>();
    }
};

// src/launch/arguments.rs writes these two itself.
static_assert(offsetof(Length, known) == 8 && offsetof(Scalar, bits) == 8);
