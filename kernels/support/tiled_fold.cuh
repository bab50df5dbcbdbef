// Folds each segment of a list of terms, in the order of fold.cuh, at a cost that does not depend on their lengths.
//
// Tiles hold equal numbers of segments plus terms, and cut a long segment only between the chunks of the fold's tree,
// so that no result depends on where its segment lies. A second kernel folds the chunks of such segments.
#pragma once

#include "core/bulk.cuh"
#include "core/load.cuh"
#include "support/fold.cuh"

constexpr u32 TILED_FOLD_THREADS = 256;
constexpr u32 TILED_FOLD_BLOCKS_PER_SM = 6;
// Shared memory for a tile, and the chunk by which it may overrun. A segment or a narrow term takes four bytes.
constexpr u32 TILED_FOLD_BYTES = 24576;
constexpr u32 TILED_FOLD_WIDEST_TILE = 1024;
// A segment of several chunks has at least this many terms for each, so its first term can say where their results go.
constexpr u32 TERMS_A_PARTIAL = FOLD_CHUNK / 2;
// One thread folds a segment of up to this many terms, or half that where its neighbours' would be much shorter.
// Longer ones are shared out a group at a time.
constexpr u32 TERMS_A_THREAD = 2 * FOLD_WIDTH;
// A tile prefetches for those about this far ahead.
constexpr u32 TILED_FOLD_LOOK_AHEAD = 264;

// What the second kernel needs of a segment, in one load.
struct __align__(16) LongFold {
    u32 segment, begin, len;
};

constexpr u32 LONG_FOLD_BYTES = 16;
static_assert(sizeof(LongFold) == LONG_FOLD_BYTES);

struct TiledFold {
    Length count, len;  // Segments, and terms.
    const u32* ends;    // Proved or checked never to fall, and to finish at `len`.
    void* partials;
    LongFold* long_segments;
    u32* long_count;
    u32 tile, most_long;

    DEVICE u32 begin_of(u32 segment) const { return segment ? ends[segment - 1] : 0; }
};

struct Cut {
    u32 segment, term;
};

// The first chunk that starts at or after `place`, where a segment takes one place more than it has terms.
// A warp calls it together.
DEVICE Cut cut_at(const TiledFold& list, u64 place) {
    const u32 count = list.count.get();
    if (place == 0) return {0, 0};
    if (place >= u64(count) + list.len.get()) return {count, list.len.get()};
    const u32 segment = group_partition_point<WARP>(0, count, [&](u32 i) { return u64(list.ends[i]) + i < place; });
    const u32 begin = list.begin_of(segment);
    if (segment == count || u64(begin) + segment == place) return {segment, begin};
    const u32 end = list.ends[segment];
    const u64 term = begin + (place - segment - begin + FOLD_CHUNK - 1) / FOLD_CHUNK * FOLD_CHUNK;
    return term < end ? Cut{segment, u32(term)} : Cut{segment + 1, end};
}

// An array with an element for each term, or nothing.
struct Source {
    const void* elements;
    u32 width;
};

// Every tile prefetches its own ranges, moved on by the same distance, so together they leave no gap.
DEVICE void prefetch_ahead(const TiledFold& list, Cut from, Cut to, const Source (&sources)[2]) {
    if (warp_id() > 2) return;
    const bool of_ends = warp_id() == 2;
    const Source source = of_ends ? Source{list.ends, sizeof(u32)} : warp_id() ? sources[1] : sources[0];
    const u32 count = list.count.get(), len = list.len.get(), total = of_ends ? count : len;
    const u32 begin = of_ends ? from.segment : from.term, end = of_ends ? to.segment : to.term;
    const u64 distance = u64(f32(TILED_FOLD_LOOK_AHEAD * list.tile) * total / (f32(count) + len));
    if (!source.elements || end + distance > total) return;
    prefetch_for_later(static_cast<const char*>(source.elements) + (begin + distance) * source.width,
                       (end - begin) * source.width);
}

struct AsStaged {
    template <class Term>
    DEVICE Term operator()(Term term) const { return term; }
};

// A tile's terms in shared memory. Threads read them a segment's length apart, which meets in the same banks if that is
// even. A gap after each 32 terms mends that, and would spoil some odd lengths.
template <class Term>
struct Staged {
    Term* terms;
    u32 gap_shift;

    DEVICE Term& operator[](u32 i) const { return terms[i + (i >> gap_shift)]; }

    // Folds 1 to FOLD_WIDTH terms.
    template <class Wide, class Finish = AsStaged>
    DEVICE Wide fold(u32 reduce, u32 first, u32 end, Finish finish = {}) const {
        const auto term = [&](u32 i) { return Wide(finish((*this)[i])); };
        Wide folded = term(first);
        if (reduce == REDUCE_SUM) {
#pragma unroll 4
            for (u32 i = first + 1; i < end; ++i) folded = Arithmetic<Wide>::plus(folded, term(i));
        } else {
#pragma unroll 1
            for (u32 i = first + 1; i < end; ++i) folded = reduce_pair(reduce, folded, term(i));
        }
        return folded;
    }
};

// The chunks in a tile that are too long for one thread.
template <class Wide, u32 TERMS>
struct SharedChunks {
    static constexpr u32 MOST_CHUNKS = TERMS / (FOLD_WIDTH + 1) + 4, MOST_GROUPS = TERMS / FOLD_WIDTH + MOST_CHUNKS;
    static constexpr u32 WHOLE = ~0u;

    struct Chunk {
        u32 segment;
        u32 partial;  // Where its result goes, unless it is the WHOLE segment.
        u16 first_group, groups;
    };

    u32 totals;  // Chunks in the high half, and their groups in the low.
    Chunk chunks[MOST_CHUNKS];
    union {
        Wide folded;
        u16 edges[2];
    } groups[MOST_GROUPS];

    DEVICE void add(u32 segment, u32 partial, u32 first, u32 end) {
        const u32 count = (end - first + FOLD_WIDTH - 1) / FOLD_WIDTH, before = atomicAdd(&totals, 1 << 16 | count);
        chunks[before >> 16] = {segment, partial, u16(before), u16(count)};
#pragma unroll 1
        for (auto* group = groups + u16(before); first < end; first += FOLD_WIDTH, ++group) {
            group->edges[0] = first, group->edges[1] = min(first + FOLD_WIDTH, end);
        }
    }
};

// `stage(first, count, staged)` has the block start putting those terms in `staged`, and `store(segment, folded)` takes
// a result, which is `empty` for an empty segment. `sources` are what `stage` reads in order. Each term passes through
// `finish` as it is folded, so that it can be staged in a narrower form.
template <class Term, class Stage, class Store, class Finish = AsStaged>
DEVICE void fold_tile(const TiledFold& list, u32 reduce, const Source (&sources)[2], Stage stage, Store store,
                      Finish finish = {}, Term empty = {}) {
    using Wide = typename Arithmetic<Term>::Wide;
    constexpr u32 PLACE_BYTES = sizeof(Term) < 4 ? 4 : sizeof(Term);
    constexpr u32 PLACES = sizeof(Term) > 8 ? TILED_FOLD_WIDEST_TILE + FOLD_CHUNK : TILED_FOLD_BYTES / PLACE_BYTES;
    using Chunks = SharedChunks<Wide, PLACES>;
    __shared__ uint4 memory[(PLACES + PLACES / 32 + 8) * PLACE_BYTES / 16];
    __shared__ Chunks shared;
    __shared__ Cut cuts[2];
    const u32 count = list.count.get();
    if (u64(blockIdx.x) * list.tile >= u64(count) + list.len.get()) return;
    if (warp_id() < 2) {
        const Cut cut = cut_at(list, u64(blockIdx.x + warp_id()) * list.tile);
        if (lane_id() == 0) cuts[warp_id()] = cut, shared.totals = 0;
    }
    __syncthreads();

    const Cut from = cuts[0], to = cuts[1];
    const u32 terms = to.term - from.term, whole = to.segment - from.segment, segments = whole + (to.segment < count);
    const u32 mean = (terms + whole / 2) / max(whole, 1u);
    u32* edges = reinterpret_cast<u32*>(memory);
    const Staged<Term> staged{reinterpret_cast<Term*>(memory + segments / 4 + 1),
                              mean % 2 && mean < TERMS_A_THREAD ? 31u : 5u};
    if (threadIdx.x == 0 && from.segment == 0) edges[0] = 0;
    for (u32 i = threadIdx.x + (from.segment == 0); i <= segments; i += TILED_FOLD_THREADS) {
        copy_async(edges + i, list.ends + from.segment + i - 1);
    }
    prefetch_ahead(list, from, to, sources);
    stage(from.term, terms, staged);
    await_copies();

#pragma unroll 1
    for (u32 i = threadIdx.x; i < segments; i += TILED_FOLD_THREADS) {
        const u32 segment = from.segment + i, begin = edges[i], len = edges[i + 1] - begin, first = begin - from.term;
        if (len > FOLD_CHUNK) {
            for (u64 term = max(begin, from.term); term < min(begin + len, to.term); term += FOLD_CHUNK) {
                const u32 done = u32(term) - begin, partial = begin / TERMS_A_PARTIAL + done / FOLD_CHUNK;
                shared.add(segment, partial, first + done, first + done + min(FOLD_CHUNK, len - done));
                if (done == 0) list.long_segments[atomicAdd(list.long_count, 1)] = {segment, begin, len};
            }
        } else if (i == whole) {
            break;
        } else if (len > (mean < FOLD_WIDTH / 2 ? FOLD_WIDTH : TERMS_A_THREAD)) {
            shared.add(segment, Chunks::WHOLE, first, first + len);
        } else {
            Wide folded = Wide(empty);
#pragma unroll 1
            for (u32 done = 0; done < len; done += FOLD_WIDTH) {
                const Wide group =
                    staged.template fold<Wide>(reduce, first + done, first + min(done + FOLD_WIDTH, len), finish);
                folded = done ? reduce_pair(reduce, folded, group) : group;
            }
            store(segment, folded);
        }
    }
    __syncthreads();
    if (shared.totals == 0) return;

    for (u32 i = threadIdx.x; i < u16(shared.totals); i += TILED_FOLD_THREADS) {
        auto& group = shared.groups[i];
        group.folded = staged.template fold<Wide>(reduce, group.edges[0], group.edges[1], finish);
    }
    __syncthreads();
    if (threadIdx.x >= shared.totals >> 16) return;
    const typename Chunks::Chunk chunk = shared.chunks[threadIdx.x];
    const Staged<Wide> groups{&shared.groups[0].folded, 31};
    const Wide folded = groups.template fold<Wide>(reduce, chunk.first_group, chunk.first_group + chunk.groups);
    if (chunk.partial == Chunks::WHOLE) store(chunk.segment, folded);
    else static_cast<Wide*>(list.partials)[chunk.partial] = folded;
}

// A warp folds the chunks of each long segment.
template <class Wide, class Store>
DEVICE void fold_long_segments(const TiledFold& list, u32 reduce, Store store) {
    constexpr u32 WARPS = TILED_FOLD_THREADS / WARP;
    for (u32 i = blockIdx.x * WARPS + warp_id(); i < list.most_long; i += gridDim.x * WARPS) {
        // The entry is loaded beside the count, before it is known to exist.
        const LongFold entry = load_global(list.long_segments + i);
        if (i >= load_global(list.long_count)) break;
        const u32 segment = entry.segment, begin = entry.begin, len = entry.len;
        const u32 chunks = (len - 1) / FOLD_CHUNK + 1;
        const auto partial = [partials = static_cast<const Wide*>(list.partials)](u32 index) {
            return partials[index];
        };
        const Wide folded = fold_in_warp(reduce, begin / TERMS_A_PARTIAL, chunks, partial);
        if (lane_id() == 0) store(segment, folded);
    }
}
