// Uniform, normal and integer draws. Each element takes one word of one Philox block: 64 bits if it is that wide, and
// otherwise 32.
#include "generate/generate.cuh"
#include "generate/random/philox.cuh"
#include "generate/random/variates.cuh"

struct RandomArgs {
    void* out;
    usize count;
    Encoding encoding;
    Scalar seed;
    Given low, high;  // Integers alone have these.
};

template <class Bits>
using WordFor = decltype(Bits{} + 0u);

// Writes the low bits of the words `draw(0)`, `draw(1)` and so on.
template <class Bits, class Draw>
DEVICE void write_draws(const RandomArgs& args, Draw draw) {
    constexpr u32 BLOCKS = sizeof(WordFor<Bits>) / sizeof(Bits), WORDS = PACK_BYTES / sizeof(WordFor<Bits>);
    write_packs<Bits>(args.out, args.count, [&](u32 pack) {
        Pack<Bits> made;
#pragma unroll
        for (u32 block = 0; block < BLOCKS; ++block) {
            const Pack<WordFor<Bits>> words = draw(pack * BLOCKS + block);
#pragma unroll
            for (u32 i = 0; i < WORDS; ++i) made.elements[block * WORDS + i] = Bits(words.elements[i]);
        }
        return made;
    });
}

template <class Bits>
DEVICE void draw_uniform(const RandomArgs& args) {
    using Word = WordFor<Bits>;
    const u64 seed = args.seed.get<u64>();
    // Scaling by this moves a narrow type's least exponent to f32's, after which its bits are the f32's leading ones.
    const f32 rebias = __int_as_float((1 - args.encoding.least_exponent) << 23);
    write_draws<Bits>(args, [&](u32 block) {
        return philox<Word>(seed, PURPOSE_UNIFORM, block).map([&](Word word, u32) -> Word {
            if constexpr (sizeof(Bits) == 8) return __double_as_longlong(f64(word >> 11) * 0x1p-53);
            const f32 unit = f32(u32(word) >> 8) * 0x1p-24f;
            if constexpr (sizeof(Bits) == 4) return __float_as_uint(unit);
            return __float_as_uint(__fmul_rz(unit, rebias)) >> (23 - args.encoding.mantissa_bits);
        });
    });
}

template <class Bits>
DEVICE void draw_normal(const RandomArgs& args) {
    using Word = WordFor<Bits>;
    const u64 seed = args.seed.get<u64>();
    write_draws<Bits>(args, [&](u32 block) {
        Pack<Word> words = philox<Word>(seed, PURPOSE_NORMAL, block);
#pragma unroll
        for (u32 first = 0; first < PACK_BYTES / sizeof(Word); first += 2) {
            const auto pair = normal_pair(words.elements[first], words.elements[first + 1]);
#pragma unroll
            for (u32 i = 0; i < 2; ++i) {
                Word& bits = words.elements[first + i];
                if constexpr (sizeof(Bits) == sizeof(Word)) memcpy(&bits, &pair.elements[i], sizeof(Word));
                else bits = args.encoding.encode_narrow(pair.elements[i]).bits;
            }
        }
        return words;
    });
}

DEVICE u32 high_product(u32 a, u32 b) { return __umulhi(a, b); }
DEVICE u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }

// Lemire's method: the high half of word × span, unless the low half is one of the few that would bias it. Such an
// element tries its word of the next series. A span of zero stands for every word.
template <class Bits>
DEVICE void draw_integers(const RandomArgs& args, WordFor<Bits> low, WordFor<Bits> span) {
    using Word = WordFor<Bits>;
    constexpr u32 WORDS = PACK_BYTES / sizeof(Word);
    const u64 seed = args.seed.get<u64>();
    const Word biased = span ? (0 - span) % span : 0;
    write_draws<Bits>(args, [&](u32 block) {
        Pack<Word> drawn = {};
#pragma unroll 1
        for (u32 series = 0, pending = (1 << WORDS) - 1; pending; ++series) {
            const Pack<Word> words = philox<Word>(seed, PURPOSE_INTEGERS, block, series);
#pragma unroll
            for (u32 i = 0; i < WORDS; ++i) {
                const Word word = words.elements[i];
                if (pending >> i & 1) drawn.elements[i] = low + (span ? high_product(word, span) : word);
                if (word * span >= biased) pending &= ~(1 << i);
            }
        }
        return drawn;
    });
}

// The least integer not below a bound, held to just beyond the range of every type.
DEVICE i128 ceiling(Exact bound) {
    return bound.is_float ? i128(ceil(fmin(fmax(bound.nearest(), -0x1p65), 0x1p65))) : integer_of(bound);
}

DEVICE void integers(const Step& step, const RandomArgs& args) {
    const Exact from = args.low.get(), to = args.high.get();
    if (!is_finite(from)) return step.fail(1, FAULT_NOT_FINITE);
    if (!is_finite(to)) return step.fail(2, FAULT_NOT_FINITE);
    const i128 low = ceiling(from), high = ceiling(to);
    if (low < args.encoding.least || low > args.encoding.greatest) {
        return step.fail(1, FAULT_BEYOND_TYPE, args.encoding.excess_of(from));
    }
    if (high - 1 > args.encoding.greatest) return step.fail(2, FAULT_BEYOND_TYPE, args.encoding.excess_of(to));
    if (high <= low) return step.fail(2, FAULT_EMPTY_RANGE, excess(RULE_ABOVE, to.bits, u64(low), to.dtype(), exactly(low).dtype()));
    with_width(args.encoding.bytes, [&](auto bits) { draw_integers<decltype(bits)>(args, low, high - low); });
}

DEVICE void uniform(const Step&, const RandomArgs& args) {
    with_width(args.encoding.bytes, [&](auto bits) { draw_uniform<decltype(bits)>(args); });
}

DEVICE void normal(const Step&, const RandomArgs& args) {
    with_width(args.encoding.bytes, [&](auto bits) { draw_normal<decltype(bits)>(args); });
}

INDEX_KERNEL(random_uniform, RandomArgs, uniform)
INDEX_KERNEL(random_normal, RandomArgs, normal)
INDEX_KERNEL(random_integers, RandomArgs, integers)
