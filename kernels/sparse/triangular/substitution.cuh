// A recurrence over the rows of a triangle, in one launch: each row waits for the results of the rows it depends on.
//
// Warps claim rows by ticket, in an order in which dependencies come first, so a row waits only for warps that are
// running. A result is its own flag: its word holds all ones until it is published, and so no fence is needed.
#pragma once

#include "core/block.cuh"
#include "core/staging.cuh"

constexpr u32 SUBSTITUTION_THREADS = 256;
// Dependencies that a thread looks at together.
constexpr u32 SUBSTITUTION_BATCH = 4;
// A row with this many left is worth filling a pipeline for.
constexpr u32 STREAMED_ROW = 2048;

DEVICE u32 peek(const u32* result) {
    u32 bits;
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(bits) : "l"(result) : "memory");
    return bits;
}

DEVICE u64 peek(const u64* result) {
    u64 bits;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(bits) : "l"(result) : "memory");
    return bits;
}

DEVICE void publish(u32* result, u32 bits) {
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(result), "r"(bits) : "memory");
}

DEVICE void publish(u64* result, u64 bits) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(result), "l"(bits) : "memory");
}

template <class Bits>
DEVICE bool is_pending(Bits bits) {
    return bits == Bits(~0ull);
}

// Consecutive entries of one row, taken from its outer end towards the diagonal.
struct Span {
    u32 next, len;
};

// One side of the diagonal of a square CSR matrix.
struct DeviceTriangle {
    const u32 *offsets, *cols;
    u32 rows;
    Flag upper;

    // Where a row or column comes in plain substitution. It is its own inverse.
    DEVICE u32 turn(u32 index) const { return upper ? rows - 1 - index : index; }

    DEVICE u32 entry(Span span, u32 i) const { return upper ? span.next - i : span.next + i; }
    DEVICE u32 col(Span span, u32 i) const { return cols[entry(span, i)]; }

    DEVICE Span whole_row(u32 row) const {
        const u32 begin = offsets[row], end = offsets[row + 1];
        return {upper ? end - 1 : begin, end - begin};
    }

    // The entries of `span` whose columns have their turn before `limit`.
    DEVICE Span before(Span span, u32 limit) const {
        return {span.next, partition_point(0, span.len, [&](u32 i) { return turn(col(span, i)) < limit; })};
    }
};

// Runs `work(position)` on whole warps, 32 consecutive positions at a time, until `count` are covered.
template <class Work>
DEVICE void claim_rows(u32* ticket, u32 count, Work work) {
    for (;;) {
        const u64 first = u64(from_lane(lane_id() == 0 ? atomicAdd(ticket, 1) : 0, 0)) * WARP;
        if (first >= count) return;
        work(u32(first) + lane_id());
    }
}

template <class Rule>
struct Streamed {
    Rule rule;
    typename Rule::Sum sum;
    u32 taken;
};

// Has the whole warp fold in a long row, until little is left or a result is pending. A result is three dependent loads
// away, so while one batch is folded, the next three are each at one of those loads.
template <class Rule>
__device__ __noinline__ Streamed<Rule> stream(DeviceTriangle triangle, Rule rule, typename Rule::Row row, Span span,
                                              typename Rule::Sum sum) {
    constexpr u32 ITEMS = Rule::STREAM_ITEMS, BATCH = ITEMS * WARP;
    u32 cols[ITEMS];
    typename Rule::Term terms[ITEMS], awaited[ITEMS];
    typename Rule::Bits results[ITEMS];
    const auto entry = [&](u32 first, u32 i) { return triangle.entry(span, first + i * WARP + lane_id()); };
    // Moves each batch on by one load, and starts the one at `first`.
    const auto advance = [&](u32 first, u32 started) {
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            if (started > 1) awaited[i] = terms[i], results[i] = peek(rule.result(terms[i]));
            if (started > 0) terms[i] = rule.term(row, entry(first - BATCH, i), cols[i]);
            cols[i] = __ldg(triangle.cols + entry(first, i));
        }
    };
#pragma unroll
    for (u32 started = 0; started < 3; ++started) advance(started * BATCH, started);

    u32 taken = 0;
    for (; span.len - taken >= 4 * BATCH; taken += BATCH) {
        typename Rule::Sum parts[ITEMS];
        bool pending = false;
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) parts[i] = rule.part(awaited[i], results[i]), pending |= is_pending(results[i]);
        if (__any_sync(ALL_LANES, pending)) break;
        advance(taken + 3 * BATCH, 3);
        if (span.len - taken >= 16 * BATCH && lane_id() < BATCH / 8) {
            rule.prefetch(triangle.entry(span, taken + 15 * BATCH + 8 * lane_id()));
        }
#pragma unroll
        for (const auto part : parts) sum = rule.fold_lanes(sum, part);
    }
    return {rule, sum, taken};
}

// One lane's row, as it folds in the results of its dependencies, in order. A `Rule` has:
//   term(row, entry, col)   what to keep of an entry while waiting
//   result(term)            the address of the awaited word
//   part(term, bits)        what that result contributes; `Sum{}` contributes nothing
//   fold(sum, part)         and fold_lanes(sum, part), which folds in every lane's part
//   prefetch(entry)         starts what `term` reads on its way into the cache
//   absorb(copy)            takes over what a copy of the rule has found
template <class Rule>
struct Waiting {
    using Sum = typename Rule::Sum;
    using Batch = typename Rule::Term[SUBSTITUTION_BATCH];

    const DeviceTriangle& triangle;
    Rule& rule;
    typename Rule::Row row;
    Span span;
    Sum sum;
    Batch terms;

    DEVICE Waiting(const DeviceTriangle& triangle, Rule& rule, typename Rule::Row row, Span span, Sum sum)
        : triangle(triangle), rule(rule), row(row), span(span), sum(sum) {
        skip(0);
    }

    // Folds in what is ready, and returns the lanes that still wait. The whole warp calls it. It never blocks, because
    // a lane may be waiting for its neighbour.
    DEVICE u32 advance() {
        advance_alone();
        const u32 waiting = __ballot_sync(ALL_LANES, span.len > 0);
        // Past this length, taking the rows in turn with the whole warp is faster than a lane each.
        const u32 long_rows = __ballot_sync(ALL_LANES, span.len > SUBSTITUTION_BATCH * __popc(waiting));
        if (long_rows) advance_together(__ffs(long_rows) - 1);
        return waiting;
    }

private:
    DEVICE void load(Batch& batch, typename Rule::Row of, Span from, u32 first, u32 stride) {
#pragma unroll
        for (u32 i = 0; i < SUBSTITUTION_BATCH; ++i) {
            const u32 entry = triangle.entry(from, min(first + i * stride, from.len - 1));
            batch[i] = rule.term(of, entry, __ldg(triangle.cols + entry));
        }
    }

    DEVICE void skip(u32 count) {
        span = {triangle.entry(span, count), span.len - count};
        if (span.len > 0) load(terms, row, span, 0, 1);
    }

    DEVICE void advance_alone() {
        if (span.len == 0) return;
        typename Rule::Bits results[SUBSTITUTION_BATCH];
        bool pending = false;
#pragma unroll
        for (u32 i = 0; i < SUBSTITUTION_BATCH; ++i) results[i] = i < span.len ? peek(rule.result(terms[i])) : 0;
#pragma unroll
        for (const auto bits : results) pending |= is_pending(bits);
        if (pending) return;
#pragma unroll
        for (u32 i = 0; i < SUBSTITUTION_BATCH; ++i) {
            if (i < span.len) sum = rule.fold(sum, rule.part(terms[i], results[i]));
        }
        skip(min(span.len, SUBSTITUTION_BATCH));
    }

    DEVICE void advance_together(u32 owner) {
        const Span shared_span = from_lane(span, owner);
        Batch batch;
        typename Rule::Bits results[SUBSTITUTION_BATCH];
        load(batch, from_lane(row, owner), shared_span, lane_id(), WARP);
#pragma unroll
        for (u32 i = 0; i < SUBSTITUTION_BATCH; ++i) results[i] = peek(rule.result(batch[i]));

        Sum folded = from_lane(sum, owner);
        u32 taken = 0;
#pragma unroll
        for (u32 i = 0; i < SUBSTITUTION_BATCH; ++i) {
            const u32 stops = __ballot_sync(ALL_LANES, is_pending(results[i]) || taken + lane_id() >= shared_span.len);
            const u32 ready = stops ? __ffs(stops) - 1 : WARP;
            const Sum part = lane_id() < ready ? rule.part(batch[i], results[i]) : Sum{};
            if (ready > 0) folded = rule.fold_lanes(folded, part);
            taken += ready;
            if (stops) break;
        }
        if (taken == SUBSTITUTION_BATCH * WARP && shared_span.len >= STREAMED_ROW) {
            const Streamed<Rule> streamed =
                stream(triangle, rule, from_lane(row, owner), {triangle.entry(shared_span, taken), shared_span.len - taken}, folded);
            rule.absorb(streamed.rule), folded = streamed.sum, taken += streamed.taken;
        }
        if (lane_id() == owner && taken > 0) {
            sum = folded;
            skip(taken);
        }
    }
};
