// The product of two dense matrices. A block computes a square tile of it, with the sums in registers.
//
// Each chunk of an element's terms is summed left to right by fused multiply-adds, and then so are the chunks' sums. If
// the tiles are too few to fill the device, each chunk has a block of its own, and a second launch adds their sums.
#pragma once

#include "core/number.cuh"
#include "core/pack.cuh"
#include "core/staging.cuh"

constexpr u32 GEMM_THREADS = 256;
constexpr u32 GEMM_BLOCKS_PER_SM = 2;
// A tile has this many bytes of elements along each side.
constexpr u32 GEMM_TILE_BYTES = 512;
// The side of a tile, for a product that has no more rows or columns than this.
constexpr u32 GEMM_NARROW_SIDE = 32;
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
    Flag is_narrow;
    EpilogueOperand operands[EPILOGUE_OPERANDS];
};

template <class T, u32 TILE_SIDE>
struct GemmTile {
    static constexpr u32 SIDE = TILE_SIDE, HALF = SIDE / 2, PACK = SIDE / 32;
    // The terms that are in shared memory at a time. A narrow tile has little arithmetic to hide each copy behind.
    static constexpr u32 SLICE = 16 * GEMM_TILE_BYTES / (SIDE * sizeof(T));
    // A slice's terms are copied and added in groups of this many. Groups past the end are skipped.
    static constexpr u32 GROUP = 16;

    struct alignas(PACK * sizeof(T)) Packed {
        T elements[PACK];
    };
    // The padding spreads the copies of neighbouring terms over the banks.
    using Slice = T[SLICE][SIDE + 4];

    union Shared {
        Slice slices[2][2];  // Two buffers, each with a slice of both factors.
        T half_of_sums[HALF][SIDE];
    };

    static DEVICE bool is_past_the_end(u32 term, u32 count) { return term > 0 && term % GROUP == 0 && term >= count; }

    // This thread's share of copying a factor's slices. Neighbouring threads read neighbouring memory in either layout.
    struct Copier {
        const GemmFactor& factor;
        u32 line, term, offsets[SIDE / 32];

        DEVICE Copier(const GemmFactor& factor, u32 first_line, u32 lines) : factor(factor) {
            line = factor.term_stride == 1 ? threadIdx.x / 8 : threadIdx.x % 32;
            term = factor.term_stride == 1 ? threadIdx.x % 8 : threadIdx.x / 32;
            // Past the end the last line is read again, for sums that are never stored.
#pragma unroll
            for (u32 i = 0; i < SIDE / 32; ++i) {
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
                for (u32 i = 0; i < SIDE / 32; ++i) {
                    const T* from = static_cast<const T*>(factor.elements) + (offsets[i] + offset);
                    copy_async_or_zero(&to[term + k][line + 32 * i], from, term + k < count);
                }
            }
        }
    };

    // A thread has a pack of rows in each half of the tile, and a pack of columns in each half.
    const u32 row = threadIdx.x / 16 * PACK, col = threadIdx.x % 16 * PACK;
    Packed sums[2 * PACK][2] = {};

    static DEVICE Packed& pack_at(T& first) { return reinterpret_cast<Packed&>(first); }

    DEVICE void add_slice(Slice& left, Slice& right, u32 count) {
#pragma unroll
        for (u32 k = 0; k < SLICE; ++k) {
            if (is_past_the_end(k, count)) break;
            const Packed a[2] = {pack_at(left[k][row]), pack_at(left[k][HALF + row])};
            const Packed b[2] = {pack_at(right[k][col]), pack_at(right[k][HALF + col])};
#pragma unroll
            for (u32 i = 0; i < 2 * PACK; ++i) {
#pragma unroll
                for (u32 j = 0; j < 2 * PACK; ++j) {
                    T& sum = sums[i][j / PACK].elements[j % PACK];
                    sum = fma(a[i / PACK].elements[i % PACK], b[j / PACK].elements[j % PACK], sum);
                }
            }
        }
    }

    // Adds `count` terms from `first` on, and copies each slice while it adds the one before.
    DEVICE void add_terms(Shared& shared, const Copier& left, const Copier& right, u32 first, u32 count) {
        const auto start_slice = [&](u32 done) {
            if (done >= count) return;
            auto& to = shared.slices[done / SLICE % 2];
            left.start(to[0], first + done, count - done);
            right.start(to[1], first + done, count - done);
        };
        __syncthreads();
        start_slice(0);
#pragma unroll 1
        for (u32 done = 0; done < count; done += SLICE) {
            await_copies();
            start_slice(done + SLICE);
            auto& slices = shared.slices[done / SLICE % 2];
            add_slice(slices[0], slices[1], count - done);
        }
    }

    // Calls `take(row, col, sum)` for the tile's first rows and columns. The sums go through shared memory, so that a
    // warp takes neighbouring columns, and the code of `take` is not repeated for every register.
    template <class Take>
    DEVICE void for_each_sum(Shared& shared, u32 rows, u32 cols, Take take) {
#pragma unroll
        for (u32 half = 0; half < 2; ++half) {
            __syncthreads();
#pragma unroll
            for (u32 i = 0; i < PACK; ++i) {
                pack_at(shared.half_of_sums[row + i][col]) = sums[half * PACK + i][0];
                pack_at(shared.half_of_sums[row + i][HALF + col]) = sums[half * PACK + i][1];
            }
            __syncthreads();
            const u32 j = threadIdx.x % SIDE, end = j < cols ? min(rows, (half + 1) * HALF) : 0;
#pragma unroll 4
            for (u32 i = half * HALF + threadIdx.x / SIDE; i < end; i += GEMM_THREADS / SIDE) {
                take(i, j, shared.half_of_sums[i - half * HALF][j]);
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

    const u32 across = (cols - 1) / Tile::SIDE + 1, tiles = across * ((rows - 1) / Tile::SIDE + 1);
    const u32 own_chunks = chunk_sums ? 1 : chunks, tasks = chunk_sums ? tiles * chunks : tiles;
    for (u32 task = blockIdx.x; task < tasks; task += gridDim.x) {
        const u32 first_row = task % tiles / across * Tile::SIDE, first_col = task % across * Tile::SIDE;
        const typename Tile::Copier left(args.left, first_row, rows), right(args.right, first_col, cols);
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
    using Wide = GemmTile<T, GEMM_TILE_BYTES / sizeof(T)>;
    using Narrow = GemmTile<T, GEMM_NARROW_SIDE>;
    __shared__ union alignas(PACK_BYTES) {
        typename Wide::Shared wide;
        typename Narrow::Shared narrow;
    } shared;
    if (args.is_narrow) multiply_tiles<T, Narrow, Epilogue>(args, shared.narrow);
    else multiply_tiles<T, Wide, Epilogue>(args, shared.wide);
}
