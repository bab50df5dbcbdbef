// Keeps the entries on a range of diagonals.
#include "core/compact.cuh"

struct BandArgs {
    Compaction compaction;
    const u32 *rows, *cols;
    i64 least, greatest;  // Of a kept entry's column minus its row.
};

DEVICE void keep_band(const Step& step, const BandArgs& args) {
    compact(
        step, args.compaction, [&](u32 i) { return i64(args.cols[i]) - args.rows[i]; },
        [&](i64 diagonal) { return args.least <= diagonal & diagonal <= args.greatest; });
}

COMPACT_KERNEL(band, BandArgs, keep_band)
