// The distinct keys of a list, as first seen, and each key's number among them.
#include "array/table.cuh"
#include "core/compact.cuh"
#include "core/indices.cuh"

DEVICE void vacate(const Step&, const KeyTable& table) {
    fill_elements(table.slots, OpenTable{table}.size, [](u64) { return OpenTable::VACANT; });
}

DEVICE void insert(const Step& step, const KeyTable& keys) {
    const OpenTable table{keys};
    for_each_index(table.len, [&](u32 place) {
        const u32 key = table.key(place);
        if (place < table.head_len || key < keys.limit) keys.slot_of[place] = table.insert(key, place);
        else step.fail(place - table.head_len, FAULT_OUT_OF_RANGE, excess(RULE_COLUMN, key, keys.limit));
    });
}

struct FirstSeenArgs {
    Compaction compaction;  // Its length is not read.
    KeyTable table;
    u32* distinct;
    Nullable<u32> numbers;  // Only the places that are kept get one.
};

// All of the head is kept, repeats too.
DEVICE void keep_first_seen(const Step& step, const FirstSeenArgs& args) {
    const OpenTable table{args.table};
    compact(
        step, args.compaction, table.len,
        [&](u32 place) { return (table.first_like(place) == place) | (place < table.head_len); },
        [](bool is_first) { return is_first; },
        [&](u32 number, u32 place) {
            args.distinct[number] = table.key(place);
            if (args.numbers) args.numbers[place] = number;
        });
}

struct NumberKeysArgs {
    KeyTable table;
    const u32* numbers;
    u32* out;  // For each key of `rest`.
};

DEVICE void number(const Step&, const NumberKeysArgs& args) {
    const OpenTable table{args.table};
    fill_elements(args.out, table.len - table.head_len, [&](u32 i) { return args.numbers[table.first_like(table.head_len + i)]; });
}

MAP_KERNEL(vacate_table, KeyTable, vacate)
MAP_KERNEL(insert_keys, KeyTable, insert)
COMPACT_KERNEL(first_seen, FirstSeenArgs, keep_first_seen)
MAP_KERNEL(number_keys, NumberKeysArgs, number)
