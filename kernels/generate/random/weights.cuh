// Rows of weights of any real type, at any scale. src/ops/generate/random/multinomial/weights.rs is its twin.
#pragma once

#include "generate/generate.cuh"

// mantissa × 2^exponent, but for a constant factor. Both are zero for zero; otherwise the mantissa's top bit is set.
struct Weight {
    u64 mantissa;
    u32 exponent;
    bool is_valid;

    static DEVICE Weight of(f64 value) {
        if (!(value > 0 && isfinite(value))) return {0, 0, value == 0};
        const u64 bits = __double_as_longlong(value);
        const u32 field = max(u32(bits >> 52), 1u);
        const u64 digits = bits - (u64(field - 1) << 52);
        const u32 zeros = __clzll(digits);
        return {digits << zeros, field + 64 - zeros, true};
    }
};

struct Weights {
    const void* data;
    Encoding encoding;
    Count rows;
    Length categories;

    // Calls `use(i, weight)` for the N categories from `first` on. What lies beyond the counted sizes weighs nothing.
    template <u32 N, class Use>
    DEVICE void for_each(const Step& step, u32 row, u32 first, Use use) const {
        const u32 len = categories.get(), present = row < rows.get() ? len - min(first, len) : 0;
        const u64 start = u64(row) * len + first;
        u64 bits[N];
        with_width(encoding.bytes, [&](auto width) {
            const auto* elements = static_cast<const decltype(width)*>(data) + start;
#pragma unroll
            for (u32 i = 0; i < N; ++i) bits[i] = i < present ? elements[i] : 0;
        });
        const auto use_all = [&](auto decode) {
#pragma unroll
            for (u32 i = 0; i < N; ++i) {
                const Weight weight = Weight::of(decode(bits[i]));
                if (!weight.is_valid) step.fail(start + i, FAULT_BAD_WEIGHT);
                use(i, weight);
            }
        };
        const bool is_f32 = encoding.kind == ENCODING_NARROW && encoding.bytes == 4;
        if (is_f32) use_all([](u32 bits) { return __uint_as_float(bits); });
        else use_all([&](u64 bits) { return encoding.decode(bits).nearest(); });
    }
};
