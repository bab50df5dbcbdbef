// Binary search in a sorted array, by one thread for each key.
#include "core/block.cuh"
#include "core/indices.cuh"
#include "core/keys.cuh"

struct SearchSortedArgs {
    Keys sorted, keys;
    Length sorted_len, len;
    u32* places;
};

DEVICE void search(const Step&, const SearchSortedArgs& args) {
    const u32 sorted_len = args.sorted_len.get();
    for_each_index(args.len.get(), [&](u32 i) {
        const u64 key = args.keys[i];
        args.places[i] = partition_point(0, sorted_len, [&](u32 place) { return args.sorted[place] < key; });
    });
}

INDEX_KERNEL(search_sorted, SearchSortedArgs, search)
