// A hash table of where each key first stands in a list. Atomics fill it, and what it holds depends on no order.
#pragma once

#include "core/load.cuh"

// A warp waits for its longest search, so a table that the L2 cache can hold is kept mostly vacant.
constexpr u32 TABLE_SPARE_SLOTS_A_KEY = 5;
constexpr u32 TABLE_MOST_SPARE_SLOTS = 1 << 19;

// The list is `head` and then `rest`. The table takes only as many slots as the list's distinct keys may need.
struct KeyTable {
    Nullable<const u32> head;
    const u32* rest;
    Length head_len, rest_len;
    u64* slots;  // A key in the high half, and its place in the low.
    u32* slot_of;  // For each place.
    u64 limit;     // A key of `rest` that is not below it is a column out of range, and must not be inserted.
};

struct OpenTable {
    static constexpr u64 VACANT = ~0ull;
    static constexpr u32 ABSENT = ~0u;

    const KeyTable& table;
    const u32 head_len = table.head_len.get(), len = head_len + table.rest_len.get();
    const u64 most_keys = head_len + min(u64(len - head_len), table.limit);
    const u64 spare = min(most_keys * TABLE_SPARE_SLOTS_A_KEY, u64(TABLE_MOST_SPARE_SLOTS));
    const u64 size = min(most_keys + most_keys / 2 + spare + 1, 1ull << 32);

    DEVICE u32 key(u32 place) const {
        return load_global(place < head_len ? table.head + place : table.rest + (place - head_len));
    }

    DEVICE u32 home(u32 key) const {
        const u64 mixed = key * 0x9e3779b97f4a7c15ull;
        return __umul64hi((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ull, size);
    }

    DEVICE u32 after(u32 slot) const { return slot < u32(size - 1) ? slot + 1 : 0; }

    // Returns the key's slot.
    DEVICE u32 insert(u32 key, u32 place) const {
        const u64 own = u64(key) << 32 | place;
        for (u32 slot = home(key);; slot = after(slot)) {
            u64 held = __ldcg(table.slots + slot);
            if (held == VACANT && (held = atomicCAS(table.slots + slot, VACANT, own)) == VACANT) return slot;
            if (held >> 32 != key) continue;
            if (own < held) atomicMin(table.slots + slot, own);
            return slot;
        }
    }

    // Where the key at this place first stands.
    DEVICE u32 first_like(u32 place) const { return load_global(table.slots + load_global(table.slot_of + place)); }

    // Replaces each key by its first place, or by ABSENT. The searches take their steps together.
    template <u32 N>
    DEVICE void look_up(u32 (&keys)[N]) const {
        u32 slots[N];
#pragma unroll
        for (u32 i = 0; i < N; ++i) slots[i] = home(keys[i]);
        for (u32 open = (1 << N) - 1; open;) {
            u64 held[N];
#pragma unroll
            for (u32 i = 0; i < N; ++i) held[i] = open >> i & 1 ? load_global(table.slots + slots[i]) : 0;
#pragma unroll
            for (u32 i = 0; i < N; ++i) {
                if (open >> i & 1 && (held[i] == VACANT || held[i] >> 32 == keys[i])) keys[i] = held[i], open ^= 1 << i;
                slots[i] = after(slots[i]);
            }
        }
    }
};
