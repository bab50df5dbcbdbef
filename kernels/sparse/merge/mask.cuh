// A mask that is folded into the merge before it. Threads look up their own keys in it, so it is never staged.
#pragma once

#include "core/keys.cuh"
#include "sparse/merge/path.cuh"

// The entries of a mask that one tile's keys could equal.
struct Window {
    u32 begin, end;
};

struct Mask {
    Keys keys;
    Length len;
    Flag inside;  // Whether to keep the keys that it has, or those that it lacks.

    // The steps of a walk that pass. Each side in turn skips ahead to the other's next key, so the work follows
    // whichever has fewer.
    template <class Form>
    DEVICE u32 steps_passing(Window window, const Walk& walk, const Keys& staged) const {
        const auto key_of_step = [&](u32 step) { return Form::key(staged, walk.taken(1u << step).kept_place()); };
        const u32 steps = __popc(walk.took_a | walk.took_b);
        u32 found = 0;
        for (u32 step = 0, next = window.begin; step < steps;) {
            const auto own = key_of_step(step);
            next = partition_point(next, window.end, [&](u32 i) { return Form::key(keys, i) < own; });
            if (next == window.end) break;
            const auto wanted = Form::key(keys, next);
            if (wanted > key_of_step(steps - 1)) break;
            step = partition_point(step, steps, [&](u32 later) { return key_of_step(later) < wanted; });
            if (key_of_step(step) == wanted) found |= 1u << step++;
        }
        return inside ? found : ~found;
    }
};
