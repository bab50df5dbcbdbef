// Finding the edges of a merge's tiles. A search is a chain of trips to memory, during which a tile's block would move
// nothing. In a large merge, the first blocks therefore scout: they search for the edges of the tiles to come.
//
// Nothing waits for a scout. A tile that finds no report searches for itself, as those of the first wave all do.
#pragma once

#include "core/tiles.cuh"

// The lanes that search for one edge together. More need fewer trips, for more traffic, so only the first scouts have
// many: their tiles start soonest.
constexpr u32 NEAR_SCOUT_LANES = 8;
constexpr u32 FAR_SCOUT_LANES = 2;
constexpr u32 NEAR_SCOUTS = 48;
// The states that a report takes: one for each word of the largest edge.
constexpr u32 SCOUT_REPORT_STATES = 3;

// A `Path` has a type `Edge`, `tiles()`, and `edge<LANES>(tile)`, by which that many lanes find where a tile starts.
struct Scouts {
    Nullable<u64> reports;  // Null if there are no scouts.
    u32 count;
    u32 first_tile;  // That they report on.

    // Has a scout do its work, and returns all ones to it. Any other block gets its place among those that merge.
    template <class Path>
    DEVICE u32 scout_or_enlist(const Step& step, const Path& path) const {
        if (blockIdx.x >= count) return blockIdx.x - count;
        const u32 thread = blockIdx.x * blockDim.x + threadIdx.x, near_threads = NEAR_SCOUTS * blockDim.x;
        if (thread < near_threads) scout<NEAR_SCOUT_LANES>(step, path, first_tile, thread);
        else scout<FAR_SCOUT_LANES>(step, path, first_tile + near_threads / NEAR_SCOUT_LANES, thread - near_threads);
        return ~0u;
    }

    // Both edges of a tile. It holds a barrier.
    template <class Path>
    DEVICE const typename Path::Edge* edges_of(const Step& step, const Path& path, u32 tile) const {
        __shared__ typename Path::Edge edges[2];
        if (warp_id() < 2) {
            typename Path::Edge edge;
            if (!read(step, tile + warp_id(), edge)) edge = path.template edge<WARP>(tile + warp_id());
            if (lane_id() == 0) edges[warp_id()] = edge;
        }
        __syncthreads();
        return edges;
    }

private:
    DEVICE Tile states_of(const Step& step, u32 tile) const {
        return {reports + u64(tile - first_tile) * SCOUT_REPORT_STATES, 0, tile_tag(step, 0)};
    }

    template <u32 LANES, class Path>
    DEVICE void scout(const Step& step, const Path& path, u32 first, u32 thread) const {
        const u32 tile = first + thread / LANES;
        if (tile > path.tiles()) return;
        const auto edge = path.template edge<LANES>(tile);
        static_assert(sizeof(edge) <= 4 * SCOUT_REPORT_STATES);
        if (thread % LANES > 0) return;
#pragma unroll
        for (u32 i = 0; i < sizeof(edge) / 4; ++i) {
            states_of(step, tile).write(i, reinterpret_cast<const u32*>(&edge)[i], false);
        }
    }

    // Reads the edge at which a tile starts, if that has been reported. A whole warp calls it.
    template <class Edge>
    DEVICE bool read(const Step& step, u32 tile, Edge& edge) const {
        if (!reports || tile < first_tile) return false;
        const Tile states = states_of(step, tile);
        const u64 state = states.read(lane_id() % (sizeof(Edge) / 4));
#pragma unroll
        for (u32 i = 0; i < sizeof(Edge) / 4; ++i) reinterpret_cast<u32*>(&edge)[i] = from_lane(u32(state), i);
        return __all_sync(ALL_LANES, states.is_ready(state));
    }
};
