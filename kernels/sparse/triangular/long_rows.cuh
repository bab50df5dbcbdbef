// Rows that are too long to share a warp with 31 others. long_rows.cu lists them in order, cut into pieces, and a whole
// warp takes each piece.
#pragma once

#include "sparse/triangular/substitution.cuh"

constexpr u32 LONG_ROW = 256;
// In each block, this many warps take pieces until none is left. The others never do, so neither kind of row can be
// left waiting for a warp while all of them wait for it.
constexpr u32 LONG_ROW_WARPS = 4;
constexpr u32 ROW_PIECE_BYTES = 16;

struct RowPiece {
    u32 position;  // Of its row.
    u32 index;     // Among the row's pieces.
    u64 result;    // Pending at first.
};
static_assert(sizeof(RowPiece) == ROW_PIECE_BYTES);

struct LongRows {
    Nullable<RowPiece> pieces;  // Null if there can be none.
    u32 *count, *ticket;
};

DEVICE bool is_long(Span row) { return row.len > LONG_ROW; }

// Runs `work(piece)` on whole warps, with each piece in turn.
template <class Work>
DEVICE void claim_pieces(const LongRows& rows, Work work) {
    const u32 count = rows.pieces && warp_id() < LONG_ROW_WARPS ? *rows.count : 0;
    while (count > 0) {
        const u32 claimed = from_lane(lane_id() == 0 ? atomicAdd(rows.ticket, 1) : 0, 0);
        if (claimed >= count) return;
        work(rows.pieces + claimed);
    }
}
