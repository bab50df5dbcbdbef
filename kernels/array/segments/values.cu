// Reduces each segment of a list of values, which may be given by their places.
#include "support/stray.cuh"
#include "support/tiled_fold.cuh"

constexpr u32 SEGMENT_GATHER_ITEMS = 6;

struct SegmentValuesArgs {
    TiledFold segments;
    const void* values;
    Nullable<const u32> order;  // Each member's place among `values`, not yet checked. Null if it is its own.
    void* out;
    Nullable<const u32> slots;  // The element of `out` that each segment joins. Null if it simply has its own.
    Scalar empty;               // What an empty segment gives.
    u32 reduce;
};

template <class T>
DEVICE void stage_values(const Step& step, const SegmentValuesArgs& args, u32 first_member, u32 count,
                         Staged<T> staged) {
    const T* values = static_cast<const T*>(args.values);
    const u32 len = args.segments.len.get();
    FirstStray stray;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += SEGMENT_GATHER_ITEMS * TILED_FOLD_THREADS) {
        const auto slot = [&](u32 i) { return first + i * TILED_FOLD_THREADS; };
        const auto member = [&](u32 i) { return first_member + min(slot(i), count - 1); };
        u32 places[SEGMENT_GATHER_ITEMS];
#pragma unroll
        for (u32 i = 0; i < SEGMENT_GATHER_ITEMS; ++i) {
            places[i] = args.order ? __ldcs(args.order + member(i)) : member(i);
        }
        T loaded[SEGMENT_GATHER_ITEMS];
#pragma unroll
        for (u32 i = 0; i < SEGMENT_GATHER_ITEMS; ++i) {
            if (places[i] >= len) stray.note(member(i));
            const T* value = values + min(places[i], len - 1);
            if constexpr (sizeof(T) < 4) loaded[i] = *value;
            else if (slot(i) < count) copy_async(&staged[slot(i)], value);
        }
#pragma unroll
        for (u32 i = 0; i < SEGMENT_GATHER_ITEMS; ++i) {
            if (sizeof(T) < 4 && slot(i) < count) staged[slot(i)] = loaded[i];
        }
    }
    stray.report(step, RULE_INDEX, args.order, len);
}

template <class T>
DEVICE auto storing(const SegmentValuesArgs& args) {
    return [&](u32 segment, typename Arithmetic<T>::Wide folded) {
        T& out = static_cast<T*>(args.out)[args.slots ? args.slots[segment] : segment];
        out = T(args.slots ? Arithmetic<decltype(folded)>::plus(decltype(folded)(out), folded) : folded);
    };
}

template <class T>
DEVICE void reduce_values(const Step& step, const SegmentValuesArgs& args) {
    const auto stage = [&](u32 first, u32 count, Staged<T> staged) { stage_values(step, args, first, count, staged); };
    const Source source = args.order ? Source{args.order, sizeof(u32)} : Source{args.values, sizeof(T)};
    fold_tile<T>(args.segments, args.reduce, {source, {}}, stage, storing<T>(args), AsStaged{}, args.empty.get<T>());
}

template <class T>
DEVICE void finish_long(const Step&, const SegmentValuesArgs& args) {
    fold_long_segments<typename Arithmetic<T>::Wide>(args.segments, args.reduce, storing<T>(args));
}

#define VALUES_KERNELS(T)                                                                                     \
    KERNEL(segment_values_##T, SegmentValuesArgs, TILED_FOLD_THREADS, TILED_FOLD_BLOCKS_PER_SM, reduce_values<T>) \
    KERNEL(long_segment_values_##T, SegmentValuesArgs, TILED_FOLD_THREADS, 1, finish_long<T>)
FOR_EACH_NUMBER(VALUES_KERNELS)
