// Evenly spaced numbers: exact if they are made of integers, and otherwise worked out in f64.
#include "core/block.cuh"
#include "generate/generate.cuh"

struct SequenceArgs {
    void* out;
    Encoding encoding;
    Nullable<u32> out_len;  // Null for `linspace`, which fills its capacity and has no step.
    u32 capacity;
    Flag is_exact;
    Given start, stop, step;
};

// Casts `term(i)` for each i below `len` to the result's type.
template <class Term>
DEVICE void write_terms(const Step& step, const SequenceArgs& args, u32 len, Term term) {
    const Sink sink{args.out, args.encoding.bytes};
    for_each_index(len, [&](u32 i) {
        const Exact value = term(i);
        const Encoded encoded = args.encoding.encode(value);
        sink.store(i, encoded.bits);
        if (!encoded.fits) step.fail(i, FAULT_OUT_OF_RANGE, args.encoding.excess_of(value));
    });
}

DEVICE bool check_finite(const Step& step, u32 operand, Exact value) {
    if (!is_finite(value)) step.fail(operand, FAULT_NOT_FINITE);
    return is_finite(value);
}

DEVICE Exact exactly(f64 real) { return Exact::of(real); }

// Writes and counts those of the first `steps` terms that lie before `stop`, both as they are and as they are stored.
template <class Number, class Term>
DEVICE void write_range(const Step& step, const SequenceArgs& args, Number steps, Number stop, bool rises, Term term) {
    const Encoding& encoding = args.encoding;
    const auto is_before = [&](Number value) { return rises ? value < stop : value > stop; };
    const auto is_kept = [&](u32 i) {
        if (!is_before(term(i))) return false;
        if (encoding.kind != ENCODING_NARROW && encoding.kind != ENCODING_DOUBLE) return true;
        const Encoded stored = encoding.encode(exactly(term(i)));
        return !stored.fits || is_before(Number(encoding.decode(stored.bits).nearest()));
    };
    if (steps > args.capacity && is_kept(args.capacity)) {
        const u64 count = steps < Number(~0ull) ? u64(steps) : ~0ull;
        return step.fail(args.capacity, FAULT_BEYOND_CAPACITY, excess(RULE_STEPS, count, args.capacity));
    }
    const u32 most = steps > args.capacity ? args.capacity : steps > 0 ? u32(steps) : 0;
    // Every thread counts for itself, and from the end that nearly always takes one look.
    const u32 len = most - gallop(0, most, [&](u32 back) { return !is_kept(most - 1 - back); });
    if (blockIdx.x == 0 && threadIdx.x == 0) *args.out_len = len;
    write_terms(step, args, len, [&](u32 i) { return exactly(term(i)); });
}

DEVICE void by_step(const Step& step, const SequenceArgs& args) {
    const Exact start = args.start.get(), stop = args.stop.get(), stride = args.step.get();
    if (!check_finite(step, 0, start) || !check_finite(step, 1, stop) || !check_finite(step, 2, stride)) return;
    if (stride.nearest() == 0) return step.fail(2, FAULT_ZERO_STEP);
    if (args.is_exact) {
        const i128 first = integer_of(start), end = integer_of(stop), gap = integer_of(stride);
        const i128 steps = (end - first + gap - (gap > 0 ? 1 : -1)) / gap;
        write_range(step, args, steps, end, gap > 0, [&](u32 i) { return first + gap * i; });
    } else {
        const f64 first = start.nearest(), end = stop.nearest(), gap = stride.nearest();
        write_range(step, args, ceil((end - first) / gap), end, gap > 0, [&](u32 i) { return fma(gap, f64(i), first); });
    }
}

DEVICE void by_count(const Step& step, const SequenceArgs& args) {
    const Exact start = args.start.get(), stop = args.stop.get();
    if (!check_finite(step, 0, start) || !check_finite(step, 1, stop)) return;
    const u32 gaps = max(args.capacity, 2u) - 1;
    if (args.is_exact) {
        // The gap is whole + part / gaps, which keeps the division for each term within 64 bits.
        const i128 first = integer_of(start), span = integer_of(stop) - first;
        const i128 whole = (span < 0 ? span - (gaps - 1) : span) / gaps;
        const u64 part = span - whole * gaps;
        write_terms(step, args, args.capacity, [&](u32 i) {
            const u64 carried = part * i / gaps;
            const i128 below = first + whole * i + carried;
            return exactly(below + (below < 0 && carried * gaps != part * i));
        });
    } else {
        const f64 first = start.nearest(), last = stop.nearest(), span = last - first;
        const bool overflows = !isfinite(span * gaps);
        write_terms(step, args, args.capacity, [&](u32 i) {
            if (i == 0 || i == gaps) return i == 0 ? start : stop;
            return Exact::of(overflows ? first / gaps * (gaps - i) + last / gaps * i : first + span * i / gaps);
        });
    }
}

INDEX_KERNEL(arange, SequenceArgs, by_step)
INDEX_KERNEL(linspace, SequenceArgs, by_count)
