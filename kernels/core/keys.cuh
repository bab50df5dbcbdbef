// Arrays of keys in any stored form, seen as unsigned 64-bit integers in the same order.
#pragma once

#include "core/step.cuh"

struct Keys {
    Nullable<void> data;  // The keys, or the rows.
    Nullable<u32> cols;   // Null unless the keys are stored as coordinates.
    u64 sign;             // The sign bit of a signed type. Flipping it gives unsigned order.
    u32 width;            // Bytes an element of `data`.
    u32 col_bits;         // How far a row is shifted above its column.

    DEVICE u64 operator[](u32 i) const {
        if (cols) return u64(as<u32>()[i]) << col_bits | cols[i];
        return (width == 8 ? as<u64>()[i] : as<u32>()[i]) ^ sign;
    }

    // Loads `keys[i]` from entry `first + i * STRIDE` where `i * STRIDE < count`, and makes the others all ones.
    // `inspect(i, high, low)` sees each first: a row and a column, or else zero and the key.
    template <u32 STRIDE, class Key, u32 N, class Inspect>
    DEVICE void load(Key (&keys)[N], u64 first, u32 count, Inspect inspect) const {
        // No value is used until every load has started, or each would wait for the one before.
        const auto fetch = [&](auto& loaded, const auto* from) {
#pragma unroll
            for (u32 i = 0; i < N; ++i) loaded[i] = i * STRIDE < count ? from[first + i * STRIDE] : 0;
        };
        const auto finish = [&](auto key_at) {
#pragma unroll
            for (u32 i = 0; i < N; ++i) {
                const Key key = Key(key_at(i));
                keys[i] = i * STRIDE < count ? key : ~Key(0);
            }
        };
        const auto plain = [&](auto& loaded, const auto* from) {
            fetch(loaded, from);
            finish([&](u32 i) { return inspect(i, 0, loaded[i] ^ sign), loaded[i] ^ sign; });
        };
        if (cols) {
            u32 high[N], low[N];
            fetch(high, as<u32>()), fetch(low, cols);
            finish([&](u32 i) { return inspect(i, high[i], low[i]), u64(high[i]) << col_bits | low[i]; });
        } else if (width == 8) {
            u64 loaded[N];
            plain(loaded, as<u64>());
        } else {
            u32 loaded[N];
            plain(loaded, as<u32>());
        }
    }

    template <u32 STRIDE, class Key, u32 N>
    DEVICE void load(Key (&keys)[N], u64 first, u32 count) const {
        load<STRIDE>(keys, first, count, [](u32, u32, u64) {});
    }

    DEVICE void store(u32 i, u64 key) const {
        if (cols) {
            as<u32>()[i] = u32(key >> col_bits);
            cols[i] = u32(key & ((1ull << col_bits) - 1));
        } else if (width == 8) {
            as<u64>()[i] = key ^ sign;
        } else {
            as<u32>()[i] = u32(key ^ sign);
        }
    }

    template <class T>
    DEVICE T* as() const {
        return static_cast<T*>(data);
    }
};
