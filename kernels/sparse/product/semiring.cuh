// How a product's terms are made and joined. src/ops/sparse/product/semiring.rs is its twin.
//
// Kernels are compiled for `Semiring`, which is any at run time, and for `Plain`, the common one on one type of float.
#pragma once

#include "core/bits.cuh"
#include "sparse/product/floats.cuh"
#include "support/ranking.cuh"

constexpr u32 SEMIRING_PLUS_TIMES = 0;
constexpr u32 SEMIRING_PLUS_PAIR = 1;
constexpr u32 SEMIRING_MIN_PLUS = 2;
constexpr u32 SEMIRING_MAX_MIN = 3;
constexpr u32 SEMIRING_MAX_TIMES = 4;
constexpr u32 SEMIRING_OR_AND = 5;

// A running sum is an f64 or an integer, or else the rank of the best term so far.
struct Semiring {
    u32 kind, dtype, width;

    DEVICE bool adds() const { return kind <= SEMIRING_PLUS_PAIR; }
    DEVICE bool adds_floats() const { return kind == SEMIRING_PLUS_TIMES && is_float(dtype); }
    DEVICE u64 load(const void* values, u64 i) const { return kind == SEMIRING_PLUS_PAIR ? 0 : load_bits(values, i, width); }
    DEVICE u64 times(u64 a, u64 b) const { return kind == SEMIRING_PLUS_PAIR ? 1 : term(*this, a, b); }

    DEVICE u64 zero() const {
        const Ranking type = Ranking::of(dtype);
        return adds() || kind == SEMIRING_OR_AND ? 0 : type.rank(type.sign | type.infinity);
    }

    DEVICE u64 plus(u64 a, u64 b) const {
        if (adds_floats()) return __double_as_longlong(__longlong_as_double(a) + __longlong_as_double(b));
        return adds() ? a + b : max(a, b);
    }

    DEVICE void store(void* values, u64 i, u64 sum, u32 = 0) const { store_bits(values, i, width, finished(*this, sum)); }

private:
    // The greatest integer stands for infinity, and a sum stays within its type.
    static DEVICE u64 saturating_sum(Ranking type, u64 a, u64 b) {
        const u64 left = type.rank(a), right = type.rank(b), sum = left + right;
        const bool is_infinite = left == type.all_bits || right == type.all_bits, has_wrapped = sum < left;
        if (is_infinite || (has_wrapped && sum >= type.sign)) return type.bits(type.all_bits);
        return type.bits(has_wrapped || sum >= type.sign ? min(sum - type.sign, type.all_bits) : 0);
    }

    static __device__ __noinline__ u64 term(Semiring ring, u64 a, u64 b) {
        const Ranking type = Ranking::of(ring.dtype);
        if (ring.kind == SEMIRING_OR_AND) return a & ~(type.infinity ? type.sign : 0) && b & ~(type.infinity ? type.sign : 0);
        if (ring.kind == SEMIRING_MAX_MIN) return type.is_nan(a) || type.is_nan(b) ? type.all_bits : min(type.rank(a), type.rank(b));
        if (!type.infinity) {
            if (ring.kind == SEMIRING_MIN_PLUS) return type.rank(type.mirrored(saturating_sum(type, a, b)));
            return ring.kind == SEMIRING_MAX_TIMES ? type.rank(a * b) : a * b;
        }
        const f64 left = float_in(ring.dtype, a), right = float_in(ring.dtype, b);
        if (ring.kind == SEMIRING_PLUS_TIMES) return __double_as_longlong(left * right);
        const u64 rounded = float_bits(ring.dtype, ring.kind == SEMIRING_MIN_PLUS ? left + right : left * right);
        return type.rank(ring.kind == SEMIRING_MIN_PLUS ? type.mirrored(rounded) : rounded);
    }

    static __device__ __noinline__ u64 finished(Semiring ring, u64 sum) {
        if (ring.adds_floats()) return float_bits(ring.dtype, __longlong_as_double(sum));
        if (ring.adds() || ring.kind == SEMIRING_OR_AND) {
            return is_float(ring.dtype) ? float_bits(ring.dtype, f64(sum)) : ring.dtype == DTYPE_BOOL ? sum != 0 : sum;
        }
        const Ranking type = Ranking::of(ring.dtype);
        return ring.kind == SEMIRING_MIN_PLUS ? type.mirrored(type.bits(sum)) : type.bits(sum);
    }
};

template <class T>
struct Plain {
    DEVICE explicit Plain(Semiring) {}

    static DEVICE f64 widened(T value) {
        if constexpr (sizeof(T) == 2) return f32(value);
        else return value;
    }

    DEVICE T load(const void* values, u64 i) const { return static_cast<const T*>(values)[i]; }
    DEVICE f64 times(T a, T b) const { return widened(a) * widened(b); }
    DEVICE f64 zero() const { return 0; }
    DEVICE f64 plus(f64 a, f64 b) const { return a + b; }

    // A product of narrower floats is exact, so fusing changes no bit.
    DEVICE f64 plus_times(f64 sum, f64 a, T b) const { return sizeof(T) < 8 ? fma(a, widened(b), sum) : sum + a * widened(b); }

    // With a count, it stores the mean.
    DEVICE void store(void* values, u64 i, f64 sum, u32 count = 0) const {
        if (count) sum /= count;
        if constexpr (sizeof(T) == 2) static_cast<u16*>(values)[i] = float_bits(is_half(T{}) ? DTYPE_F16 : DTYPE_BF16, sum);
        else static_cast<T*>(values)[i] = sum;
    }

private:
    static DEVICE bool is_half(f16) { return true; }
    static DEVICE bool is_half(bf16) { return false; }
};

template <class Ring>
using SumOf = decltype(static_cast<Ring*>(nullptr)->zero());
template <class Ring>
using ValueOf = decltype(static_cast<Ring*>(nullptr)->load(nullptr, 0));

// A `Csr`.
struct Rows {
    const u32 *offsets, *cols;
    const void* values;
};
