// One warp's part of a traversal's frontier.
//
// Vertices whose keys have fallen are pending. The crew shares them out anew in each round, through a pile in global
// memory. Within a round a warp follows its own finds for some steps, which saves a barrier for each.
#pragma once

#include "core/load.cuh"
#include "sparse/graph/rounds.cuh"

// Edges whose loads a lane has in flight together.
constexpr u32 EDGES_A_LANE = 4;
constexpr u32 EDGES_A_WARP = EDGES_A_LANE * 32;
constexpr u32 CHASED_VERTICES = 64;
constexpr u32 POSTPONED_VERTICES = EDGES_A_WARP + 64;

#define EACH_EDGE(i) _Pragma("unroll") for (u32 i = 0; i < EDGES_A_LANE; ++i)

template <class Key>
struct Keyed {
    u32 vertex;
    Key key;
};

// Where a round leaves its pending vertices.
struct Pile {
    u32* vertices;
    u32* stamps;  // For each vertex, the last round that left it pending, so that no pile has it twice.
    Tally* tally;
    u32 round;
    const u32* offsets;  // Null unless due edges are counted.
    u64 due_key, horizon;
};

template <class Key>
struct Frontier {
    struct Memory {
        Keyed<Key> chased[CHASED_VERTICES];  // A ring.
        Keyed<Key> postponed[POSTPONED_VERTICES];
    };

    Memory& memory;
    const Pile& pile;
    u32 head = 0, tail = 0, postponed = 0;
    // These two are each lane's own.
    Key least = ~Key(0);
    u32 due_edges = 0;

    DEVICE bool has_chased() const { return head != tail; }

    // Takes up to a vertex a lane, and returns whether this lane has one.
    DEVICE bool take_chased(Keyed<Key>& taken) {
        const u32 count = min(tail - head, WARP);
        __syncwarp();
        taken = memory.chased[(head + lane_id()) % CHASED_VERTICES];
        __syncwarp();
        head += count;
        return lane_id() < count;
    }

    // Returns whether this lane's vertex was wanted and found room.
    DEVICE bool chase(bool is_wanted, Keyed<Key> found) {
        const u32 wanted = __ballot_sync(ALL_LANES, is_wanted), room = CHASED_VERTICES - (tail - head);
        const bool fits = is_wanted && lanes_before(wanted) < room;
        if (fits) memory.chased[(tail + lanes_before(wanted)) % CHASED_VERTICES] = found;
        tail += min(__popc(wanted), room);
        return fits;
    }

    // It may be called EDGES_A_LANE times after `make_room`.
    DEVICE void postpone(bool is_wanted, Keyed<Key> found) {
        const u32 wanted = __ballot_sync(ALL_LANES, is_wanted);
        if (is_wanted) memory.postponed[postponed + lanes_before(wanted)] = found;
        postponed += __popc(wanted);
    }

    DEVICE void make_room() {
        if (postponed + EDGES_A_WARP > POSTPONED_VERTICES) flush();
    }

    // Moves the postponed vertices to the pile, or drops them if they are beyond the horizon.
    DEVICE void flush() {
        __syncwarp();
#pragma unroll 1
        for (u32 first = 0; first < postponed; first += EDGES_A_WARP) {
            u32 vertices[EDGES_A_LANE], stamps[EDGES_A_LANE], degrees[EDGES_A_LANE] = {}, count = 0;
            EACH_EDGE(i) {
                stamps[i] = pile.round;
                if (first + i * WARP + lane_id() >= postponed) continue;
                const auto [vertex, key] = memory.postponed[first + i * WARP + lane_id()];
                if (key > pile.horizon) continue;
                vertices[i] = vertex, least = min(least, key);
                stamps[i] = atomicExch(pile.stamps + vertex, pile.round);
                if (pile.offsets && key <= pile.due_key) {
                    degrees[i] = load_global(pile.offsets + vertex + 1) - load_global(pile.offsets + vertex);
                }
            }
            u32 places[EDGES_A_LANE];
            EACH_EDGE(i) {
                const u32 are_new = __ballot_sync(ALL_LANES, stamps[i] != pile.round);
                places[i] = count + lanes_before(are_new), count += __popc(are_new);
            }
            const u32 start = from_lane(lane_id() == 0 && count ? atomicAdd(&pile.tally->pending, count) : 0, 0);
            EACH_EDGE(i) if (stamps[i] != pile.round) pile.vertices[start + places[i]] = vertices[i], due_edges += degrees[i];
        }
        __syncwarp();
        postponed = 0;
    }
};

// A range of entries from each lane, as one list that the warp's lanes share evenly.
struct Ranges {
    u32 through, shift, total;

    DEVICE Ranges(u32 first, u32 len) : through(warp_inclusive_sum(len)) {
        shift = first - (through - len), total = from_lane(through, WARP - 1);
    }

    // The lane whose range has this place in the list.
    DEVICE u32 owner_of(u32 place) const {
        u32 owner = 0;
#pragma unroll
        for (u32 stride = WARP / 2; stride; stride /= 2) owner += from_lane(through, owner + stride - 1) <= place ? stride : 0;
        return owner;
    }

    DEVICE u32 entry_at(u32 place, u32 owner) const { return from_lane(shift, owner) + place; }
};
