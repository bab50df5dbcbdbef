// Making a live matrix's next delta, in three kernels. The first turns each entry of a batch into an *edit*: a change with
// the final state of its place. The second counts what the edits add. The third splices them into the old delta.
#include "core/elements.cuh"
#include "core/indices.cuh"
#include "core/number.cuh"
#include "sparse/lines.cuh"
#include "sparse/live/ranks.cuh"

// In the order that they apply in.
constexpr u32 BATCH_DELETIONS = 0;
constexpr u32 BATCH_UPSERTS = 1;
constexpr u32 BATCH_ADDITIONS = 2;
constexpr u32 BATCH_LISTS = 3;
// The lanes that search together for an entry of a small batch, whose time is all in trips to memory.
constexpr u32 FEW_EDITS_LANES = 16;
constexpr u32 EFFECT_BYTES = 8;
constexpr u32 EDIT_SUMS_BYTES = 8;

// What an edit does to the delta. A void edit adds nothing, and has the `after` of the one before it, or else zero.
struct __align__(8) Effect {
    u32 after;      // The old changes that come before it, or that it replaces.
    short changes;  // That it adds to the delta: 0 or 1.
    short entries;  // That it adds to the matrix: -1, 0 or 1.
};
static_assert(sizeof(Effect) == EFFECT_BYTES);

// Over some edits: the changes that they add to the delta, and the entries that they add to the matrix.
struct __align__(8) EditSums {
    u32 changes;
    i32 entries;

    // Both in one number, which can be summed.
    static DEVICE u64 of(Effect effect) { return (u64(effect.changes) << 32) + effect.entries; }
    static DEVICE EditSums unpack(u64 sum) { return {u32((sum - i32(sum)) >> 32), i32(sum)}; }
};
static_assert(sizeof(EditSums) == EDIT_SUMS_BYTES);

// The rank of a place among the base's entries, and whether the base has it.
template <u32 LANES>
DEVICE Link link_to_base(const Layers& matrix, u32 row, u32 col) {
    const u32 begin = matrix.base_start(row), end = matrix.base_start(u64(row) + 1);
    const auto is_before = [&](u32 entry) { return matrix.cols[entry] < col; };
    const u32 rank = LANES == 1 ? partition_point(begin, end, is_before) : group_partition_point<LANES>(begin, end, is_before);
    return {rank, 0, rank < end && matrix.cols[rank] == col ? LINK_IS_IN_BASE : 0};
}

// Sorted, without repeats. A batch that lacks it has one of no length.
struct BatchList {
    Nullable<const u32> rows, cols;
    Nullable<const void> values;
    Length len;
};

// Changes that have no length or net count yet.
struct NewChanges {
    u32 *rows, *cols;
    void* values;
    Link* links;
};

struct MakeEditsArgs {
    Layers matrix;
    BatchList lists[BATCH_LISTS];
    NewChanges edits;  // Their positions leave out what earlier edits add.
    Effect* effects;
    u32* edit_count;
    u32 dtype;
};

template <u32 LANES>
DEVICE void make_edits(const Step&, const MakeEditsArgs& args) {
    Changes lists[BATCH_LISTS];
    u32 count = 0;
#pragma unroll
    for (u32 list = 0; list < BATCH_LISTS; ++list) {
        const BatchList& given = args.lists[list];
        lists[list] = {given.rows, given.cols, given.values, nullptr, given.len.get()};
        count += lists[list].len;
    }
    if (blockIdx.x == 0 && threadIdx.x == 0) *args.edit_count = count;

    const Changes& old = args.matrix.changes;
    for_each_index(u64(count) * LANES, [&](u64 thread) {
        u32 entry = thread / LANES, own_list = 0;
#pragma unroll
        for (u32 list = 0; list + 1 < BATCH_LISTS; ++list) {
            if (own_list == list && entry >= lists[list].len) entry -= lists[list].len, ++own_list;
        }
        const u32 row = args.lists[own_list].rows[entry], col = args.lists[own_list].cols[entry];

        // The entry's slot is its place in a stable merge of the lists.
        u32 ranks[BATCH_LISTS], slot = 0;
        bool has[BATCH_LISTS], is_repeat = false;
#pragma unroll
        for (u32 list = 0; list < BATCH_LISTS; ++list) {
            ranks[list] = list == own_list ? entry : lists[list].template rank_of<LANES>(row, col);
            has[list] = list == own_list || lists[list].is_at(ranks[list], row, col);
            slot += ranks[list] + (has[list] & list < own_list), is_repeat |= has[list] & list < own_list;
        }
        const u32 change = old.rank_of<LANES>(row, col), net = old.net_of(change);
        const bool replaces = old.is_at(change, row, col);
        const Link link = replaces ? old.links[change] : link_to_base<LANES>(args.matrix, row, col);
        if (thread % LANES > 0) return;

        const bool was_stored = replaces ? link.is_stored() : link.is_in_base();
        const bool is_kept = was_stored & !has[BATCH_DELETIONS], has_value = is_kept | has[BATCH_UPSERTS];
        const bool is_stored = has_value | has[BATCH_ADDITIONS];
        args.edits.rows[slot] = row, args.edits.cols[slot] = col;
        args.edits.links[slot] = {link.rank, link.rank + net, (link.flags & LINK_IS_IN_BASE) | (is_stored ? LINK_IS_STORED : 0)};
        args.effects[slot] = {change + replaces, !is_repeat && !replaces, short(is_repeat ? 0 : is_stored - was_stored)};
        with_number(args.dtype, [&](auto type) {
            using T = decltype(type);
            const auto given = [&](u32 list) { return static_cast<const T*>(lists[list].values)[ranks[list]]; };
            T value{};
            if (has[BATCH_UPSERTS]) value = given(BATCH_UPSERTS);
            else if (is_kept) value = *Stored{replaces ? change : link.rank, replaces}.among(static_cast<const T*>(args.matrix.values), old.values);
            if (has[BATCH_ADDITIONS]) value = has_value ? Arithmetic<T>::plus(value, given(BATCH_ADDITIONS)) : given(BATCH_ADDITIONS);
            static_cast<T*>(args.edits.values)[slot] = value;
        });
    });
}

struct RebaseEditsArgs {
    Changes changes;
    Layers base;  // The new one, with no changes.
    Link* links;
    Effect* effects;
    usize width;  // Of a value.
};

// Makes an edit of the new base from each change. Those that the new base already shows are void.
DEVICE void rebase_edits(const Step&, const RebaseEditsArgs& args) {
    for_each_index(args.changes.len, [&](u32 change) {
        const u32 row = args.changes.rows[change], col = args.changes.cols[change];
        const bool is_stored = args.changes.links[change].is_stored();
        const Link link = link_to_base<1>(args.base, row, col);
        bool is_shown = is_stored == link.is_in_base();
        if (is_shown && is_stored) {
            const u16 *own = static_cast<const u16*>(args.changes.values), *base = static_cast<const u16*>(args.base.values);
            const u64 halves = args.width / sizeof(u16);
            for (u32 half = 0; half < halves; ++half) is_shown &= own[change * halves + half] == base[link.rank * halves + half];
        }
        args.links[change] = {link.rank, link.rank, link.flags | (is_stored ? LINK_IS_STORED : 0)};
        args.effects[change] = is_shown ? Effect{} : Effect{0, 1, short(is_stored - link.is_in_base())};
    });
}

// One of the counts that the edits raise.
struct GrowingCount {
    u32 old, most;
    Nullable<u32> next;

    DEVICE void grow(const Step& step, i64 added, u32 check) const {
        if (!next) return;
        if (old + added > most) step.fail(most, FAULT_BEYOND_CAPACITY, excess(RULE_SIZE, old + added, most), check);
        else *next = old + added;
    }
};

struct SumEditsArgs {
    const Effect* effects;
    Length len;
    Tiles tiles;
    EditSums* sums;  // Over those before each edit, and then over all.
    u32* ends;       // The new delta's changes up to and with each edit, and then a zero that matches no change.
    GrowingCount entries, changes;
};

DEVICE void sum_edits(const Step& step, const SumEditsArgs& args) {
    const u32 len = args.len.get();
    const auto write = [&](u32 edit, u64 sum) {
        const Effect effect = args.effects[edit];
        const EditSums before = EditSums::unpack(sum);
        args.sums[edit] = before, args.ends[edit] = effect.after + before.changes + effect.changes;
    };
    scan_lines(step, args.tiles, len, [&](u32 edit) { return EditSums::of(args.effects[edit]); }, write, [&](u64 sum) {
        const EditSums total = EditSums::unpack(sum);
        args.sums[len] = total, args.ends[len] = 0;
        args.entries.grow(step, total.entries, 0);
        args.changes.grow(step, total.changes, 1);
    });
}

struct SpliceArgs {
    Changes old;
    NewChanges edits, next;
    const EditSums* sums;
    const u32* ends;
    Length edit_count, next_len;
    usize width;  // Of a value.
};

// Stores the links of a warp's changes, which are consecutive. They go through shared memory and then word by word, so that
// each store fills whole sectors.
DEVICE void store_links(Link* links, const u32 (&changes)[RANKED_ITEMS], const Link (&own)[RANKED_ITEMS]) {
    __shared__ Link staged[RANKED_THREADS / WARP][RANKED_ITEMS * WARP];
    __syncwarp();
#pragma unroll
    for (u32 i = 0; i < RANKED_ITEMS; ++i) staged[warp_id()][i * WARP + lane_id()] = own[i];
    __syncwarp();
    const u32 first = from_lane(changes[0], 0), count = from_lane(changes[RANKED_ITEMS - 1], WARP - 1) + 1 - first;
    for (u32 word = lane_id(); word < count * LINK_WORDS; word += WARP) {
        reinterpret_cast<u32*>(links + first)[word] = reinterpret_cast<const u32*>(staged[warp_id()])[word];
    }
}

// Threads take the new delta's changes in order and look for their sources. Going from the sources would leave holes in
// most stores.
template <class T>
DEVICE void splice_values(const SpliceArgs& args, const T* old_values, T* values) {
    using Batch = const u32(&)[RANKED_ITEMS];
    const auto is_before = [&](u32 edit, u32 change) { return load_global(args.ends + edit) <= change; };
    for_each_ranked(args.next_len.get(), args.edit_count.get(), is_before, [&](Batch changes, Batch edits_before) {
        struct Moved {
            u32 row, col;
            T value;
        } own[RANKED_ITEMS];
        Link links[RANKED_ITEMS];
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) {
            const u32 edit = edits_before[i];
            const EditSums before = args.sums[edit];
            const bool is_edit = args.ends[edit] == changes[i] + 1;
            const Stored source{is_edit ? edit : changes[i] - before.changes, is_edit};
            own[i].row = *source.among(args.old.rows, args.edits.rows);
            own[i].col = *source.among(args.old.cols, args.edits.cols);
            own[i].value = *source.among(old_values, args.edits.values);
            links[i] = *source.among(args.old.links, args.edits.links);
            links[i].position += before.entries;
        }
#pragma unroll
        for (u32 i = 0; i < RANKED_ITEMS; ++i) {
            const u32 change = changes[i];
            args.next.rows[change] = own[i].row, args.next.cols[change] = own[i].col, values[change] = own[i].value;
        }
        store_links(args.next.links, changes, links);
    });
}

DEVICE void splice(const Step&, const SpliceArgs& args) {
    Move{args.old.values, args.next.values, args.width}.typed([&](auto from, auto to) { splice_values(args, from, to); });
}

INDEX_KERNEL(make_few_edits, MakeEditsArgs, make_edits<FEW_EDITS_LANES>)
INDEX_KERNEL(make_many_edits, MakeEditsArgs, make_edits<1>)
INDEX_KERNEL(rebase_changes, RebaseEditsArgs, rebase_edits)
LINES_KERNEL(count_edits, SumEditsArgs, sum_edits)
KERNEL(splice_edits, SpliceArgs, RANKED_THREADS, RANKED_BLOCKS_PER_SM - 1, splice)
