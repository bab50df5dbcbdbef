// A traversal: vertices make offers along their edges until no key falls. Keys are unsigned, and the least is best.
//
// One launch makes many rounds, with a barrier after each. It ends when its time is up, so that the loop around it can
// pause, and the next launch carries on. src/ops/sparse/graph/traversal/ says why the order of work changes no result.
#pragma once

#include "sparse/graph/crew.cuh"
#include "sparse/graph/frontier.cuh"
#include "sparse/graph/offer.cuh"
#include "support/shares.cuh"
#include "sparse/live/layers.cuh"

constexpr u32 TRAVERSAL_THREADS = 1024;
// A longer row is cut into chunks of this many edges, for the whole crew.
constexpr u32 CHUNK_EDGES = 256;
constexpr u32 CHASE_STEPS = 8;
constexpr u32 FEWEST_VERTICES_A_WARP = 2;

struct Edges {
    const u32 *offsets, *ends;
    PagedChanges paged;  // Of a live matrix, whose base has those ends.

    // A traversal that was given no live matrix has none of this code.
    DEVICE Stored locate(u32 entry) const {
        u64 reads_deltas;
        asm(HOLE("reads_deltas", "") : "=l"(reads_deltas));
        return reads_deltas && paged.pages ? paged.locate(entry) : Stored{entry, false};
    }

    DEVICE const u32* end_of(Stored edge) const { return edge.among(ends, paged.changes.cols); }
    DEVICE const u32* end_of(u32 entry) const { return end_of(locate(entry)); }
};

struct Chunk {
    u32 vertex, first;
};

struct Counters {
    Tally tallies[3];  // One is being written, one read, and one cleared.
    u64 not_least_bad;  // The complement of the least final key that makes a bad offer.
    Roll roll;
};

constexpr u32 TRAVERSAL_COUNTER_WORDS = 48;
constexpr u32 TRAVERSAL_ROUND_BYTES = 80;
constexpr u32 TRAVERSAL_CHUNK_BYTES = 8;
constexpr u32 FRONTIER_VERTICES = CHASED_VERTICES + POSTPONED_VERTICES;
static_assert(sizeof(Counters) + alignof(Counters) <= TRAVERSAL_COUNTER_WORDS * sizeof(u32) &&
              sizeof(Round) == TRAVERSAL_ROUND_BYTES && sizeof(Chunk) == TRAVERSAL_CHUNK_BYTES);

struct TraversalArgs {
    Edges outgoing, incoming;
    const void* edge_values;
    Length vertices;
    void* keys;
    u64 unreached;  // This key makes no offer.
    Scalar limit, target, scalars[OFFER_SCALARS];
    Freedom freedom;

    Scalar has_started;
    u64* will_have_started;
    u8* is_over;
    void* counters;

    // These last from one launch to the next.
    Round* saved;
    void* expanded;  // For each vertex, the key with which it last made offers.
    u32 *stamps, *piles[2];
    Chunk* chunks;

    // Only NaN has a key beyond the unreached one.
    template <class Key>
    DEVICE bool is_bad(Key offered, Key source) const { return offered < source || offered > Key(unreached); }

    DEVICE u64 value_of(Stored edge) const {
        const void* values = edge.is_change ? outgoing.paged.changes.values : edge_values;
        return Offer::edge_width() ? load_bits(values, edge.index, Offer::edge_width()) : 0;
    }
};

// One warp's work in one half of a round.
template <class Key>
struct Worker {
    static constexpr Key NEVER = ~Key(0);

    const TraversalArgs& args;
    const Offer& offer;
    const Crew& crew;
    const Round& round;
    Frontier<Key> frontier;
    u32 fresh_edges = 0, wasted_edges = 0;
    bool is_suspect = false;

    DEVICE Key* keys() const { return static_cast<Key*>(args.keys); }
    DEVICE Key* expanded() const { return static_cast<Key*>(args.expanded); }

    // Peeling can take a key below the least for a moment.
    DEVICE Key key_of(u32 vertex) const { return max(__ldcg(keys() + vertex), Key(round.least)); }

    // Finds the vertices that start with a key, or in a later round those that were dropped.
    DEVICE void scan() {
        for_each_vertex([&](const u32(&vertices)[EDGES_A_LANE], const Key(&keys)[EDGES_A_LANE], u32 live) {
            EACH_EDGE(i) {
                bool is_pending = live >> i & 1 && keys[i] < args.unreached;
                if (round.number > 1) is_pending = is_pending && round.least < keys[i] && keys[i] < __ldcg(expanded() + vertices[i]);
                else if (live >> i & 1) expanded()[vertices[i]] = NEVER, args.stamps[vertices[i]] = 0;
                frontier.postpone(is_pending, {vertices[i], keys[i]});
            }
        });
    }

    // Expands the pile's vertices that are within the window, and then for some steps those that they reach.
    DEVICE void push() {
        Shares shares(crew.warp(), crew.warps(), round.pending, FEWEST_VERTICES_A_WARP);
        for (u32 steps = 0; shares.remain() || (frontier.has_chased() && steps++ < CHASE_STEPS);) {
            const bool is_from_pile = shares.remain();
            Keyed<Key> own{};
            bool is_due;
            frontier.make_room();
            if (is_from_pile) {
                if (shares.has_item()) own.vertex = __ldcg(args.piles[~round.number & 1] + shares.item()), own.key = key_of(own.vertex);
                is_due = shares.has_item() && own.key <= round.threshold;
                frontier.postpone(shares.has_item() && !is_due, own);
                shares.advance();
            } else {
                is_due = frontier.take_chased(own);
            }
            const Ranges edges = claim(own, is_due, is_from_pile);
            make_offers(edges, own.key, edges.total <= 2 * EDGES_A_WARP);
        }
        frontier.make_room();
        for (Keyed<Key> left; frontier.has_chased();) {
            const bool has_one = frontier.take_chased(left);
            frontier.postpone(has_one, left);
        }
    }

    // Has each vertex that could gain look for an edge from one with the least key. The pile is not needed for that.
    DEVICE void pull() {
        const Key offered = frontier.pile.due_key;
        for_each_vertex([&](const u32(&vertices)[EDGES_A_LANE], const Key(&own_keys)[EDGES_A_LANE], u32 live) {
            u32 first[EDGES_A_LANE] = {}, end[EDGES_A_LANE] = {};
            EACH_EDGE(i) if (live >> i & 1 && own_keys[i] > offered) {
                first[i] = load_global(args.incoming.offsets + vertices[i]), end[i] = load_global(args.incoming.offsets + vertices[i] + 1);
            }
            // Most are found among their first few edges.
            u32 found = 0;
#pragma unroll 1
            for (u32 probe = 0; probe < 2; ++probe) {
                u32 starts[EDGES_A_LANE][2];
                EACH_EDGE(i) for (u32 k = 0; k < 2; ++k) if (first[i] < end[i]) starts[i][k] = load_global(args.incoming.end_of(min(first[i] + k, end[i] - 1)));
                EACH_EDGE(i) for (u32 k = 0; k < 2; ++k) if (first[i] < end[i]) found |= u32(load_global(keys() + starts[i][k]) == round.least) << i;
                EACH_EDGE(i) first[i] = found >> i & 1 ? end[i] : first[i] + min(end[i] - first[i], 2u);
            }
            EACH_EDGE(i) {
                if (found >> i & 1) keys()[vertices[i]] = offered;
                const bool was_pending = live >> i & 1 && round.least < own_keys[i] && own_keys[i] < args.unreached;
                frontier.postpone(found >> i & 1 || was_pending, {vertices[i], found >> i & 1 ? offered : own_keys[i]});
            }
#pragma unroll 1
            for (u32 turn = 0; turn < EDGES_A_LANE; ++turn) {
                u32 vertex = 0, from = 0, len = 0;
                EACH_EDGE(i) if (i == turn) vertex = vertices[i], from = first[i], len = end[i] - first[i];
                if (__any_sync(ALL_LANES, len)) look_for_offers({from, cut_into_chunks(vertex, from, len)}, vertex);
            }
        });
    }

    DEVICE void take_chunks(u32 count) {
        const u32* offsets = round.pulls ? args.incoming.offsets : args.outgoing.offsets;
        for (Shares shares(crew.warp(), crew.warps(), count, 1); shares.remain(); shares.advance()) {
            Chunk chunk{};
            u32 len = 0;
            Key key = 0;
            if (shares.has_item()) {
                chunk = args.chunks[shares.item()], key = key_of(chunk.vertex);
                len = min(CHUNK_EDGES, load_global(offsets + chunk.vertex + 1) - chunk.first);
            }
            if (round.pulls) look_for_offers({chunk.first, key > frontier.pile.due_key ? len : 0}, chunk.vertex);
            else make_offers({chunk.first, len}, key, false);
        }
    }

    // Adds the warp's counts to its block's.
    DEVICE void finish(Tally& block) {
        frontier.flush();
        u64 least = frontier.least;
        for (u32 distance = WARP / 2; distance; distance /= 2) least = min(least, __shfl_xor_sync(ALL_LANES, least, distance));
        const u32 fresh = warp_sum(fresh_edges), wasted = warp_sum(wasted_edges), due = warp_sum(frontier.due_edges);
        if (is_suspect) atomicOr(&block.is_suspect, 1);
        if (lane_id() > 0) return;
        if (least != NEVER) atomicMax(&block.not_least, ~least);
        atomicAdd(&block.fresh_edges, fresh), atomicAdd(&block.wasted_edges, wasted), atomicAdd(&block.due_edges, due);
    }

private:
    // Calls `visit` with several vertices a lane, their keys, and a bit for each that exists.
    template <class Visit>
    DEVICE void for_each_vertex(Visit visit) {
        const u32 count = args.vertices.get();
        for (u64 first = crew.warp() * EDGES_A_WARP; first < count; first += crew.warps() * EDGES_A_WARP) {
            u32 vertices[EDGES_A_LANE], live = 0;
            Key own_keys[EDGES_A_LANE];
            EACH_EDGE(i) {
                const u64 vertex = first + i * WARP + lane_id();
                vertices[i] = min(vertex, u64(count - 1)), live |= u32(vertex < count) << i;
                own_keys[i] = load_global(keys() + vertices[i]);
            }
            frontier.make_room();
            visit(vertices, own_keys, live);
        }
    }

    // The edges of the lanes' vertices that are theirs to follow: not if a key has fallen since, or has been used already.
    DEVICE Ranges claim(Keyed<Key> own, bool is_due, bool is_from_pile) {
        u32 first = 0, len = 0;
        Key before = 0;
        if (is_due) {
            const u32* offsets = args.outgoing.offsets + own.vertex;
            const u32 end = load_global(offsets + 1);
            const Key now = is_from_pile ? own.key : key_of(own.vertex);
            first = load_global(offsets), before = atomicMin(expanded() + own.vertex, own.key);
            len = before > own.key && now == own.key ? end - first : 0;
        }
        // A hub waits for the next round. It is in that pile only once, which bounds the chunks.
        const bool waits = len > CHUNK_EDGES && !is_from_pile;
        if (waits) atomicExch(expanded() + own.vertex, before), len = 0;
        frontier.postpone(waits, own);
        (before == NEVER ? fresh_edges : wasted_edges) += len;
        return {first, cut_into_chunks(own.vertex, first, len)};
    }

    // Leaves each long range to the whole crew. Returns how much is left of this lane's.
    DEVICE u32 cut_into_chunks(u32 vertex, u32 first, u32 len) {
        const u32 own = len > CHUNK_EDGES ? (len - 1) / CHUNK_EDGES + 1 : 0;
        if (!__any_sync(ALL_LANES, own)) return len;
        const Ranges chunks(0, own);
        const u32 start = from_lane(lane_id() == 0 ? atomicAdd(&frontier.pile.tally->chunks, chunks.total) : 0, 0);
        for (u32 done = 0; done < chunks.total; done += WARP) {
            const u32 place = min(done + lane_id(), chunks.total - 1), owner = chunks.owner_of(place);
            args.chunks[start + place] = {from_lane(vertex, owner), from_lane(first, owner) + chunks.entry_at(place, owner) * CHUNK_EDGES};
        }
        return own ? 0 : len;
    }

    // A light batch is bound by latency, so it goes straight to the atomics, and its finds are chased. A heavy one is
    // bound by throughput, so it first drops the offers that a cached key already beats.
    DEVICE void make_offers(const Ranges& edges, Key own_key, bool is_light) {
        for (u32 done = 0; done < edges.total; done += EDGES_A_WARP) {
            u32 ends[EDGES_A_LANE];
            Key sources[EDGES_A_LANE], offers[EDGES_A_LANE], old[EDGES_A_LANE];
            u64 values[EDGES_A_LANE];
            bool is_live[EDGES_A_LANE] = {};
            const auto exists = [&](u32 i) { return done + i * WARP < edges.total; };
            EACH_EDGE(i) if (exists(i)) {
                const u32 place = min(done + i * WARP + lane_id(), edges.total - 1), owner = edges.owner_of(place);
                const Stored edge = args.outgoing.locate(edges.entry_at(place, owner));
                ends[i] = __ldcs(args.outgoing.end_of(edge)), values[i] = args.value_of(edge);
                sources[i] = from_lane(own_key, owner), is_live[i] = done + i * WARP + lane_id() < edges.total;
            }
            const bool looks_first = Offer::subtracts() || !is_light || round.pending > WARP * crew.warps();
            EACH_EDGE(i) old[i] = is_live[i] && looks_first ? load_global(keys() + ends[i]) : NEVER;
            EACH_EDGE(i) if (is_live[i]) {
                offers[i] = offer(sources[i], values[i]);
                if (Offer::subtracts()) {
                    is_live[i] = old[i] > sources[i];
                } else {
                    is_suspect |= args.is_bad(offers[i], sources[i]);
                    is_live[i] = sources[i] <= offers[i] && offers[i] < min(old[i], Key(args.unreached));
                }
            }
            EACH_EDGE(i) if (is_live[i]) {
                old[i] = Offer::subtracts() ? atomicAdd(keys() + ends[i], -offers[i]) : atomicMin(keys() + ends[i], offers[i]);
            }
            frontier.make_room();
            EACH_EDGE(i) if (exists(i)) {
                Keyed<Key> found{ends[i], offers[i]};
                if (Offer::subtracts() && is_live[i]) {
                    // Undoing an overshoot afterwards spares a hub's neighbours a compare-and-swap loop.
                    if (old[i] - offers[i] < sources[i]) atomicMax(keys() + ends[i], sources[i]);
                    found.key = max(old[i] - offers[i], sources[i]);
                }
                const bool has_fallen = is_live[i] && found.key < old[i];
                const bool is_chased = is_light && frontier.chase(has_fallen && found.key <= round.threshold, found);
                frontier.postpone(has_fallen && !is_chased, found);
            }
        }
    }

    // Takes incoming edges.
    DEVICE void look_for_offers(const Ranges& edges, u32 own_vertex) {
        u32 found = 0;
        for (u32 done = 0; done < edges.total; done += EDGES_A_WARP) {
            u32 starts[EDGES_A_LANE], owners[EDGES_A_LANE];
            EACH_EDGE(i) {
                const u32 place = min(done + i * WARP + lane_id(), edges.total - 1);
                owners[i] = edges.owner_of(place), starts[i] = __ldcs(args.incoming.end_of(edges.entry_at(place, owners[i])));
            }
            EACH_EDGE(i) found |= u32(load_global(keys() + starts[i]) == round.least) << owners[i];
        }
        const bool is_found = __reduce_or_sync(ALL_LANES, found) >> lane_id() & 1;
        if (is_found) keys()[own_vertex] = frontier.pile.due_key;
        frontier.make_room();
        frontier.postpone(is_found, {own_vertex, Key(frontier.pile.due_key)});
    }
};

// Fails at the first bad offer of the least final key that makes one. Beyond that key, speculation may have left its mark.
template <class Key>
DEVICE void check_offers(const Step& step, const TraversalArgs& args, const Offer& offer, Crew& crew, u64 bound, u64* not_least_bad) {
#pragma unroll 1
    for (u32 turn = 0; turn < 2; ++turn) {
        for (u64 vertex = crew.warp(); vertex < args.vertices.get(); vertex += crew.warps()) {
            const Key key = __ldcg(static_cast<const Key*>(args.keys) + vertex);
            if (key >= args.unreached || key > bound) continue;
            for (u64 entry = u64(args.outgoing.offsets[vertex]) + lane_id(); entry < args.outgoing.offsets[vertex + 1]; entry += WARP) {
                const u64 value = args.value_of(args.outgoing.locate(entry));
                if (!args.is_bad<Key>(offer(key, value), key)) continue;
                if (turn == 0) atomicMax(not_least_bad, ~u64(key));
                else step.fail(entry, FAULT_BAD_OFFER);
            }
        }
        __syncthreads();
        if (threadIdx.x == 0) crew.meet();
        __syncthreads();
        bound = min(bound, ~__ldcg(not_least_bad));
    }
}

template <class Key>
DEVICE void traverse(const Step& step, const TraversalArgs& args) {
    extern __shared__ u64 frontiers[];
    __shared__ Round round;
    __shared__ Pile pile;
    __shared__ Tally block, whole;
    Counters& counters = *reinterpret_cast<Counters*>((reinterpret_cast<u64>(args.counters) + 15) & ~15ull);
    const u64 deadline = nanoseconds() + POLL_INTERVAL_NANOSECONDS;
    const u32 vertices = args.vertices.get(), target = load_word(step, args.target, sizeof(u32));
    const Key limit = load_word(step, args.limit, sizeof(Key));
    Offer offer;
    for (u32 i = 0; i < OFFER_SCALARS; ++i) offer.scalars[i] = load_word(step, args.scalars[i], sizeof(u64));

    const auto prepare_pile = [&] {
        // An offer that is better than its source is no level to pull into.
        const Key due_key = offer(round.least, 0);
        const bool counts_edges = args.freedom.may_pull && round.least <= due_key && due_key < args.unreached;
        round.pulls &= counts_edges;
        pile = {args.piles[round.number & 1], args.stamps, counters.tallies + round.number % 3, round.number,
                counts_edges ? args.outgoing.offsets : nullptr, due_key, round.horizon};
    };
    if (threadIdx.x == 0) {
        const bool has_started = load_word(step, args.has_started, sizeof(u64));
        round = has_started ? *args.saved : Round::first(args.outgoing.offsets[vertices], args.freedom);
        block = whole = {};
        prepare_pile();
    }
    Crew crew = Crew::join(&counters.roll);
    if (!crew.has_this_block()) return;

    for (u32 chunks = 0; !round.is_over && (chunks || !whole.is_late);) {
        auto& memory = reinterpret_cast<typename Frontier<Key>::Memory*>(frontiers)[warp_id()];
        Worker<Key> worker{args, offer, crew, round, {memory, pile}};
        if (chunks) worker.take_chunks(chunks);
        else if (round.scans) worker.scan();
        else if (round.pulls) worker.pull();
        else worker.push();
        worker.finish(block);

        __syncthreads();
        if (threadIdx.x == 0) {
            Tally& tally = *pile.tally;
            if (crew.is_leader() && !chunks) {
                tally.bound = target < vertices ? min(limit, worker.key_of(target)) : limit;
                tally.is_late = nanoseconds() > deadline;
                counters.tallies[(round.number + 1) % 3] = {};
            }
            if (block.not_least) atomicMax(&tally.not_least, block.not_least);
            if (block.fresh_edges) atomicAdd(&tally.fresh_edges, block.fresh_edges);
            if (block.wasted_edges) atomicAdd(&tally.wasted_edges, block.wasted_edges);
            if (block.due_edges) atomicAdd(&tally.due_edges, block.due_edges);
            if (block.is_suspect) atomicOr(&tally.is_suspect, 1);
            block = {};
            crew.meet();
            whole = tally;
            if (chunks || !whole.chunks) round.advance(whole, args.freedom, vertices), prepare_pile();
        }
        __syncthreads();
        chunks = chunks ? 0 : whole.chunks;
    }

    if (round.is_over && round.is_suspect) {
        const Key at_target = target < vertices ? __ldcg(static_cast<Key*>(args.keys) + target) : limit;
        check_offers<Key>(step, args, offer, crew, min(limit, at_target), &counters.not_least_bad);
    }
    if (crew.is_leader()) *args.saved = round, *args.will_have_started = true, *args.is_over = round.is_over;
}
