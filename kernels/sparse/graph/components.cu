// Connected components by a concurrent union-find (Jaiganesh and Burtscher, "A High-Performance Connected Components
// Implementation for GPUs", 2018). A parent is always less than its child, so each tree's root is its least vertex,
// whatever the order of the unions.
#include "core/block.cuh"
#include "core/indices.cuh"
#include "core/load.cuh"
#include "core/staging.cuh"

constexpr u32 UNION_THREADS = 256;
constexpr u32 UNION_BLOCKS_PER_SM = 4;
constexpr u32 FLATTEN_BLOCKS_PER_SM = 8;
constexpr u32 JOIN_THREADS = 1024;
constexpr u32 UNION_EDGES = 8;

struct UnionArgs {
    const u32 *from, *to;
    Length edges, vertices;
    u32* parents;
    Flag has_trees;  // Whether any vertex has a parent yet.
    u32 sampling;  // A kernel takes one in this many of the edges.
    // A bit for each of the first vertices, which says that it is in the giant tree. Most edges lie within that, and this
    // shows it with no load from a random place in global memory.
    u32* members;
    u32 member_words;
};

#define EACH_EDGE(i) _Pragma("unroll") for (u32 i = 0; i < UNION_EDGES; ++i)

// Calls `visit` with several of the sampled edges at a time. The last edge is repeated to fill a batch.
template <class Visit>
DEVICE void for_each_batch(const UnionArgs& args, Visit visit) {
    const u32 edges = args.edges.get(), step = WARP * args.sampling, stride = UNION_EDGES * step;
    for_each_index(u64(edges ? (edges - 1) / stride + 1 : 0) * WARP, [&](u32 thread) {
        const u32 first = thread / WARP * stride;
        u32 batch[UNION_EDGES];
        EACH_EDGE(i) batch[i] = first + min(i * step + lane_id(), edges - 1 - first);
        visit(batch);
    });
}

// The first two kernels only make a start, since `join` sees every edge again. So they need no atomics: where stores
// race, a link is lost, but each that remains is true.

// Links each vertex's flat tree to that of the end of its first edge.
DEVICE void plant(const Step&, const UnionArgs& args) {
    for_each_batch(args, [&](const u32(&edges)[UNION_EDGES]) {
        u32 from[UNION_EDGES], before[UNION_EDGES], to[UNION_EDGES];
        EACH_EDGE(i) from[i] = load_global(args.from + edges[i]), before[i] = load_global(args.from + max(edges[i], 1u) - 1);
        EACH_EDGE(i) to[i] = load_if(from[i] != before[i], args.to + edges[i]);
        u32 roots[UNION_EDGES];
        EACH_EDGE(i) roots[i] = args.has_trees ? load_if(from[i] != before[i], args.parents + from[i]) : from[i];
        EACH_EDGE(i) to[i] = args.has_trees ? load_if(from[i] != before[i], args.parents + to[i]) : to[i];
        EACH_EDGE(i) if (from[i] != before[i] && to[i] < roots[i]) args.parents[roots[i]] = to[i];
    });
}

// Calls `link` with the parents of each edge's ends, if those differ. It skips edges whose ends are both `is_member`s.
template <class IsMember, class Link>
DEVICE void for_each_bridge(const UnionArgs& args, IsMember is_member, Link link) {
    for_each_batch(args, [&](const u32(&edges)[UNION_EDGES]) {
        u32 from[UNION_EDGES], to[UNION_EDGES], bridges = 0;
        EACH_EDGE(i) from[i] = __ldcs(args.from + edges[i]), to[i] = __ldcs(args.to + edges[i]);
        EACH_EDGE(i) {
            const bool may_be_bridge = !(is_member(from[i]) & is_member(to[i]));
            from[i] = load_if(may_be_bridge, args.parents + from[i]), to[i] = load_if(may_be_bridge, args.parents + to[i]);
        }
        EACH_EDGE(i) bridges |= u32(from[i] != to[i]) << i;
        // Each lane takes its own next bridge, so that the warp's few go together.
        for (; bridges; bridges &= bridges - 1) {
            u32 own_from = 0, own_to = 0;
            EACH_EDGE(i) if (i + 1 == __ffs(bridges)) own_from = from[i], own_to = to[i];
            link(own_from, own_to);
        }
    });
}

// Links flat trees. Once most vertices share a root, `join` has few atomics to make, and those seldom meet.
DEVICE void graft(const Step&, const UnionArgs& args) {
    for_each_bridge(args, [](u32) { return false; }, [&](u32 a, u32 b) {
        const u32 high = max(a, b), low = min(a, b);
        if (load_global(args.parents + high) > low) args.parents[high] = low;
    });
}

// A cached parent may be out of date, but it is still in the same tree. The path is halved on the way.
DEVICE u32 root_of(u32* parents, u32 vertex) {
    u32 parent = load_global(parents + vertex);
    for (u32 grandparent; parent != vertex && (grandparent = load_global(parents + parent)) != parent;) {
        parents[vertex] = grandparent, vertex = parent, parent = grandparent;
    }
    return parent;
}

// A root can hang from any lesser vertex. So only the greater side climbs, and threads do not queue to read the giant's root.
DEVICE void unite(u32* parents, u32 a, u32 b) {
    while (a != b) {
        const u32 high = max(a, b), root = root_of(parents, high);
        b = min(a, b), a = root > b ? atomicCAS(parents + root, root, b) : root;
        if (root > b && a == root) return;
    }
}

DEVICE void join(const Step&, const UnionArgs& args) {
    extern __shared__ u32 members[];
    const u32 words = min(args.member_words, args.vertices.get() / WARP);
    for (u32 i = threadIdx.x; i < words; i += JOIN_THREADS) copy_async(members + i, args.members + i);
    await_copies();
    const auto is_member = [&](u32 vertex) { return (vertex / WARP < words ? members[vertex / WARP] : 0) >> vertex % WARP & 1; };
    for_each_bridge(args, is_member, [&](u32 a, u32 b) { unite(args.parents, a, b); });
}

// Points each vertex at its root. It stores every step, so that others on a long path can jump ahead by it.
DEVICE void flatten(const Step&, const UnionArgs& args) {
    for_each_index(args.vertices.get(), [&](u32 vertex) {
        u32 parent = __ldcg(args.parents + vertex), ancestor = load_global(args.parents + parent);
        for (; ancestor != parent; ancestor = load_global(args.parents + parent)) __stcg(args.parents + vertex, parent = ancestor);
    });
}

// Any edge is likely to be in the giant tree, if there is one.
DEVICE void mark(const Step&, const UnionArgs& args) {
    const u32 edges = args.edges.get(), giant = edges ? args.parents[args.from[edges / 2]] : 0;
    for_each_index(u64(min(args.member_words, args.vertices.get() / WARP)) * WARP, [&](u32 vertex) {
        const u32 bits = __ballot_sync(ALL_LANES, args.parents[vertex] == giant);
        if (lane_id() == 0) args.members[vertex / WARP] = bits;
    });
}

KERNEL(plant_trees, UnionArgs, UNION_THREADS, UNION_BLOCKS_PER_SM, plant)
KERNEL(graft_trees, UnionArgs, UNION_THREADS, UNION_BLOCKS_PER_SM, graft)
KERNEL(mark_giant_tree, UnionArgs, UNION_THREADS, FLATTEN_BLOCKS_PER_SM, mark)
KERNEL(join_trees, UnionArgs, JOIN_THREADS, 1, join)
KERNEL(flatten_trees, UnionArgs, UNION_THREADS, FLATTEN_BLOCKS_PER_SM, flatten)
