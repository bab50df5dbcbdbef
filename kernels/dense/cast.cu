// The conversions that formulas lack: to and from 8-bit floats and complex types, and between wrapping integers.
#include "support/encoding.cuh"

struct CastArgs {
    Scalar from;  // An array is passed as the address of a computed scalar is.
    Sink to;
    Count count;  // Of real numbers.
    Encoding source, target;
    Flag wraps;
    Flag is_complex;  // Whether each entry is two of them.
};

// The first of an entry's real numbers that does not fit.
DEVICE Exact misfit_in(const CastArgs& args, u64 entry) {
    const auto part = [&](u64 i) { return args.source.decode(load_bits(args.from, i, args.source.bytes)); };
    const Exact real = part(entry << args.is_complex);
    return args.is_complex && args.target.encode(real).fits ? part(2 * entry + 1) : real;
}

// A value that does not fit is reported afterwards, which keeps the call out of the unrolled loop.
DEVICE void convert(const Step& step, const CastArgs& args) {
    u32 first_misfit = ~0u;
    map_elements(
        args.count.get(), [&](u64 i) { return load_bits(args.from, i, args.source.bytes); },
        [&](u64 i, u64 bits) {
            const Encoded encoded = args.target.encode(args.source.decode(bits));
            args.to.store(i, encoded.bits);
            if (!encoded.fits && !args.wraps) first_misfit = min(first_misfit, u32(i >> args.is_complex));
        });
    if (first_misfit != ~0u) step.fail(first_misfit, FAULT_OUT_OF_RANGE, args.target.excess_of(misfit_in(args, first_misfit)));
}

MAP_KERNEL(cast, CastArgs, convert)
