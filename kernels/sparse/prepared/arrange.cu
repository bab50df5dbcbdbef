// Deciding whether a matrix is to be sliced, and if so choosing its hubs and sorting its groups by length.
#include "core/indices.cuh"
#include "core/tiles.cuh"
#include "sparse/prepared/slices.cuh"

// Hubs are chosen from one in this many entries. Every multiprocessor loads each, so a rare one would not repay that.
constexpr u32 COLUMN_SAMPLING = 8;
constexpr u32 FEWEST_HUB_SAMPLES = 4;
constexpr u32 HUB_CLASSES = INDEX_THREADS;
constexpr u32 SLICING_ROWS_A_THREAD = 4;

// It starts as zeros.
struct Survey {
    u32 samples, jumps;  // Sampled entries, and those whose element of x is not beside the previous one's.
    u32 columns[HUB_CLASSES], placed[HUB_CLASSES];
    u32 bodies;  // Groups that are not the last of their row. They come first.
    u32 tails[FOLD_WIDTH + 1], placed_tails[FOLD_WIDTH + 1];
};

constexpr u32 SURVEY_WORDS = 3 + 2 * HUB_CLASSES + 2 * (FOLD_WIDTH + 1);
static_assert(sizeof(Survey) == SURVEY_WORDS * sizeof(u32));

struct SlicingArgs {
    Layout layout;
    const u32* cols;
    u32 col_count;
    Nullable<Survey> survey;  // Null if the host knows that slices would not pay.
    Nullable<u32> codes;      // For each column, its samples, and later its code.
    Tiles tiles;
    u32* is_sliced;  // The header's flag once more, for the host.

    DEVICE bool is_large() const {
        return survey && layout.entries() >= FEWEST_SLICED_ENTRIES && layout.entries() / FEWEST_SLICED_A_ROW >= layout.rows;
    }

    DEVICE bool pays() const { return is_large() && survey->jumps > survey->samples / 2; }
};

DEVICE void sample(const Step&, const SlicingArgs& args) {
    if (!args.is_large()) return;
    u32 samples = 0, jumps = 0;
    for_each_index(args.layout.entries() / (COLUMN_SAMPLING * WARP) * WARP, [&](u64 i) {
        const u32 col = __ldcs(args.cols + i / WARP * WARP * COLUMN_SAMPLING + lane_id());
        atomicAdd(args.codes + col, 1);
        ++samples, jumps += col - __shfl_up_sync(ALL_LANES, col, 1) > 1;
    });
    samples = warp_sum(samples), jumps = warp_sum(jumps);
    if (lane_id() == 0) atomicAdd(&args.survey->samples, samples), atomicAdd(&args.survey->jumps, jumps);
}

// The commonest columns are in class 0.
DEVICE u32 class_of(u32 samples) { return HUB_CLASSES - 1 - min(samples, HUB_CLASSES - 1); }

DEVICE u32 bodies_in(u32 len) { return len ? (len - 1) / FOLD_WIDTH : 0; }

// The place of a row's last group among the header's counts.
DEVICE u32 kind_of_tail(u32 len) { return FOLD_WIDTH - (len - bodies_in(len) * FOLD_WIDTH); }

// Counts the columns of each class, and the groups of each length.
DEVICE void classify(const Step&, const SlicingArgs& args) {
    if (!args.pays()) return;
    __shared__ u32 columns[HUB_CLASSES], tails[HUB_CLASSES];
    columns[threadIdx.x] = tails[threadIdx.x] = 0;
    __syncthreads();
    for_each_index(args.col_count, [&](u64 col) {
        if (args.codes[col] >= FEWEST_HUB_SAMPLES) atomicAdd(columns + class_of(args.codes[col]), 1);
    });
    u32 bodies = 0;
    for_each_index(args.layout.rows, [&](u64 row) {
        const u32 len = args.layout.offsets[row + 1] - args.layout.offsets[row];
        bodies += bodies_in(len), atomicAdd(tails + kind_of_tail(len), 1);
    });
    bodies = scan_block(bodies).total;
    if (threadIdx.x == 0) atomicAdd(&args.survey->bodies, bodies);
    if (columns[threadIdx.x]) atomicAdd(args.survey->columns + threadIdx.x, columns[threadIdx.x]);
    if (tails[threadIdx.x]) atomicAdd(args.survey->tails + threadIdx.x, tails[threadIdx.x]);
}

// A counting sort gives the commonest columns the first slots, which a card with less shared memory still holds.
DEVICE void choose_hubs(const Step&, const SlicingArgs& args) {
    if (!args.pays()) return;
    __shared__ u32 starts[HUB_CLASSES];
    const Scanned<u32> scanned = scan_block(args.survey->columns[threadIdx.x]);
    starts[threadIdx.x] = scanned.before;
    if (blockIdx.x == 0 && threadIdx.x == 0) args.layout.header().hubs = min(scanned.total, MOST_HUBS);
    __syncthreads();
    for_each_index(args.col_count, [&](u64 col) {
        const u32 own = class_of(args.codes[col]);
        const bool may_be_hub = args.codes[col] >= FEWEST_HUB_SAMPLES && starts[own] < MOST_HUBS;
        const u32 slot = may_be_hub ? starts[own] + atomicAdd(args.survey->placed + own, 1) : MOST_HUBS;
        if (slot < MOST_HUBS) args.layout.hubs()[slot] = col;
        args.codes[col] = slot < MOST_HUBS ? slot : MOST_HUBS + col;
    });
}

// Counts long rows in the high half of a sum, and their bodies in the low half.
DEVICE u64 long_rows_and_bodies(u32 len) { return u64(len > FOLD_WIDTH) << 32 | bodies_in(len); }

// Lists the long rows, and places each row's last group among those of its length.
DEVICE void place_tails(const Step& step, const SlicingArgs& args) {
    constexpr u32 TILE = INDEX_THREADS * SLICING_ROWS_A_THREAD;
    const Layout& layout = args.layout;
    LayoutHeader& header = layout.header();
    if (!args.pays()) {
        if (blockIdx.x == 0 && threadIdx.x == 0) header = {false, layout.rows, layout.entries()};
        return;
    }
    with_tile(step, args.tiles, tile_count(layout.rows, TILE), [&](Tile tile) {
        __shared__ u32 places[HUB_CLASSES];
        const u32 first = tile.index * TILE + threadIdx.x * SLICING_ROWS_A_THREAD, end = min(first + SLICING_ROWS_A_THREAD, layout.rows);
        const auto len_of = [&](u32 row) { return layout.offsets[row + 1] - layout.offsets[row]; };
        const u32 tails = threadIdx.x <= FOLD_WIDTH ? args.survey->tails[threadIdx.x] : 0;
        places[threadIdx.x] = 0;
        const u32 start = args.survey->bodies + scan_block(tails).before;
        if (tile.index == 0 && threadIdx.x <= FOLD_WIDTH) header.groups[threadIdx.x] = tails + (threadIdx.x ? 0 : args.survey->bodies);

        u64 sum = 0;
        for (u32 row = first; row < end; ++row) sum += long_rows_and_bodies(len_of(row)), atomicAdd(places + kind_of_tail(len_of(row)), 1);
        const Scanned<u64> scanned = scan_block(sum);
        tile.announce(scanned.total);
        if (tails) places[threadIdx.x] = start + atomicAdd(args.survey->placed_tails + threadIdx.x, places[threadIdx.x]);
        sum = tile.look_back(scanned.total) + scanned.before;

        for (u32 row = first; row < end; ++row) {
            const u32 len = len_of(row), group = atomicAdd(places + kind_of_tail(len), 1);
            sum += long_rows_and_bodies(len);
            const u32 long_rows = sum >> 32, partials = long_rows + u32(sum);
            layout.firsts()[group] = layout.offsets[row] + bodies_in(len) * FOLD_WIDTH;
            layout.destinations()[group] = len > FOLD_WIDTH ? layout.rows + partials - 1 : row;
            if (len > FOLD_WIDTH) layout.long_rows()[long_rows - 1] = row, layout.partial_ends()[long_rows - 1] = partials;
            if (row + 1 < layout.rows) continue;
            header.is_sliced = *args.is_sliced = true, header.plain_rows = header.plain_entries = 0;
            header.long_rows = long_rows, header.partials = partials;
        }
    });
}

DEVICE void place_bodies(const Step&, const SlicingArgs& args) {
    const Layout& layout = args.layout;
    const u32 *ends = layout.partial_ends(), long_rows = layout.header().long_rows;
    for_each_index(layout.header().partials, [&](u32 partial) {
        const u32 long_row = partition_point(0, long_rows, [&](u32 i) { return ends[i] <= partial; });
        if (partial + 1 == ends[long_row]) return;
        const u32 place = partial - (long_row ? ends[long_row - 1] : 0), group = partial - long_row;
        layout.firsts()[group] = layout.offsets[layout.long_rows()[long_row]] + place * FOLD_WIDTH;
        layout.destinations()[group] = layout.rows + partial;
    });
}

INDEX_KERNEL(sample_columns, SlicingArgs, sample)
INDEX_KERNEL(classify_lines, SlicingArgs, classify)
INDEX_KERNEL(choose_hub_columns, SlicingArgs, choose_hubs)
INDEX_KERNEL(place_last_groups, SlicingArgs, place_tails)
INDEX_KERNEL(place_other_groups, SlicingArgs, place_bodies)
