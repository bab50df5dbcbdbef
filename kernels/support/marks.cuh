// Where runs of equal keys start.
#pragma once

#include "core/block.cuh"
#include "core/keys.cuh"

DEVICE bool starts_run(const Keys& keys, u32 i) { return i == 0 || keys[i] != keys[i - 1]; }

// What is wrong with the order of this key and the one before, or zero. Tags, if any, must not fall within a run.
DEVICE u32 order_fault(const Keys& keys, const u8* tags, bool unique, u32 i) {
    const u32 before = remaining(1, i);
    const u64 previous = keys[before], key = keys[i];
    const bool tag_falls = tags && tags[before] > tags[i];
    if (previous != key) return previous > key ? FAULT_UNSORTED : 0;
    return i == 0 ? 0 : unique ? FAULT_DUPLICATE : tag_falls ? FAULT_TAG_ORDER : 0;
}

// Whether a run starts here and holds both tags. Tags never fall within a run, so its two ends tell. Most runs are
// settled by the first loads, which wait for no other.
DEVICE bool starts_intersection(const Keys& keys, const u8* tags, u32 len, u32 i) {
    const u32 next = min(i + 1, len - 1);
    const u64 previous = keys[remaining(1, i)], key = keys[i], following = keys[next];
    const bool may_start = !tags[i] & ((i == 0) | (key != previous)) & (next > i) & (key == following), next_tag = tags[next];
    if (!may_start || next_tag) return may_start;
    return tags[gallop(next + 1, len, [&](u32 later) { return keys[later] == key; }) - 1];
}
