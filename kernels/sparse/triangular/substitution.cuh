// A recurrence over the rows of a triangle, in one launch: each row waits for the results of the rows it depends on.
//
// Warps claim rows by ticket, in an order in which dependencies come first, so a row waits only for warps that are
// running. A result is its own flag: its word holds all ones until it is published, and so no fence is needed.
#pragma once

#include "core/block.cuh"

constexpr u32 SUBSTITUTION_THREADS = 256;
// Dependencies that a thread looks at together.
constexpr u32 SUBSTITUTION_BATCH = 4;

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

template <class Bits>
DEVICE Bits await_result(const Bits* result) {
    Bits bits;
    do bits = peek(result);
    while (is_pending(bits));
    return bits;
}

// The word to publish for a number. One NaN looks like a pending word, so the NaN next to it stands in.
template <class Bits, class T>
DEVICE Bits to_result(T number) {
    Bits bits;
    memcpy(&bits, &number, sizeof(T));
    return bits - is_pending(bits);
}

template <class T, class Bits>
DEVICE T from_result(Bits bits) {
    T number;
    memcpy(&number, &bits, sizeof(T));
    return number;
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

// Runs `work(position)` on whole warps, with consecutive positions for each `TEAM` lanes, until `count` are covered.
template <u32 TEAM = 1, class Work>
DEVICE void claim_rows(u32* ticket, u32 count, Work work) {
    for (;;) {
        const u64 first = u64(from_lane(lane_id() == 0 ? atomicAdd(ticket, 1) : 0, 0)) * (WARP / TEAM);
        if (first >= count) return;
        work(u32(first) + lane_id() / TEAM);
    }
}

// One lane's row, as it folds in the results of its dependencies, in order. A `Rule` has:
//   term(row, entry)        what to keep of an entry while waiting
//   result(term)            the address of the awaited word
//   part(term, bits)        what that result contributes; `Sum{}` contributes nothing
//   fold(sum, part)         and fold_lanes(sum, part), which folds in every lane's part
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
            batch[i] = rule.term(of, triangle.entry(from, min(first + i * stride, from.len - 1)));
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
        if (lane_id() == owner && taken > 0) {
            sum = folded;
            skip(taken);
        }
    }
};
