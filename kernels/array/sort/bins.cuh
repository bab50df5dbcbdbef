// Ranking the keys that one block holds, on all their bits at once.
//
// The top bits deal the keys into about as many bins as there are keys, in any order. Each key then counts the lesser
// ones in its bin. Only a crowded bin needs more: its keys count within short runs, and the runs are merged.
#pragma once

#include "core/block.cuh"
#include "core/staging.cuh"

// A thread scans a multiple of this many bins.
constexpr u32 BINS_A_THREAD = 4;
constexpr u32 BIN_RUN = 16;

// Hides a value's past, so that the compiler does not keep all that follows from it in registers for a later phase.
DEVICE u32 opaque(u32 value) {
    asm volatile("" : "+r"(value));
    return value;
}

// Thread t holds the keys at the places t + i * THREADS, for each bit i of `present`.
template <u32 THREADS, u32 ITEMS>
struct Bins {
    u32* bins;       // Shared memory for 2^place_bits words. Once scanned, each is its first rank and then its count.
    void* words;     // Shared memory for a key at each place.
    u32 place_bits;  // Enough for any place, and for BINS_A_THREAD bins a thread.
    u32 present;
    u32 items = ITEMS;  // No thread holds more.

    // A barrier must come between this and `rank`.
    DEVICE void clear() const {
        for (u32 i = threadIdx.x; i < (1u << place_bits) / 4; i += THREADS) reinterpret_cast<uint4*>(bins)[i] = {};
    }

    template <class Work>
    DEVICE void for_each(Work work) const {
        const u32 held = opaque(present), thread = opaque(threadIdx.x);
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            if (i >= items) break;
            if (held >> i & 1) work(i, thread + i * THREADS);
        }
    }

    // Gives each `key(i)` its rank, which rises with the place among equal keys, and returns how many there are. Keys
    // beyond `bits` get some rank of their own. Afterwards both arrays are free.
    template <class KeyOf>
    DEVICE u32 rank(KeyOf key, u32 bits, u32 (&ranks)[ITEMS]) const {
        if constexpr (sizeof(key(0)) > 4) {
            if (bits > 32) return rank_as<u64>(key, bits, ranks);
        }
        return rank_as<u32>(key, bits, ranks);
    }

    // Starts copying the element at each place to its rank in shared memory.
    template <class T>
    DEVICE void place(T* ranked, const T* from, const u32 (&ranks)[ITEMS]) const {
        for_each([&](u32 i, u32 place) {
            if constexpr (sizeof(T) >= 4) copy_async(ranked + ranks[i], from + place);
            else ranked[ranks[i]] = from[place];
        });
    }

private:
    // Where a key is: its bin, and then its slot within that.
    static constexpr u32 BIN_SHIFT = 16;

    template <class Word, class KeyOf>
    DEVICE u32 rank_as(KeyOf key, u32 bits, u32 (&where)[ITEMS]) const {
        Word own[ITEMS];
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            if (i >= items) break;
            where[i] = (u32(Word(key(i)) >> remaining(place_bits, bits)) & ((1u << place_bits) - 1)) << BIN_SHIFT;
            // The bits that this loses are those that the whole bin shares.
            own[i] = Word(key(i)) << place_bits | (threadIdx.x + i * THREADS);
        }
        const auto bin = [&](u32 i) { return bins + (opaque(where[i]) >> BIN_SHIFT); };
        const auto mates_in = [&](u32 bin) { return static_cast<Word*>(words) + u16(bin); };
        const auto lay_out = [&] {
            for_each([&](u32 i, u32) { mates_in(*bin(i))[u16(where[i])] = own[i]; });
            __syncthreads();
        };

        for_each([&](u32 i, u32) { where[i] += atomicAdd(bin(i), 1); });
        const u32 total = scan();
        lay_out();
        u32 most = 0;
        for_each([&](u32 i, u32) {
            const u32 own_bin = *bin(i), count = own_bin >> 16;
            where[i] &= ~(BIN_RUN - 1), most = max(most, count);
            const u32 first = u16(where[i]), end = count == 1 ? 0 : min(first + BIN_RUN, count);
#pragma unroll 1
            for (u32 mate = first; mate < end; ++mate) where[i] += mates_in(own_bin)[mate] < own[i];
        });
#pragma unroll 1
        for (u32 run = BIN_RUN; __syncthreads_or(most > run); run *= 2) {
            lay_out();
            for_each([&](u32 i, u32) {
                const u32 own_bin = *bin(i), other = (u16(where[i]) ^ run) & ~(run - 1);
                const auto is_less = [&](u32 mate) { return mates_in(own_bin)[other + mate] < own[i]; };
                where[i] = (where[i] & ~run) + partition_point(0, min(run, remaining(other, own_bin >> 16)), is_less);
            });
        }
        for_each([&](u32 i, u32) { where[i] = u16(*bin(i) + where[i]); });
        __syncthreads();
        return total;
    }

    DEVICE u32 scan() const {
        const u32 packs = (1u << place_bits) / (4 * THREADS);
        uint4* own = reinterpret_cast<uint4*>(bins) + threadIdx.x * packs;
        __syncthreads();
        u32 sum = 0;
        for (u32 i = 0; i < packs; ++i) sum += own[i].x + own[i].y + own[i].z + own[i].w;
        const Scanned<u32> scanned = scan_block(sum);
        u32 next = scanned.before;
        const auto started = [&](u32 count) { return (next += count) - count | count << 16; };
        for (u32 i = 0; i < packs; ++i) {
            const uint4 counts = own[i];
            own[i] = {started(counts.x), started(counts.y), started(counts.z), started(counts.w)};
        }
        __syncthreads();
        return scanned.total;
    }
};
