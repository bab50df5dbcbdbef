// A list of work that is too long for whoever finds it. Each item has several parts, which the next kernel shares out.
//
// One word counts the items in its high half and their parts in its low. So a single atomic gives an item both its place
// and its `first_part`, which therefore ascends along the list.
#pragma once

#include "core/block.cuh"

// Returns the item's place.
template <class Item>
DEVICE u32 add_to_backlog(Item* items, u64* counts, Item item, u32 parts) {
    const u64 before = atomicAdd(counts, 1ull << 32 | parts);
    item.first_part = u32(before);
    items[before >> 32] = item;
    return before >> 32;
}

// The finished list.
template <class Item>
struct Backlog {
    const Item* items;
    u64 counts;

    DEVICE Backlog(const Item* items, const u64* counts) : items(items), counts(*counts) {}

    DEVICE u32 parts() const { return u32(counts); }

    // The place of the item that has this part. So many adjacent lanes search together.
    template <u32 LANES = 1>
    DEVICE u32 owner_of(u32 part) const {
        const auto starts_by_here = [&](u32 i) { return items[i].first_part <= part; };
        if constexpr (LANES == 1) return partition_point(0, counts >> 32, starts_by_here) - 1;
        else return group_partition_point<LANES>(0, counts >> 32, starts_by_here) - 1;
    }
};
