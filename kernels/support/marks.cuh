// Where runs of equal keys start.
#pragma once

#include "core/block.cuh"
#include "core/keys.cuh"

DEVICE bool starts_run(const Keys& keys, u32 i) { return i == 0 || keys[i] != keys[i - 1]; }

// Whether a run starts here and holds both tags. Tags never fall within a run, so its two ends tell.
DEVICE bool starts_intersection(const Keys& keys, const u8* tags, u32 len, u32 i) {
    if (tags[i] || !starts_run(keys, i)) return false;
    const u64 key = keys[i];
    return tags[gallop(i + 1, len, [&](u32 later) { return keys[later] == key; }) - 1];
}
