// Folding a run of equal keys whose values are in global memory, or leaving it to the kernel for long runs.
#pragma once

#include "core/keys.cuh"
#include "core/tiles.cuh"
#include "support/backlog.cuh"
#include "support/binary.cuh"
#include "support/fold.cuh"

// Runs with more entries than this go to the second kernel, if there is one.
constexpr u32 LONG_RUN = 4096;
constexpr u32 LONG_RUN_RECORD_BYTES = 24;
constexpr u32 WIDEST_SUM_BYTES = 16;

// Entries [begin, split) come from A and [split, end) from B. Without tags, all are A's.
struct Run {
    u32 begin, split, end;
    u32 position;  // In the output.

    DEVICE u32 a_len() const { return split - begin; }
    DEVICE u32 b_len() const { return end - split; }
};

DEVICE u32 chunks_in(u32 len) { return len / FOLD_CHUNK + (len % FOLD_CHUNK != 0); }

struct LongRun {
    Run run;
    u32 first_part;  // Its parts are chunks.
    u32 chunks_left;
};
static_assert(sizeof(LongRun) == LONG_RUN_RECORD_BYTES);

struct RunsArgs {
    Keys keys;
    Length len;
    const void* values;
    Nullable<const u8> tags;
    Nullable<const u32> positions;  // Already checked. Null to count by look-back.
    Tiles tiles;
    Keys out_keys;
    void* out_values;
    u32* out_len;
    Nullable<LongRun> long_runs;  // A backlog.
    Nullable<u64> long_counts;
    Nullable<void> chunk_sums;
    u32 items, reduce, op, keep;
};

template <class T>
struct Folder {
    using Wide = typename Arithmetic<T>::Wide;

    const Step& step;
    const RunsArgs& args;

    DEVICE auto loader() const {
        return [values = static_cast<const T*>(args.values)](u32 i) { return Wide(values[i]); };
    }

    // `fold(first, count)` reduces one side of the run.
    template <class Fold>
    DEVICE T value_of(Run run, Fold fold) const {
        if (!args.tags) return T(fold(run.begin, run.a_len()));
        const T a = run.a_len() ? T(fold(run.begin, run.a_len())) : T{};
        const T b = run.b_len() ? T(fold(run.split, run.b_len())) : T{};
        return combine(step, args.op, run.a_len(), a, run.b_len(), b, run.split);
    }

    DEVICE void store(Run run, T value) const { static_cast<T*>(args.out_values)[run.position] = value; }

    // The whole warp calls it. A lane with no run passes an empty one.
    DEVICE void reduce(Run run) const {
        const u32 len = run.end - run.begin;
        if (len > 0 && len <= FOLD_WIDTH) {
            store(run, value_of(run, [&](u32 first, u32 count) { return fold_in_thread(args.reduce, first, count, loader()); }));
        }
        const bool deferred = len > LONG_RUN && args.long_runs;
        if (deferred) {
            const u32 chunks = chunks_in(run.a_len()) + chunks_in(run.b_len());
            add_to_backlog(args.long_runs, args.long_counts, {run, 0, chunks}, chunks);
        }
        for (u32 lanes = __ballot_sync(ALL_LANES, len > FOLD_WIDTH && !deferred); lanes; lanes &= lanes - 1) {
            const Run shared = from_lane(run, __ffs(lanes) - 1);
            const T value = value_of(shared, [&](u32 first, u32 count) { return fold_in_warp(args.reduce, first, count, loader()); });
            if (lane_id() == 0) store(shared, value);
        }
    }
};
