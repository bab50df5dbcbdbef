// Planning each round of a traversal from the one before. No result depends on these choices.
//
// A round expands the pending vertices whose keys lie within a window above the least. A narrow window wastes no work, as
// in Dijkstra's algorithm, and a wide one takes few rounds, as in Bellman-Ford. So the window grows while little is
// expanded twice. Work wasted beyond an allowance is a debt, and the window shrinks until later rounds have paid that off.
//
// Pending vertices beyond the window are carried from round to round. Once that has cost as much as a scan of all the
// vertices would, those beyond a horizon are dropped. A scan finds them again when nothing nearer is left.
#pragma once

#include "core/block.cuh"

// Waste that a round is allowed, besides a share of its other work.
constexpr u32 FREE_EDGES = 16384;
constexpr u32 WASTE_PERCENT = 12;
constexpr u32 GROWTH_PERCENT = 15;
constexpr u32 SHRINKAGE_PERCENT = 20;
// A round of this many edges keeps a card busy, so a wider window would gain nothing.
constexpr u32 BUSY_EDGES = 1 << 20;
// Pulling pays once the frontier has this fraction of the unexplored edges (Beamer, Asanović and Patterson, 2012).
constexpr u32 PULL_DIVISOR = 14;
// Carrying this many vertices adds little to a round.
constexpr u32 FREE_VERTICES = 32768;
constexpr u64 NO_HORIZON = ~0ull;

// What a round did. It starts as zeros, and every block adds to it.
struct __align__(16) Tally {
    u32 pending;       // The vertices that it left for the next round.
    u32 chunks;        // Pieces of long rows, which the whole crew takes before the round ends.
    u32 fresh_edges;   // Of vertices that it expanded for the first time.
    u32 wasted_edges;  // Of those that it expanded again.
    u64 not_least;     // The complement of the least pending key, or of a lower one.
    u64 bound;         // No greater key is wanted.
    u32 due_edges;     // Of the pending vertices one step beyond the last least key. Counted only if pulling is possible.
    u32 is_suspect;    // Whether some offer was bad, though perhaps from a key that was not final.
    u32 is_late;       // Whether the launch has used up its time.
};

// What a traversal may do.
struct Freedom {
    u64 first_window;
    Flag may_speculate;  // Whether a vertex may be expanded before its key is final.
    Flag may_pull;
};

// The plan of one round, which every block works out alike.
struct Round {
    u32 number, pending, unexplored;
    bool scans, pulls, is_over, is_suspect;
    u64 least, threshold, bound, window, debt;
    u64 horizon, reach, carried;  // `reach` is from the threshold to the next horizon.

    static DEVICE Round first(u32 edges, const Freedom& freedom) {
        Round round{};
        round.number = 1, round.scans = true, round.unexplored = edges;
        round.window = freedom.first_window, round.horizon = NO_HORIZON;
        return round;
    }

    DEVICE void advance(const Tally& tally, const Freedom& freedom, u32 vertices) {
        if (freedom.may_speculate && !scans) resize_window(tally);
        // Pulling needs whole levels, and hubs are the sign that it will soon pay.
        if (freedom.may_pull && (tally.chunks || pulls)) window = 0;
        ++number, pending = tally.pending, bound = tally.bound, is_suspect |= tally.is_suspect;
        scans = pending == 0 && horizon < bound;
        if (scans) horizon = NO_HORIZON, reach = 4 * min(reach, 1ull << 60) + 3;
        else least = ~tally.not_least, is_over = pending == 0 || least > bound;
        threshold = least + min(window, min(bound, horizon) - least);
        if (pending > FREE_VERTICES) carry(u64(tally.fresh_edges) + tally.wasted_edges, vertices);

        unexplored -= min(unexplored, tally.fresh_edges);
        pulls = tally.due_edges > vertices && tally.due_edges > unexplored / PULL_DIVISOR;
        if (pulls) unexplored -= min(unexplored, tally.due_edges);
    }

private:
    // The reach grows with each scan, and shrinks if the horizon has to be drawn in again before the next.
    DEVICE void carry(u64 edges, u32 vertices) {
        carried += pending - min(u64(pending), FREE_VERTICES + edges);
        if (carried < 2ull * vertices) return;
        if (horizon != NO_HORIZON) reach /= 8;
        horizon = threshold + min(reach, min(bound, horizon) - threshold), carried = 0;
    }

    DEVICE void resize_window(const Tally& tally) {
        const u64 allowance = FREE_EDGES + u64(tally.fresh_edges) * WASTE_PERCENT / 100 + tally.pending / 4;
        const u64 edges = u64(tally.fresh_edges) + tally.wasted_edges;
        debt = max(debt + tally.wasted_edges, allowance) - allowance;
        if (debt > 2 * allowance || edges > 4 * BUSY_EDGES) window /= 2;
        else if (debt) window -= window / 100 * SHRINKAGE_PERCENT + (window > 0);
        else if (edges > BUSY_EDGES) return;
        else window += 1 + (tally.wasted_edges < allowance / 8 ? window : window / 100 * GROWTH_PERCENT);
        // A traversal that has found everything so far within its window learns nothing from a wider one.
        window = min(window, max(4 * min(~tally.not_least, 1ull << 60), 1ull << 10));
    }
};
