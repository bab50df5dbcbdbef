// Lists the pieces of a triangle's long rows, in the order in which the rows are taken.
#include "core/tiles.cuh"
#include "sparse/triangular/long_rows.cuh"

constexpr u32 LONG_ROWS_THREADS = 512;
constexpr u32 LONG_ROWS_ITEMS = 8;

struct LongRowsArgs {
    DeviceTriangle triangle;
    Nullable<const u32> order;  // Already checked. Null for that of plain substitution.
    LongRows rows;
    Tiles tiles;
    u32 piece_len;
};

DEVICE void list_pieces(const Step& step, const LongRowsArgs& args) {
    const DeviceTriangle& triangle = args.triangle;
    with_tile(step, args.tiles, gridDim.x, [&](Tile tile) {
        const u32 first = (tile.index * LONG_ROWS_THREADS + threadIdx.x) * LONG_ROWS_ITEMS;
        const auto pieces_at = [&](u32 i) {
            const u32 position = min(first + i, triangle.rows - 1);
            const Span row = triangle.whole_row(args.order ? args.order[position] : triangle.turn(position));
            return is_long(row) && first + i < triangle.rows ? (row.len - 1) / args.piece_len + 1 : 0;
        };
        u32 count = 0;
#pragma unroll
        for (u32 i = 0; i < LONG_ROWS_ITEMS; ++i) count += pieces_at(i);

        const Scanned<u32> scanned = scan_block(count);
        tile.announce(scanned.total);
        const u32 earlier = tile.look_back(scanned.total);
        RowPiece* next = args.rows.pieces + earlier + scanned.before;
#pragma unroll 1
        for (u32 i = 0; i < LONG_ROWS_ITEMS && count > 0; ++i) {
            for (u32 index = 0, pieces = pieces_at(i); index < pieces; ++index) *next++ = {first + i, index, ~0ull};
        }
        if (tile.index == gridDim.x - 1 && threadIdx.x == 0) *args.rows.count = earlier + scanned.total;
    });
}

KERNEL(list_long_rows, LongRowsArgs, LONG_ROWS_THREADS, 4, list_pieces)
