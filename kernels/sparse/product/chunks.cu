// The values of A × B at given positions: those of its long rows, or of a mask. A warp takes a chunk of one row's
// positions, and reads only the terms between its first and last columns.
#include "core/indices.cuh"
#include "core/load.cuh"
#include "sparse/product/wide_rows.cuh"

constexpr u32 CHUNK_THREADS = 128;
constexpr u32 CHUNK_BLOCKS_PER_SM = 7;
constexpr u32 CHUNK_TERMS_A_LANE = 4;
constexpr u32 MASK_BLOCKS_PER_SM = 6;
// A mask's rows of more entries are summed first, so that none of them is left to run alone at the end.
constexpr u32 LONG_MASK_ROW = 96;
// Stretches of this mean length keep a warp busy one at a time.
constexpr u32 LONG_STRETCH = 32;

#define EACH_TERM(i) _Pragma("unroll") for (u32 i = 0; i < CHUNK_TERMS_A_LANE; ++i)

struct ChunksArgs {
    Factors factors;
    const u32 *offsets, *cols;
    WorkList chunks;  // Each is a row, and a number within it.
    u32* ticket;
    void* values;
    Nullable<u8> has_terms;
    WideRows wide;
    Flag lists_long_rows;
};

// A row of a mask with at most this many pairs of a position and an entry of A is summed by one thread.
constexpr u32 TINY_MASK_PAIRS = 4;

template <class Ring>
DEVICE void sum_tiny_row(Ring ring, const ChunksArgs& args, u32 row) {
    const Factors& factors = args.factors;
    for (u32 entry = args.offsets[row]; entry < args.offsets[row + 1]; ++entry) {
        SumOf<Ring> sum = ring.zero();
        bool has_terms = false;
        for (u32 a = factors.a.offsets[row], end = factors.a.offsets[row + 1]; a < end; ++a) {
            const Stretch found = Stretch::of(factors, a, end).within(factors.b.cols, args.cols[entry], args.cols[entry]);
            if (found.len()) sum = ring.plus(sum, ring.times(ring.load(factors.a.values, a), ring.load(factors.b.values, found.start))), has_terms = true;
        }
        ring.store(args.values, entry, sum), args.has_terms[entry] = has_terms;
    }
}

template <class Ring>
DEVICE void list(const Step&, const ChunksArgs& args) {
    const u32 rows = args.factors.rows, *a_offsets = args.factors.a.offsets;
    for_each_index((u64(rows) + WARP - 1) / WARP * WARP, [&](u64 row) {
        const u32 len = row < rows ? args.offsets[row + 1] - args.offsets[row] : 0;
        const bool is_listed = len && len > LONG_MASK_ROW == args.lists_long_rows;
        const bool is_tiny = is_listed && u64(len) * max(a_offsets[row + 1] - a_offsets[row], 1u) <= TINY_MASK_PAIRS;
        if (is_tiny) sum_tiny_row(Ring(args.factors.semiring), args, row);
        const u32 chunks = is_listed && !is_tiny ? (len - 1) / CHUNK_ENTRIES + 1 : 0;
        if (!__any_sync(ALL_LANES, chunks)) return;
        const u32 through = warp_inclusive_sum(chunks);
        const u32 first = from_lane(lane_id() == WARP - 1 ? atomicAdd(args.chunks.count, through) : 0, WARP - 1);
        uint2* items = reinterpret_cast<uint2*>(args.chunks.items) + first + through - chunks;
        for (u32 chunk = 0; chunk < chunks; ++chunk) items[chunk] = {u32(row), chunk};
    });
}

// A hash table of a chunk's slots, by column. Most terms miss a mask, and one read of this usually shows that.
struct __align__(16) SlotTable {
    static constexpr u32 BITS = 10, PLACES = 1 << BITS;
    static constexpr u16 EMPTY = 0xffff;
    static_assert(PLACES >= 2 * CHUNK_ENTRIES);

    u16 slots[PLACES];

    static DEVICE u32 home_of(u32 col) { return col * 0x9E3779B1u >> (32 - BITS); }

    DEVICE void fill(const u32* cols, u32 len) {
        for (u32 i = lane_id(); i < sizeof(slots) / sizeof(uint4); i += WARP) reinterpret_cast<uint4*>(slots)[i] = {~0u, ~0u, ~0u, ~0u};
        __syncwarp();
        for (u32 slot = lane_id(); slot < len; slot += WARP) {
            for (u32 place = home_of(cols[slot]); atomicCAS(slots + place % PLACES, EMPTY, slot) != EMPTY;) ++place;
        }
        __syncwarp();
    }

    // The slot of each wanted column, or EMPTY. The searches take their steps together.
    DEVICE void find(const u32* cols, const u32 (&wanted)[CHUNK_TERMS_A_LANE], u32 (&found)[CHUNK_TERMS_A_LANE]) const {
        u32 places[CHUNK_TERMS_A_LANE];
        EACH_TERM(i) places[i] = home_of(wanted[i]);
        for (u32 collisions = 1; collisions;) {
            collisions = 0;
            EACH_TERM(i) found[i] = slots[places[i] % PLACES];
            EACH_TERM(i) {
                const u32 collides = (found[i] != EMPTY) & (cols[found[i] % CHUNK_ENTRIES] != wanted[i]);
                places[i] += collides, collisions |= collides;
            }
        }
    }
};

template <class Ring>
struct Chunk {
    static constexpr u32 NOWHERE = ~0u;

    u32 cols[CHUNK_ENTRIES];
    SumOf<Ring> sums[CHUNK_ENTRIES];
    u8 has_terms[CHUNK_ENTRIES];
    Stretch stretches[WARP];

    // Replaces each column by its slot. The searches take their steps together.
    DEVICE void find_slots(u32 (&wanted)[CHUNK_TERMS_A_LANE], u32 len) const {
        u32 slots[CHUNK_TERMS_A_LANE] = {};
        for (u32 span = len; span > 1; span -= span / 2) {
            EACH_TERM(i) slots[i] += cols[slots[i] + span / 2] <= wanted[i] ? span / 2 : 0;
        }
        EACH_TERM(i) wanted[i] = cols[slots[i]] == wanted[i] ? slots[i] : NOWHERE;
    }

    // Lanes that meet in a slot take turns, lowest first, which is the order of A's entries. Those of one stretch never meet.
    DEVICE void add(Ring ring, u32 slot, SumOf<Ring> term, u32 factor) {
        u32 turn = 0, last = 0;
        const u32 hits = __ballot_sync(ALL_LANES, slot != NOWHERE);
        if (hits == 0) return;
        if (from_lane(factor, __ffs(hits) - 1) != from_lane(factor, WARP - 1 - __clz(hits))) {
            turn = lanes_before(__match_any_sync(ALL_LANES, slot));
            last = __reduce_max_sync(ALL_LANES, slot == NOWHERE ? 0 : turn);
        }
        for (u32 now = 0; now <= last; ++now) {
            if (slot != NOWHERE && turn == now) sums[slot] = ring.plus(sums[slot], term), has_terms[slot] = true;
            __syncwarp();
        }
    }

    // Adds each lane's stretch in turn. No two terms of one meet in a slot, so lanes need not take turns.
    DEVICE void add_stretches(Ring ring, const Factors& factors, Stretch own, const SlotTable& table) {
        const ValueOf<Ring> own_factor = ring.load(factors.a.values, own.factor);
        for (u32 left = __ballot_sync(ALL_LANES, own.len()); left; left &= left - 1) {
            const u32 lane = __ffs(left) - 1, start = from_lane(own.start, lane), len = from_lane(own.len(), lane);
            const ValueOf<Ring> a = from_lane(own_factor, lane);
            for (u32 done = 0; done < len; done += CHUNK_TERMS_A_LANE * WARP) {
                u32 wanted[CHUNK_TERMS_A_LANE], slots[CHUNK_TERMS_A_LANE];
                ValueOf<Ring> b[CHUNK_TERMS_A_LANE];
                const auto place = [&](u32 i) { return done + i * WARP + lane_id(); };
                EACH_TERM(i) {
                    const u32 entry = start + min(place(i), len - 1);
                    wanted[i] = load_global(factors.b.cols + entry), b[i] = ring.load(factors.b.values, entry);
                }
                table.find(cols, wanted, slots);
                SumOf<Ring> old[CHUNK_TERMS_A_LANE];
                const auto hits = [&](u32 i) { return place(i) < len && slots[i] != SlotTable::EMPTY; };
                EACH_TERM(i) if (hits(i)) old[i] = sums[slots[i]];
                EACH_TERM(i) if (hits(i)) sums[slots[i]] = ring.plus(old[i], ring.times(a, b[i])), has_terms[slots[i]] = true;
            }
            __syncwarp();
        }
    }

    // `table` is this warp's own, or null.
    DEVICE void add_terms(Ring ring, const Factors& factors, u32 row, u32 len, SlotTable* table) {
        const u32* b_cols = factors.b.cols;
        bool is_filled = false;
        // The chunk's columns are looked up in a stretch that is much longer than it.
        const auto is_probed = [&](Stretch stretch) { return stretch.len() > 8 * len; };
        const u32 begin = factors.a.offsets[row], end = factors.a.offsets[row + 1];
        // A stretch is two dependent loads away, so each of the next two batches is at one of those.
        const auto row_of_b = [&](u64 entry) { return load_if(entry < end, factors.a.cols + entry); };
        Stretch next = Stretch::of(factors, u64(begin) + lane_id(), end);
        u32 later_row = row_of_b(u64(begin) + WARP + lane_id());
        for (u64 first = begin; first < end; first += WARP) {
            Stretch own = next;
            const u64 ahead = first + WARP + lane_id();
            next = ahead < end ? Stretch::of_row(factors, later_row, ahead) : Stretch{};
            later_row = row_of_b(ahead + WARP);
            if (own.len() > WARP) own = own.within(b_cols, cols[0], cols[len - 1]);
            const Spread spread(stretches, own, is_probed(own) ? len : own.len());
            const bool are_long = spread.total >= LONG_STRETCH * __popc(__ballot_sync(ALL_LANES, own.len()));
            if (table && spread.total && are_long && !__any_sync(ALL_LANES, is_probed(own))) {
                if (!is_filled) table->fill(cols, len), is_filled = true;
                add_stretches(ring, factors, own, *table);
                continue;
            }
            for (u64 base = 0; base < spread.total; base += CHUNK_TERMS_A_LANE * WARP) {
                const u32 left = spread.total - base;
                u32 slots[CHUNK_TERMS_A_LANE] = {}, a_entries[CHUNK_TERMS_A_LANE], live = 0;
                ValueOf<Ring> a[CHUNK_TERMS_A_LANE], b[CHUNK_TERMS_A_LANE];
                EACH_TERM(i) if (i * WARP < left) {
                    const Stretch stretch = spread.at(base + i * WARP);
                    const u32 place = base + min(i * WARP + lane_id(), left - 1) - stretch.first_term;
                    u32 entry = stretch.start + place;
                    bool counts = i * WARP + lane_id() < left;
                    if (is_probed(stretch)) {
                        entry = partition_point(stretch.start, stretch.end - 1, [&](u32 at) { return b_cols[at] < cols[place]; });
                        counts &= b_cols[entry] == cols[place];
                    }
                    slots[i] = load_global(b_cols + entry), a_entries[i] = stretch.factor, live |= counts << i;
                    a[i] = ring.load(factors.a.values, stretch.factor), b[i] = ring.load(factors.b.values, entry);
                }
                // Short stretches were not cut to the chunk, and in a banded product most of them miss it.
                bool may_hit = false;
                EACH_TERM(i) may_hit |= live >> i & 1 & (cols[0] <= slots[i]) & (slots[i] <= cols[len - 1]);
                if (!__any_sync(ALL_LANES, may_hit)) continue;
                find_slots(slots, len);
                EACH_TERM(i) if (i * WARP < left) add(ring, live >> i & 1 ? slots[i] : NOWHERE, ring.times(a[i], b[i]), a_entries[i]);
            }
        }
    }
};

template <class Ring, bool IS_MASKED>
DEVICE void sum(const Step&, const ChunksArgs& args) {
    constexpr u32 WARPS = CHUNK_THREADS / WARP;
    __shared__ Chunk<Ring> chunks[WARPS];
    Chunk<Ring>& chunk = chunks[warp_id()];
    SlotTable* table = nullptr;
    if constexpr (IS_MASKED) {
        __shared__ SlotTable tables[WARPS];
        table = tables + warp_id();
    }
    const Ring ring(args.factors.semiring);
    const SumOf<Ring> zero = ring.zero();
    // A row's chunks are neighbours in the list, and go to different multiprocessors.
    for (u64 item = warp_id() * gridDim.x + blockIdx.x, count = *args.chunks.count; item < count;) {
        const u32 ticket = lane_id() == 0 ? atomicAdd(args.ticket, 1) : 0;
        const auto [row, number] = reinterpret_cast<const uint2*>(args.chunks.items)[item];
        const u32 first = args.offsets[row] + number * CHUNK_ENTRIES, len = min(args.offsets[row + 1] - first, CHUNK_ENTRIES);
        for (u32 i = lane_id(); i < len; i += WARP) chunk.cols[i] = args.cols[first + i], chunk.sums[i] = zero, chunk.has_terms[i] = false;
        __syncwarp();
        const bool is_wide = IS_MASKED && args.wide.rows && args.wide.has(args.factors.a.offsets[row], args.factors.a.offsets[row + 1]);
        if (!is_wide) chunk.add_terms(ring, args.factors, row, len, table);
        for (u32 i = lane_id(); i < len; i += WARP) {
            ring.store(args.values, first + i, chunk.sums[i]);
            if (IS_MASKED) args.has_terms[first + i] = chunk.has_terms[i];
        }
        __syncwarp();
        item = u64(gridDim.x) * WARPS + from_lane(ticket, 0);
    }
}

#define CHUNK_KERNELS(T, Ring)                                                               \
    INDEX_KERNEL(list_chunks_##T, ChunksArgs, list<Ring>)                                    \
    KERNEL(sum_chunks_##T, ChunksArgs, CHUNK_THREADS, CHUNK_BLOCKS_PER_SM, sum<Ring, false>) \
    KERNEL(sum_masked_chunks_##T, ChunksArgs, CHUNK_THREADS, MASK_BLOCKS_PER_SM, sum<Ring, true>)

CHUNK_KERNELS(f32, Plain<f32>)
CHUNK_KERNELS(f64, Plain<f64>)
CHUNK_KERNELS(u64, Semiring)
