// Incomplete LU factors without fill, in one launch. A team of lanes takes each row, and subtracts from it the rows that
// it depends on, as those are published. The order of the rows is checked, not trusted.
#include "core/elements.cuh"
#include "core/number.cuh"
#include "sparse/triangular/substitution.cuh"

constexpr u32 FACTOR_TEAM = 8;
constexpr u32 FACTOR_BLOCKS_PER_SM = 5;

struct PivotsArgs {
    DeviceTriangle triangle;
    u32* pivots;  // The entry on each row's diagonal.
};

DEVICE void locate(const Step& step, const PivotsArgs& args) {
    const DeviceTriangle& triangle = args.triangle;
    map_elements(
        triangle.rows, [&](u32 row) { return triangle.whole_row(row); },
        [&](u32 row, Span whole) {
            const u32 before = triangle.before(whole, row).len;
            if (before == whole.len || triangle.col(whole, before) != row) step.fail(row, FAULT_MISSING_PIVOT);
            args.pivots[row] = whole.next + before;
        });
}

struct FactorArgs {
    DeviceTriangle triangle;
    const void* values;
    const u32 *order, *positions, *pivots;
    f64* remainders;  // For each entry, its value less what has been subtracted so far.
    void* factors;    // All pending.
    u32* ticket;
    Flag fails_on_zero;
};

// One row, as the lanes of its team see it.
template <class T, class Bits>
struct Elimination {
    const FactorArgs& args;
    u32 next, pivot, end;  // Entries. Those from `next` to `pivot` have yet to be eliminated.

    // The row that eliminates an entry. The members look those up for as many entries at once.
    struct Earlier {
        u32 pivot, end;
        Bits divisor;
    } own{};
    u32 holder = FACTOR_TEAM;  // The member that has the next entry's, if any does.

    static DEVICE u32 member() { return threadIdx.x % FACTOR_TEAM; }

    // Whether this holds in any lane of the team. The whole warp calls it.
    static DEVICE bool any(bool holds) {
        return __ballot_sync(ALL_LANES, holds) >> (lane_id() - member()) & ((1 << FACTOR_TEAM) - 1);
    }

    DEVICE Bits* factor(u32 entry) const { return static_cast<Bits*>(args.factors) + entry; }

    // Only for a row whose pivot is published, so that the rest is on its way.
    DEVICE f64 await(u32 entry) const { return from_result<T>(await_result(factor(entry))); }

    // Calls `take(a, b)` for the entries of two spans that have the same column. It searches the second.
    template <class Take>
    DEVICE void for_each_match(Span few, Span many, Take take) const {
        const u32* cols = args.triangle.cols;
        for (u64 i = member(); i < few.len; i += FACTOR_TEAM) {
            const u32 col = cols[few.next + i], end = many.next + many.len;
            const u32 found = partition_point(many.next, end, [&](u32 entry) { return cols[entry] < col; });
            if (found < end && cols[found] == col) take(few.next + u32(i), found);
        }
    }

    // Subtracts the multiple of an earlier row that eliminates the next entry.
    DEVICE void subtract(Earlier row) {
        const T multiplier = T(args.remainders[next] / f64(from_result<T>(row.divisor)));
        if (member() == 0) static_cast<T*>(args.factors)[next] = multiplier;
        ++next, ++holder;
        const Span rest{next, end - next}, earlier{row.pivot + 1, row.end - row.pivot - 1};
        const bool is_shorter = rest.len < earlier.len;
        for_each_match(is_shorter ? rest : earlier, is_shorter ? earlier : rest, [&](u32 a, u32 b) {
            args.remainders[is_shorter ? a : b] -= f64(multiplier) * await(is_shorter ? b : a);
        });
    }

    // Eliminates the next entry, if its row is ready. It never waits for that, since another team of the warp may have it.
    DEVICE void advance() {
        if (next < pivot && holder == FACTOR_TEAM) {
            const u32 earlier = args.triangle.cols[next + min(member(), pivot - next - 1)];
            own = {args.pivots[earlier], args.triangle.offsets[earlier + 1], Bits(~0ull)}, holder = 0;
        }
        if (next < pivot && is_pending(own.divisor)) own.divisor = peek(factor(own.pivot));
        const Earlier row = from_lane(own, lane_id() - member() + holder % FACTOR_TEAM);
        if (next < pivot && !is_pending(row.divisor)) subtract(row);
        __syncwarp();
    }
};

template <class T, class Bits>
DEVICE void factorise(const Step& step, const FactorArgs& args) {
    using Row = Elimination<T, Bits>;
    const DeviceTriangle& triangle = args.triangle;
    claim_rows<FACTOR_TEAM>(args.ticket, triangle.rows, [&](u32 position) {
        const bool exists = position < triangle.rows;
        const u32 index = args.order[min(position, triangle.rows - 1)];
        // A team past the last position has a row of no entries.
        Row row{args, 0, 0, 0};
        if (exists) row.next = triangle.offsets[index], row.pivot = args.pivots[index], row.end = triangle.offsets[index + 1];

        bool is_premature = false;
        for (u64 entry = u64(row.next) + Row::member(); entry < row.end; entry += FACTOR_TEAM) {
            args.remainders[entry] = static_cast<const T*>(args.values)[entry];
            if (entry < row.pivot) is_premature |= args.positions[triangle.cols[entry]] > position;
        }
        // A premature row waits for nothing.
        is_premature = Row::any(is_premature);
        if (is_premature) step.fail(index, FAULT_PREMATURE_ROW), row.next = row.pivot;
        __syncwarp();

        for (bool is_open = exists; __any_sync(ALL_LANES, is_open);) {
            row.advance();
            if (!is_open || row.next < row.pivot) continue;
            for (u64 entry = u64(row.pivot) + Row::member(); entry < row.end; entry += FACTOR_TEAM) {
                const T value = T(args.remainders[entry]);
                publish(row.factor(entry), to_result<Bits>(value));
                if (entry == row.pivot && value == 0 && args.fails_on_zero && !is_premature) step.fail(index, FAULT_ZERO_PIVOT);
            }
            is_open = false;
        }
    });
}

MAP_KERNEL(locate_pivots, PivotsArgs, locate)
KERNEL(incomplete_lu_f32, FactorArgs, SUBSTITUTION_THREADS, FACTOR_BLOCKS_PER_SM, factorise<f32, u32>)
KERNEL(incomplete_lu_f64, FactorArgs, SUBSTITUTION_THREADS, FACTOR_BLOCKS_PER_SM, factorise<f64, u64>)
