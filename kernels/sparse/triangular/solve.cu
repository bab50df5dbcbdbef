// Triangular solve, with the rows taken in a given order. The order is checked, not trusted.
#include "core/elements.cuh"
#include "core/number.cuh"
#include "sparse/triangular/substitution.cuh"

constexpr u32 SOLVE_BLOCKS_PER_SM = 3;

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
            if (row >= args.rows) return step.fail(position, FAULT_OUT_OF_RANGE);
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
    Flag unit_diagonal;
};

template <class T, class Word>
struct Residual {
    using Bits = Word;
    using Sum = f64;
    static constexpr u32 STREAM_ITEMS = 4;
    struct Row {
        u32 index, position;
    };
    struct Term {
        u32 position;
        T value;
    };

    const SolveArgs& args;
    u32 premature = ~0u;  // The least row seen to come before one that it depends on.

    // Such a row waits for the first position instead, which waits for nothing.
    DEVICE Term term(Row row, u32 entry, u32 col) {
        const u32 position = __ldg(args.positions + col);
        premature = min(premature, position < row.position ? ~0u : row.index);
        return {position < row.position ? position : 0, __ldg(static_cast<const T*>(args.values) + entry)};
    }

    DEVICE void prefetch(u32 entry) const {
        ::prefetch(args.triangle.cols + entry), ::prefetch(static_cast<const T*>(args.values) + entry);
    }

    DEVICE void absorb(const Residual& copy) { premature = min(premature, copy.premature); }

    DEVICE Bits* result(u32 position) const { return static_cast<Bits*>(args.solved) + position; }
    DEVICE const Bits* result(Term term) const { return result(term.position); }

    static DEVICE Sum part(Term term, Bits bits) {
        T x;
        memcpy(&x, &bits, sizeof(T));
        return f64(term.value) * f64(x);
    }

    static DEVICE Sum fold(Sum sum, Sum part) { return sum - part; }

    static DEVICE Sum fold_lanes(Sum sum, Sum part) {
#pragma unroll
        for (u32 lane = 0; lane < WARP; ++lane) sum -= from_lane(part, lane);
        return sum;
    }
};

template <class T, class Bits>
DEVICE void solve(const Step& step, const SolveArgs& args) {
    const DeviceTriangle& triangle = args.triangle;
    Residual<T, Bits> rule{args};
    claim_rows(args.ticket, triangle.rows, [&](u32 position) {
        bool unsolved = position < triangle.rows;
        const u32 row = args.order[min(position, triangle.rows - 1)];
        const f64 b = static_cast<const T*>(args.b)[row];
        const Span whole = triangle.whole_row(row);
        Span span = triangle.before(whole, triangle.turn(row));
        f64 pivot = 1;
        if (!args.unit_diagonal) {
            if (span.len == whole.len || triangle.col(whole, span.len) != row) step.fail(row, FAULT_MISSING_PIVOT);
            else pivot = static_cast<const T*>(args.values)[triangle.entry(whole, span.len)];
            if (pivot == 0) step.fail(row, FAULT_ZERO_PIVOT);
        }
        if (position == 0 && span.len > 0) rule.premature = row;
        if (position == 0 || !unsolved) span.len = 0;

        Waiting<Residual<T, Bits>> waiting(triangle, rule, {row, position}, span, b);
        for (u32 lanes = ALL_LANES; lanes;) {
            lanes = waiting.advance();
            if (!unsolved || waiting.span.len > 0) continue;
            const T x = T(waiting.sum / pivot);
            Bits bits;
            memcpy(&bits, &x, sizeof(T));
            // One NaN looks like a pending word. The NaN next to it stands in.
            publish(rule.result(position), bits - is_pending(bits));
            static_cast<T*>(args.x)[row] = x;
            unsolved = false;
        }
    });
    if (rule.premature != ~0u) step.fail(rule.premature, FAULT_PREMATURE_ROW);
}

MAP_KERNEL(invert_order, InvertArgs, invert)
KERNEL(solve_f32, SolveArgs, SUBSTITUTION_THREADS, SOLVE_BLOCKS_PER_SM, solve<f32, u32>)
KERNEL(solve_f64, SolveArgs, SUBSTITUTION_THREADS, SOLVE_BLOCKS_PER_SM, solve<f64, u64>)
