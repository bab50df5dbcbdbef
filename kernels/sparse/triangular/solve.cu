// Triangular solve, with the rows taken in a given order. The order is checked, not trusted.
#include "core/elements.cuh"
#include "core/load.cuh"
#include "core/number.cuh"
#include "core/staging.cuh"
#include "sparse/triangular/long_rows.cuh"

constexpr u32 SOLVE_BLOCKS_PER_SM = 3;
constexpr u32 SOLVE_LONG_ROW_ITEMS = 4;

struct InvertArgs {
    const u32* order;
    u32* positions;  // All ones.
    u32 rows;
};

// Finds each row's position, and fails unless the order is a permutation.
DEVICE void invert(const Step& step, const InvertArgs& args) {
    map_elements(
        args.rows, [&](u32 position) { return args.order[position]; },
        [&](u32 position, u32 row) {
            if (row >= args.rows) return step.fail(position, FAULT_OUT_OF_RANGE, excess(RULE_ROW, row, args.rows));
            // In whatever order a row's positions arrive, the least that is reported is its second.
            const u32 other = atomicMin(args.positions + row, position);
            if (other != ~0u) step.fail(max(other, position), FAULT_REPEATED_ROW);
        });
}

struct SolveArgs {
    DeviceTriangle triangle;
    const void *values, *b;
    const u32 *order, *positions;
    void* solved;  // All pending. By position, so that neighbouring lanes mostly wait on neighbouring words.
    void* x;
    u32* ticket;
    LongRows long_rows;
    Flag unit_diagonal;
};

template <class T, class Word>
struct Residual {
    using Bits = Word;
    using Sum = f64;
    struct Row {
        u32 index, position;
    };
    struct Term {
        u32 position;
        T value;
    };

    const SolveArgs& args;
    u32 premature = ~0u;  // The least row seen to come before one that it depends on.

    DEVICE Term load(u32 entry, u32 col) const {
        return {load_global(args.positions + col), load_global(static_cast<const T*>(args.values) + entry)};
    }

    // A premature row waits for the first position instead, which waits for nothing.
    DEVICE Term checked(Row row, Term term) {
        premature = min(premature, term.position < row.position ? ~0u : row.index);
        return {term.position < row.position ? term.position : 0, term.value};
    }

    DEVICE Term term(Row row, u32 entry) { return checked(row, load(entry, load_global(args.triangle.cols + entry))); }

    DEVICE Bits* result(u32 position) const { return static_cast<Bits*>(args.solved) + position; }
    DEVICE const Bits* result(Term term) const { return result(term.position); }

    static DEVICE Sum part(Term term, Bits bits) { return f64(term.value) * f64(from_result<T>(bits)); }
    static DEVICE Sum fold(Sum sum, Sum part) { return sum - part; }

    static DEVICE Sum fold_lanes(Sum sum, Sum part) {
#pragma unroll 8
        for (u32 lane = 0; lane < WARP; ++lane) sum -= from_lane(part, lane);
        return sum;
    }
};

// What one row says, apart from the terms in `span`.
template <class T, class Bits>
struct Equation {
    typename Residual<T, Bits>::Row row;
    Span span;
    f64 b, pivot = 1;

    DEVICE Equation(const Step& step, Residual<T, Bits>& rule, u32 index, u32 position, Span whole)
        : row{index, position} {
        const SolveArgs& args = rule.args;
        const DeviceTriangle& triangle = args.triangle;
        b = static_cast<const T*>(args.b)[index];
        span = triangle.before(whole, triangle.turn(index));
        if (!args.unit_diagonal) {
            if (span.len == whole.len || triangle.col(whole, span.len) != index) step.fail(index, FAULT_MISSING_PIVOT);
            else pivot = static_cast<const T*>(args.values)[triangle.entry(whole, span.len)];
            if (pivot == 0) step.fail(index, FAULT_ZERO_PIVOT);
        }
        if (position == 0 && span.len > 0) rule.premature = min(rule.premature, index), span.len = 0;
    }

    DEVICE void conclude(const Residual<T, Bits>& rule, f64 residual) const {
        const T x = T(residual / pivot);
        publish(rule.result(row.position), to_result<Bits>(x));
        static_cast<T*>(rule.args.x)[row.index] = x;
    }
};

// Has a warp subtract a long row's terms. They make one chain, and nothing else should hold that up: a result is three
// dependent loads away, so while one batch is subtracted, the next three are each at one of those loads.
template <class T, class Bits>
DEVICE f64 residual_of_long_row(Residual<T, Bits>& rule, const Equation<T, Bits>& equation) {
    constexpr u32 ITEMS = SOLVE_LONG_ROW_ITEMS, BATCH = ITEMS * WARP;
    __shared__ double2 all_parts[LONG_ROW_WARPS][BATCH / 2];
    auto& parts = all_parts[warp_id()];
    const DeviceTriangle& triangle = rule.args.triangle;
    const Span span = equation.span;
    const auto entry = [&](u32 first, u32 ahead) {
        return triangle.entry(span, first + min(ahead, span.len - 1 - first));
    };

    u32 cols[ITEMS];
    typename Residual<T, Bits>::Term terms[ITEMS], awaited[ITEMS];
    Bits results[ITEMS];
    // Moves each batch on by one load, and starts the one that lies `started` batches past `first`.
    const auto advance = [&](u32 first, u32 started) {
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            const u32 own = started * BATCH + i * WARP + lane_id();
            if (started > 1) {
                awaited[i] = rule.checked(equation.row, terms[i]);
                results[i] = peek(rule.result(awaited[i]));
            }
            if (started > 0) terms[i] = rule.load(entry(first, own - BATCH), cols[i]);
            cols[i] = load_global(triangle.cols + entry(first, own));
        }
    };
#pragma unroll
    for (u32 started = 0; started < 3; ++started) advance(0, started);

    f64 residual = equation.b;
    for (u64 first = 0; first < span.len; first += BATCH) {
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            while (is_pending(results[i])) results[i] = peek(rule.result(awaited[i]));
            const u32 own = i * WARP + lane_id();
            reinterpret_cast<f64*>(parts)[own] = first + own < span.len ? rule.part(awaited[i], results[i]) : 0;
        }
        advance(first, 3);
        const u32 ahead = entry(first, 12 * BATCH + lane_id() * ITEMS);
        prefetch(triangle.cols + ahead), prefetch(static_cast<const T*>(rule.args.values) + ahead);
        // The loads come before the barrier, or ptxas would sink them to the end of the chain.
        __syncwarp();
#pragma unroll
        for (const double2 pair : parts) residual = residual - pair.x - pair.y;
        __syncwarp();
    }
    return residual;
}

template <class T, class Bits>
DEVICE void solve(const Step& step, const SolveArgs& args) {
    const DeviceTriangle& triangle = args.triangle;
    Residual<T, Bits> rule{args};
    claim_pieces(args.long_rows, [&](const RowPiece* piece) {
        const u32 row = args.order[piece->position];
        const Equation<T, Bits> equation(step, rule, row, piece->position, triangle.whole_row(row));
        const f64 residual = equation.span.len > 0 ? residual_of_long_row(rule, equation) : equation.b;
        if (lane_id() == 0) equation.conclude(rule, residual);
    });
    claim_rows(args.ticket, triangle.rows, [&](u32 position) {
        const u32 row = args.order[min(position, triangle.rows - 1)];
        const Span whole = triangle.whole_row(row);
        bool unsolved = position < triangle.rows && !is_long(whole);
        const Equation<T, Bits> equation(step, rule, row, position, whole);

        Waiting<Residual<T, Bits>> waiting(triangle, rule, equation.row, unsolved ? equation.span : Span{}, equation.b);
        for (u32 lanes = ALL_LANES; lanes;) {
            lanes = waiting.advance();
            if (!unsolved || waiting.span.len > 0) continue;
            equation.conclude(rule, waiting.sum);
            unsolved = false;
        }
    });
    if (rule.premature != ~0u) step.fail(rule.premature, FAULT_PREMATURE_ROW);
}

MAP_KERNEL(invert_order, InvertArgs, invert)
KERNEL(solve_f32, SolveArgs, SUBSTITUTION_THREADS, SOLVE_BLOCKS_PER_SM, solve<f32, u32>)
KERNEL(solve_f64, SolveArgs, SUBSTITUTION_THREADS, SOLVE_BLOCKS_PER_SM, solve<f64, u64>)
