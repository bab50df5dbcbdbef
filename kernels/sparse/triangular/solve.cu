// Triangular solve, with the rows taken in a given order. The order is checked, not trusted.
#include "core/elements.cuh"
#include "core/load.cuh"
#include "core/number.cuh"
#include "sparse/triangular/long_rows.cuh"

constexpr u32 SOLVE_BLOCKS_PER_SM = 3;
constexpr u32 SOLVE_PIECE = 1024;
constexpr u32 SOLVE_PIECE_ITEMS = 8;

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

    // A premature row waits for the first position instead, which waits for nothing.
    DEVICE Term term(Row row, u32 entry) {
        const u32 position = load_global(args.positions + load_global(args.triangle.cols + entry));
        const T value = load_global(static_cast<const T*>(args.values) + entry);
        premature = min(premature, position < row.position ? ~0u : row.index);
        return {position < row.position ? position : 0, value};
    }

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

// Each lane of a warp keeps one running sum of the products in `span`. All of them get the total.
template <class T, class Bits>
DEVICE f64 sum_of_products(Residual<T, Bits>& rule, typename Residual<T, Bits>::Row row, Span span) {
    f64 sum = 0;
#pragma unroll 1
    for (u32 first = lane_id(); first < span.len; first += SOLVE_PIECE_ITEMS * WARP) {
        typename Residual<T, Bits>::Term terms[SOLVE_PIECE_ITEMS];
        Bits results[SOLVE_PIECE_ITEMS];
#pragma unroll
        for (u32 i = 0; i < SOLVE_PIECE_ITEMS; ++i) terms[i] = rule.term(row, rule.args.triangle.entry(span, min(first + i * WARP, span.len - 1)));
#pragma unroll
        for (u32 i = 0; i < SOLVE_PIECE_ITEMS; ++i) results[i] = peek(rule.result(terms[i]));
#pragma unroll
        for (u32 i = 0; i < SOLVE_PIECE_ITEMS; ++i) {
            while (is_pending(results[i])) results[i] = peek(rule.result(terms[i]));
            if (first + i * WARP < span.len) sum += rule.part(terms[i], results[i]);
        }
    }
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}

// The warp that sums a row's last piece also subtracts all the pieces' sums.
template <class T, class Bits>
DEVICE void solve_piece(const Step& step, Residual<T, Bits>& rule, RowPiece* piece) {
    const DeviceTriangle& triangle = rule.args.triangle;
    const u32 row = rule.args.order[piece->position], index = piece->index;
    const Equation<T, Bits> equation(step, rule, row, piece->position, triangle.whole_row(row));
    // Pieces were cut from the whole row, some of which may lie beyond the diagonal.
    const u32 left = remaining(index * SOLVE_PIECE, equation.span.len);
    if (!is_long(equation.span) || left == 0) return;

    const f64 own = sum_of_products(rule, equation.row, {triangle.entry(equation.span, index * SOLVE_PIECE), min(left, SOLVE_PIECE)});
    if (left > SOLVE_PIECE) {
        if (lane_id() == 0) publish(&piece->result, to_result<u64>(own));
        return;
    }
    f64 residual = equation.b;
    for (u32 first = 0; first < index; first += WARP) {
        const u32 back = remaining(first + lane_id(), index);
        residual = rule.fold_lanes(residual, back > 0 ? from_result<f64>(await_result(&(piece - back)->result)) : 0);
    }
    if (lane_id() == 0) equation.conclude(rule, residual - own);
}

template <class T, class Bits>
DEVICE void solve(const Step& step, const SolveArgs& args) {
    const DeviceTriangle& triangle = args.triangle;
    Residual<T, Bits> rule{args};
    claim_pieces(args.long_rows, [&](RowPiece* piece) { solve_piece(step, rule, piece); });
    claim_rows(args.ticket, triangle.rows, [&](u32 position) {
        const u32 row = args.order[min(position, triangle.rows - 1)];
        const Equation<T, Bits> equation(step, rule, row, position, triangle.whole_row(row));
        bool unsolved = position < triangle.rows && !is_long(equation.span);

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
