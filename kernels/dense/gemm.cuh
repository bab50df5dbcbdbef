// The product of two dense matrices. A block computes a tile of it, with the sums in registers.
//
// Each chunk of an element's terms is summed left to right by fused multiply-adds, and then so are the chunks' sums. If
// the tiles are too few to fill the device, each chunk has a block of its own, and a second launch adds their sums.
#pragma once

#include "core/number.cuh"
#include "core/pack.cuh"
#include "core/staging.cuh"

constexpr u32 GEMM_THREADS = 256;
constexpr u32 GEMM_BLOCKS_PER_SM = 2;
// The shapes of tile: long by long, twice as long by short, and short by short.
constexpr u32 GEMM_LARGE = 0;
constexpr u32 GEMM_TALL = 1;
constexpr u32 GEMM_SMALL = 2;
// A long side has this many bytes of elements, and a short one this many elements.
constexpr u32 GEMM_LONG_BYTES = 512;
constexpr u32 GEMM_SHORT_SIDE = 32;
constexpr u32 GEMM_CHUNK = 1024;
constexpr u32 EPILOGUE_OPERANDS = 4;

// A factor's lines are the rows of the left one, or the columns of the right one, after any transposing.
struct GemmFactor {
    const void* elements;
    Length lines;
    u32 line_stride, term_stride;
};

// Something that the arithmetic after the product reads: a scalar, or a value for each element, row or column.
struct EpilogueOperand {
    Scalar elements;
    Length len;
    u32 row_stride, col_stride;
};

struct GemmArgs {
    GemmFactor left, right;
    Length terms;
    void* out;
    Nullable<void> chunk_sums;  // A matrix for each chunk, or null if a block goes through all its tile's chunks.
    Flag adds_chunk_sums;       // Whether this is the second launch.
    u32 tile;
    EpilogueOperand operands[EPILOGUE_OPERANDS];
};

// One factor's part in a tile: LINES lines, shared among THREADS threads, with SLICE terms in shared memory at a time.
template <class T, u32 LINES, u32 THREADS, u32 SLICE>
struct GemmSide {
    // The side is cut into BANDS, and a thread has a pack of neighbouring lines in each.
    static constexpr u32 OWN = LINES / THREADS;
    static constexpr u32 PACK = OWN * sizeof(T) < PACK_BYTES ? OWN : PACK_BYTES / sizeof(T);
    static constexpr u32 BANDS = OWN / PACK, BAND = LINES / BANDS;

    struct alignas(PACK * sizeof(T)) Packed {
        T elements[PACK];
    };
    // A value for each of a thread's lines.
    struct Own {
        Packed packs[BANDS];

        DEVICE T& operator[](u32 i) { return packs[i / PACK].elements[i % PACK]; }
        DEVICE void load(const T* lines, u32 thread) {
#pragma unroll
            for (u32 band = 0; band < BANDS; ++band) packs[band] = reinterpret_cast<const Packed*>(lines + band * BAND)[thread];
        }
        DEVICE void store(T* lines, u32 thread) const {
#pragma unroll
            for (u32 band = 0; band < BANDS; ++band) reinterpret_cast<Packed*>(lines + band * BAND)[thread] = packs[band];
        }
    };
    // The padding spreads the copies of neighbouring terms over the banks.
    using Slice = T[SLICE][LINES + 4];

    // A slice's terms are copied and added in groups. Those past the end are skipped.
    static constexpr u32 GROUP = SLICE > 16 ? 16 : 8;
    static DEVICE bool is_past_the_end(u32 term, u32 count) { return term > 0 && term % GROUP == 0 && term >= count; }

    // This thread's share of copying the slices. Neighbouring threads read neighbouring memory in either layout.
    struct Copier {
        const GemmFactor& factor;
        u32 line, term, offsets[LINES / 32];

        DEVICE Copier(const GemmFactor& factor, u32 first_line, u32 lines) : factor(factor) {
            line = factor.term_stride == 1 ? threadIdx.x / 8 : threadIdx.x % 32;
            term = factor.term_stride == 1 ? threadIdx.x % 8 : threadIdx.x / 32;
            // Past the end the last line is read again, for sums that are never stored.
#pragma unroll
            for (u32 i = 0; i < LINES / 32; ++i) {
                offsets[i] = (first_line + min(line + 32 * i, lines - 1 - first_line)) * factor.line_stride;
            }
        }

        // Starts copying the slice at `first`, which has `count` terms and then zeros.
        DEVICE void start(Slice& to, u32 first, u32 count) const {
#pragma unroll
            for (u32 k = 0; k < SLICE; k += 8) {
                if (is_past_the_end(k, count)) break;
                const u32 offset = (first + min(term + k, count - 1)) * factor.term_stride;
#pragma unroll
                for (u32 i = 0; i < LINES / 32; ++i) {
                    const T* from = static_cast<const T*>(factor.elements) + (offsets[i] + offset);
                    copy_async_or_zero(&to[term + k][line + 32 * i], from, term + k < count);
                }
            }
        }
    };
};

// DOWN by ACROSS threads have the sums. Any others only copy.
template <class T, u32 TILE_ROWS, u32 TILE_COLS, u32 DOWN, u32 ACROSS, u32 SLICE>
struct GemmTile {
    static constexpr u32 ROWS = TILE_ROWS, COLS = TILE_COLS;
    using Left = GemmSide<T, ROWS, DOWN, SLICE>;
    using Right = GemmSide<T, COLS, ACROSS, SLICE>;

    struct Slices {
        typename Left::Slice left;
        typename Right::Slice right;
    };
    union Shared {
        Slices buffers[2];
        T band_of_sums[Left::BAND][COLS];
    };

    // Four neighbouring lanes make a square. Shared memory serves a wide load in half the time if such lanes pair up.
    const u32 down = threadIdx.x / (2 * ACROSS) * 2 + threadIdx.x / 2 % 2;
    const u32 across = threadIdx.x % (2 * ACROSS) / 4 * 2 + threadIdx.x % 2;
    const bool has_sums = DOWN * ACROSS == GEMM_THREADS || down < DOWN;
    typename Right::Own sums[Left::OWN] = {};

    DEVICE void add_slices(const Slices& slices, u32 count) {
#pragma unroll
        for (u32 k = 0; k < SLICE; ++k) {
            if (Left::is_past_the_end(k, count)) break;
            typename Left::Own a;
            typename Right::Own b;
            a.load(slices.left[k], down), b.load(slices.right[k], across);
#pragma unroll
            for (u32 i = 0; i < Left::OWN; ++i) {
#pragma unroll
                for (u32 j = 0; j < Right::OWN; ++j) sums[i][j] = fma(a[i], b[j], sums[i][j]);
            }
        }
    }

    // Adds `count` terms from `first` on, and copies each slice while it adds the one before.
    DEVICE void add_terms(
        Shared& shared, const typename Left::Copier& left, const typename Right::Copier& right, u32 first, u32 count) {
        const auto start_slice = [&](u32 done) {
            if (done >= count) return;
            Slices& to = shared.buffers[done / SLICE % 2];
            left.start(to.left, first + done, count - done);
            right.start(to.right, first + done, count - done);
        };
        __syncthreads();
        start_slice(0);
#pragma unroll 1
        for (u32 done = 0; done < count; done += SLICE) {
            await_copies();
            start_slice(done + SLICE);
            if (has_sums) add_slices(shared.buffers[done / SLICE % 2], count - done);
        }
    }

    // Calls `take(row, col, sum)` for the tile's first rows and columns. The sums go through shared memory, so that a
    // warp takes neighbouring columns, and the code of `take` is not repeated for every register.
    template <class Take>
    DEVICE void for_each_sum(Shared& shared, u32 rows, u32 cols, Take take) {
#pragma unroll
        for (u32 band = 0; band < Left::BANDS; ++band) {
            __syncthreads();
#pragma unroll
            for (u32 i = 0; i < Left::PACK; ++i) {
                if (has_sums) sums[band * Left::PACK + i].store(shared.band_of_sums[down * Left::PACK + i], across);
            }
            __syncthreads();
            const u32 first = band * Left::BAND, j = threadIdx.x % COLS, end = j < cols ? min(rows, first + Left::BAND) : 0;
#pragma unroll 4
            for (u32 i = first + threadIdx.x / COLS; i < end; i += GEMM_THREADS / COLS) {
                take(i, j, shared.band_of_sums[i - first][j]);
            }
        }
    }
};

template <class T, class Tile, class Epilogue>
DEVICE void multiply_tiles(const GemmArgs& args, typename Tile::Shared& shared) {
    const u32 rows = args.left.lines.get(), cols = args.right.lines.get(), terms = args.terms.get();
    const u32 chunks = (max(terms, 1u) - 1) / GEMM_CHUNK + 1, elements = rows * cols;
    T *out = static_cast<T*>(args.out), *chunk_sums = static_cast<T*>(args.chunk_sums);
    if (elements == 0) return;

    if (args.adds_chunk_sums) {
        for (u32 i = blockIdx.x * GEMM_THREADS + threadIdx.x; i < elements; i += gridDim.x * GEMM_THREADS) {
            T sum = 0;
#pragma unroll 8
            for (u32 chunk = 0; chunk < chunks; ++chunk) sum += chunk_sums[u64(chunk) * elements + i];
            out[i] = Epilogue::of(args, i / cols, i % cols, sum);
        }
        return;
    }

    const u32 across = (cols - 1) / Tile::COLS + 1, tiles = across * ((rows - 1) / Tile::ROWS + 1);
    const u32 own_chunks = chunk_sums ? 1 : chunks, tasks = chunk_sums ? tiles * chunks : tiles;
    for (u32 task = blockIdx.x; task < tasks; task += gridDim.x) {
        const u32 first_row = task % tiles / across * Tile::ROWS, first_col = task % across * Tile::COLS;
        const typename Tile::Left::Copier left(args.left, first_row, rows);
        const typename Tile::Right::Copier right(args.right, first_col, cols);
        for (u32 chunk = task / tiles; chunk < task / tiles + own_chunks; ++chunk) {
            Tile tile;
            tile.add_terms(shared, left, right, chunk * GEMM_CHUNK, min(terms - chunk * GEMM_CHUNK, GEMM_CHUNK));
            tile.for_each_sum(shared, rows - first_row, cols - first_col, [&](u32 i, u32 j, T sum) {
                const u32 row = first_row + i, col = first_col + j, place = row * cols + col;
                if (chunk_sums) return void(chunk_sums[u64(chunk) * elements + place] = sum);
                sum = (chunk > 0 ? out[place] : 0) + sum;
                out[place] = chunk + 1 == chunks ? Epilogue::of(args, row, col, sum) : sum;
            });
        }
    }
}

// `Epilogue::of(args, row, col, sum)` gives what is stored for an element.
template <class T, class Epilogue>
DEVICE void gemm(const Step&, const GemmArgs& args) {
    constexpr u32 LONG = GEMM_LONG_BYTES / sizeof(T);
    using Large = GemmTile<T, LONG, LONG, 16, 16, 16>;
    using Tall = GemmTile<T, 2 * LONG, GEMM_SHORT_SIDE, 32, 8, 16>;
    // A small tile has little arithmetic to hide each copy behind, so its slices are long.
    using Small = GemmTile<T, GEMM_SHORT_SIDE, GEMM_SHORT_SIDE, 16, 8, 256 / sizeof(T)>;
    __shared__ union alignas(PACK_BYTES) {
        typename Large::Shared large;
        typename Tall::Shared tall;
        typename Small::Shared small;
    } shared;
    if (args.tile == GEMM_LARGE) multiply_tiles<T, Large, Epilogue>(args, shared.large);
    else if (args.tile == GEMM_TALL) multiply_tiles<T, Tall, Epilogue>(args, shared.tall);
    else multiply_tiles<T, Small, Epilogue>(args, shared.small);
}
