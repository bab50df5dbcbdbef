"""The sweep's ops in PyTorch, on a GPU if sparsedag used one. Of several natural forms, the fastest counts."""

from collections.abc import Callable

import torch

from harness import Array, Workload
from sweep_digest import Entries, digest


class Operands:
    """Those of benches/rows/sweep/operands.rs. Indices are 32-bit wherever PyTorch takes that."""

    def __init__(self, workload: Workload) -> None:
        def load(name: str) -> Array:
            return torch.from_numpy(workload.array(name)).to(self.device, copy=True)

        def csr(name: str) -> Array:
            parts = (load(f"{name}.{part}") for part in ("offsets", "cols", "values"))
            return torch.sparse_csr_tensor(*parts, self.shape)

        self.device = torch.device("cuda" if workload.facts["on_gpu"] else "cpu")
        self.len, self.order, self.shape = workload.facts["len"], workload.facts["order"], workload.shape
        self.a, self.b, self.thin, self.ten, self.lower = map(csr, ["a", "b", "thin", "ten", "lower"])
        self.x, self.y, self.v, self.left, self.right = map(load, ["x", "y", "v", "left", "right"])
        self.ids, self.shuffle, self.few, self.depths = map(load, ["ids", "shuffle", "few", "depths"])
        self.ids64, self.shuffle64 = self.ids.long(), self.shuffle.long()
        self.features = load("features").view(self.order, -1)
        self.triplets = Entries(load("loose.rows"), load("loose.cols"), self.x)
        self.loose = torch.sparse_coo_tensor(torch.stack(self.triplets[:2]), self.x, self.shape)
        self.coo, self.b_coo, self.csc = self.a.to_sparse_coo(), self.b.to_sparse_coo(), self.a.to_sparse_csc()
        self.ordered, self.b_entries = entries(self.a), entries(self.b)
        self.minus_a, self.minus_b = (m._replace(values=-m.values) for m in (self.ordered, self.b_entries))
        self.a_ones, self.b_ones = (like(m, torch.ones_like(m.values())) for m in (self.a, self.b))
        self.flags, self.row_flags = self.y > 0.5, self.v < 0.125
        self.half_x, self.few_x = self.x[: len(self.left)], self.x[: len(self.few)]
        self.runs, merged = torch.cat((self.left, self.right)).sort(stable=True)
        self.tags = merged >= len(self.left)
        self.table, self.picks = self.x.view(-1, 24), (self.shuffle64 % 24).view(-1, 24)
        self.weights, self.one_row = self.table[:24] + 24 * torch.eye(24, device=self.device), self.y[:24]
        self.holes = self.table * self.flags.view(-1, 24)
        self.narrow, self.row_keys = self.holes.to_sparse_csr(), self.ids[: len(self.table)]
        self.distinct, self.slots = keys(self.triplets).unique(return_inverse=True)
        self.pattern = unpacked(self.distinct, None)

    def arange(self, count: int) -> Array:
        return torch.arange(count, dtype=torch.int32, device=self.device)


def finish() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def digests(result: Array) -> list[tuple[float, float, float]]:
    if type(result) is not Entries and isinstance(result, tuple):
        return [part for item in result for part in digests(item)]
    if not isinstance(result, Entries) and result.layout == torch.strided:
        places = torch.arange(result.numel(), device=result.device)
        result = Entries(torch.zeros_like(places), places, result.flatten())
    elif not isinstance(result, Entries):
        coo = result if result.is_sparse else result.to_sparse_coo()
        result = Entries(coo._indices()[0], coo._indices()[1], coo._values())
    return [digest(Entries(result.rows.long(), result.cols.long(), result.values.double()), torch)]


def like(a: Array, values: Array) -> Array:
    return torch.sparse_csr_tensor(a.crow_indices(), a.col_indices(), values, a.shape)


def entries(a: Array) -> Entries:
    both = torch._convert_indices_from_csr_to_coo(a.crow_indices(), a.col_indices(), out_int32=True)
    return Entries(both[0], both[1], a.values())


def keys(matrix: Entries) -> Array:
    return matrix.cols.add(matrix.rows.long(), alpha=2**32)


def unpacked(packed: Array, values: Array) -> Entries:
    return Entries(packed >> 32, packed.int(), values)


def taken(order: Array, *arrays: Array) -> tuple[Array, ...]:
    return tuple(array.index_select(0, order) for array in arrays)


def kept(flags: Array, matrix: Entries) -> Entries:
    return Entries(*taken(flags.nonzero().squeeze(1), *matrix))


def starts(ascending: Array) -> Array:
    return torch.cat((ascending.new_ones(1, dtype=torch.bool), ascending[1:] != ascending[:-1]))


def by_row(a: Array, values: Array, reduce: str) -> Array:
    return torch.segment_reduce(values, reduce, offsets=a.crow_indices(), unsafe=True)


def scattered(base: Array, places: Array, values: Array, reduce: str) -> Array:
    return base.scatter_reduce(0, places.long(), values, reduce)


def union(a: Entries, b: Entries, reduce: str) -> Entries:
    distinct, slots = torch.cat((keys(a), keys(b))).unique(return_inverse=True)
    values = a.values.new_empty(len(distinct))
    if reduce == "last":
        values[slots[: len(a.values)]], values[slots[len(a.values) :]] = a.values, b.values
    else:
        values.scatter_reduce_(0, slots, torch.cat((a.values, b.values)), reduce, include_self=False)
    return unpacked(distinct, values)


def look_up(matrix: Entries, wanted: Entries) -> tuple[Array, Array]:
    """Whether the sorted matrix has each wanted position, and its value if so."""
    stored, packed = keys(matrix), keys(wanted)
    places = torch.searchsorted(stored, packed).clamp_(max=len(stored) - 1)
    return stored[places] == packed, matrix.values[places]


def factors_of_lower(lower: Array) -> Array:
    """PyTorch has no ILU(0). That of a lower triangle only divides each column by its diagonal, which ends each row."""
    diagonal = lower.crow_indices()[1:] - 1
    pivots = lower.values()[diagonal]
    return like(lower, (lower.values() / pivots[lower.col_indices()]).index_put_((diagonal,), pivots))


def intersection(a: Entries, b: Entries, op: Callable[[Array, Array], Array]) -> Entries:
    found, values = look_up(b, a)
    return kept(found, a._replace(values=op(a.values, values)))


def inside(a: Entries, mask: Entries) -> Entries:
    return kept(look_up(mask, a)[0], a)


def outside(a: Entries, mask: Entries) -> Entries:
    return kept(~look_up(mask, a)[0], a)


def checked_sorted(matrix: Entries) -> Entries | None:
    packed = keys(matrix)
    return matrix if (packed[1:] > packed[:-1]).all() else None


def checked_range(matrix: Entries, side: int) -> Entries | None:
    return matrix if torch.maximum(matrix.rows.max(), matrix.cols.max()) < side else None


def analyse(matrix: Entries) -> tuple[Entries, Array]:
    packed, order = keys(matrix).sort(stable=True)
    distinct, counts = packed.unique_consecutive(return_counts=True)
    return unpacked(distinct, counts.cumsum(0)), order


def top_k_by_row(o: Operands, k: int) -> Entries:
    matrix = entries(o.a)
    order = (matrix.rows.double() * 2 - matrix.values).argsort()
    return Entries(*taken(order[o.arange(len(order)) - o.a.crow_indices()[matrix.rows] < k], *matrix))


def partition(o: Operands) -> tuple[Entries, Array]:
    parts, order = (o.triplets.rows // (o.order // 4)).clamp_(max=3).byte().sort(stable=True)
    return Entries(*taken(order, *o.triplets)), torch.searchsorted(parts, o.arange(4)[1:].byte())


def select(offsets: Array, indices: Array, values: Array, lines: Array) -> Entries:
    first = offsets[lines]
    lengths = offsets[lines + 1] - first
    line = torch.repeat_interleave(lengths)
    places = (first + lengths - lengths.cumsum(0))[line] + torch.arange(len(line), device=line.device)
    return Entries(line, *taken(places, indices, values))


def select_rows(a: Array, rows: Array) -> Entries:
    return select(a.crow_indices(), a.col_indices(), a.values(), rows)


def flipped(matrix: Entries) -> Entries:
    return Entries(matrix.cols, matrix.rows, matrix.values)


def places_of(o: Operands, ids: Array) -> Array:
    return ids.new_full((o.order,), -1).index_put_((ids,), o.arange(len(ids)))


def subgraph(o: Operands) -> Entries:
    rows = select_rows(o.a, o.few)
    cols = places_of(o, o.few)[rows.cols]
    return kept(cols >= 0, rows._replace(cols=cols))


def sample_neighbours(o: Operands, a: Array, count: int) -> Entries:
    first, end = a.crow_indices()[o.few, None], a.crow_indices()[o.few + 1, None]
    drawn = first + torch.randint(2**30, (len(o.few), count), device=o.device) % (end - first)
    return Entries(o.arange(len(o.few) * count) // count, *taken(drawn.view(-1), a.col_indices(), a.values()))


def first_seen(o: Operands, ids: Array) -> Array:
    first = scattered(ids.new_full((o.order,), len(ids)), ids, o.arange(len(ids)), "amin")
    return ids[first[first < len(ids)].sort().values]


def renumber(o: Operands) -> tuple[Entries, Array]:
    met = first_seen(o, torch.cat((o.few, o.triplets.cols)))
    return o.triplets._replace(cols=places_of(o, met).index_select(0, o.triplets.cols)), met


def spmspv(o: Operands) -> tuple[Array, Array]:
    rows = select_rows(o.a, o.few)
    sums = torch.zeros_like(o.v).index_add_(0, rows.cols, rows.values * o.few_x[rows.rows])
    return (found := sums.nonzero().squeeze(1)), sums[found]


def product_inside(a: Array, mask: Array) -> Entries:
    """Each of the mask's entries looks up the terms of its own row of `a`."""
    wanted = entries(mask)
    left = select_rows(a, wanted.rows)
    right = select_rows(a, left.cols)
    slots = left.rows[right.rows]
    terms = left.values[right.rows] * right.values * (right.cols == wanted.cols[slots])
    return wanted._replace(values=torch.zeros_like(wanted.values).index_add_(0, slots, terms))


def settled(step: Callable[[Array], Array], state: Array) -> Array:
    """PyTorch has no graph routines, so they are rounds over all the edges until nothing changes."""
    while not torch.equal(following := step(state), state):
        state = following
    return state


def levels(o: Operands) -> Array:
    edges = entries(o.lower)
    rows, cost = edges.rows.long(), (edges.rows != edges.cols).int()
    return settled(lambda level: scattered(level, rows, level[edges.cols] + cost, "amax"), torch.zeros_like(o.depths))


def least_members(o: Operands) -> Array:
    edges = entries(o.thin)
    ends, others = torch.cat((edges.rows, edges.cols)).long(), torch.cat((edges.cols, edges.rows))
    return settled(lambda least: (new := scattered(least, ends, least[others], "amin"))[new], o.arange(o.order))


def distances(o: Operands) -> Array:
    edges, start = entries(o.a), torch.where(o.arange(o.order) == 0, 0.0, torch.inf)
    cols = edges.cols.long()
    return settled(lambda known: scattered(known, cols, known[edges.rows] + edges.values, "amin"), start)


def sum_by(grouped: tuple[Array, Array], values: Array) -> tuple[Array, Array]:
    distinct, slots = grouped
    return distinct, values.new_zeros((len(distinct), *values.shape[1:])).index_add_(0, slots, values)


def sort_pairs(key: Array, values: Array) -> tuple[Array, Array]:
    ascending, order = key.sort(stable=True)
    return ascending, values[order]


def passes(step: Callable[[Array], Array], x: Array) -> Array:
    for _ in range(5):
        x = step(x)
    return x


Form = Callable[[Operands], Array]
SUM_RUNS: tuple[Form, ...] = (lambda o: sum_by(o.runs.unique_consecutive(return_inverse=True), o.x),)
COMPACT: tuple[Form, ...] = (lambda o: o.x[o.flags], lambda o: o.x.masked_select(o.flags))
BY_KEY: tuple[Form, ...] = (lambda o: sum_by(o.row_keys.unique(return_inverse=True), o.table),)

OPS: dict[str, Form | tuple[Form, ...]] = {
    "add": lambda o: o.a + o.b,
    "add_unsorted": lambda o: (o.loose + o.coo).coalesce(),
    "add_scaled": lambda o: torch.add(like(o.a, o.a.values() * 2), o.b, alpha=3),
    "sub": lambda o: torch.add(o.a, o.b, alpha=-1),
    "mul": (lambda o: o.a * o.b, lambda o: o.coo * o.b_coo, lambda o: intersection(o.ordered, o.b_entries, torch.mul)),
    "div": (
        lambda o: o.a * like(o.b, o.b.values().reciprocal()),
        lambda o: intersection(o.ordered, o.b_entries, torch.div),
    ),
    "min": lambda o: union(o.minus_a, o.minus_b, "amin"),
    "max": lambda o: union(o.ordered, o.b_entries, "amax"),
    "upsert": lambda o: union(o.ordered, o.b_entries, "last"),
    "sum_of_matrices": lambda o: o.a + o.thin + o.b,
    "masked_inside": (lambda o: o.a * o.b_ones, lambda o: inside(o.ordered, o.b_entries)),
    "masked_outside": lambda o: outside(o.ordered, o.b_entries),
    "count_union": lambda o: (o.a + o.b).crow_indices().diff(),
    "count_intersection": lambda o: (o.a.crow_indices() + o.b.crow_indices() - (o.a + o.b).crow_indices()).diff(),
    "empty": lambda o: o.a + torch.sparse_csr_tensor(o.ids.new_zeros(o.order + 1), o.ids[:0], o.x[:0], o.shape),
    "concat_entries": lambda o: Entries(*map(torch.cat, zip(o.triplets, o.ordered, strict=True))),
    "coalesce": lambda o: o.loose.coalesce(),
    "sorted": lambda o: checked_sorted(o.ordered),
    "analyse": lambda o: analyse(o.triplets),
    "assemble": lambda o: o.pattern._replace(values=sum_by((o.distinct, o.slots), o.x)[1]),
    "to_triplets": lambda o: flipped(entries(o.csc.t())),
    "to_coo": lambda o: entries(o.a),
    "to_csr": lambda o: o.coo.to_sparse_csr(),
    "to_csr_unsorted": lambda o: o.loose.to_sparse_csr(),
    "to_csc": lambda o: o.a.to_sparse_csc(),
    "transpose": (
        lambda o: o.coo.t().coalesce(),
        lambda o: Entries((s := o.ordered.cols.sort(stable=True))[0], *taken(s[1], o.ordered.rows, o.ordered.values)),
    ),
    "transpose_to_csr": lambda o: o.a.t().to_sparse_csr(),
    "to_dense": lambda o: o.narrow.to_dense(),
    "to_sparse": lambda o: o.holes.to_sparse(),
    "triplets": lambda o: checked_range(Entries(o.triplets.cols, o.triplets.rows, o.y), o.order),
    "with_values": lambda o: like(o.a, o.a.values() + 1),
    "with_shape": lambda o: checked_range(o.ordered, 2 * o.order),
    "resize": lambda o: kept(torch.maximum((m := entries(o.a)).rows, m.cols) < o.order // 2, m),
    "diagonal": lambda o: by_row(o.a, (m := entries(o.a)).values * (m.rows == m.cols), "sum"),
    "diagonal_matrix": lambda o: Entries(places := o.arange(o.len), places, o.x),
    "coordinates": lambda o: tuple(unpacked(keys(o.triplets), None)[:2]),
    "coo": lambda o: checked_sorted(o.ordered),
    "scale": lambda o: like(o.a, o.a.values() * 3),
    "map": lambda o: like(o.a, o.a.values().sqrt()),
    "scale_rows": lambda o: like(o.a, o.a.values() * o.v.index_select(0, entries(o.a).rows)),
    "scale_cols": lambda o: like(o.a, o.a.values() * o.v.index_select(0, o.a.col_indices())),
    "row_sums": (lambda o: by_row(o.a, o.a.values(), "sum"), lambda o: o.a @ torch.ones_like(o.v)),
    "col_sums": lambda o: torch.zeros_like(o.v).index_add_(0, o.a.col_indices(), o.a.values()),
    "row_minima": (
        lambda o: by_row(o.lower, o.lower.values(), "min"),
        lambda o: by_row(o.lower, o.lower.values()[:, None], "min"),
    ),
    "row_maxima": (
        lambda o: by_row(o.lower, o.lower.values(), "max"),
        lambda o: by_row(o.lower, o.lower.values()[:, None], "max"),
    ),
    "row_lengths": lambda o: o.a.crow_indices().diff(),
    "row_lengths_at": lambda o: o.a.crow_indices().diff().index_select(0, o.ids),
    "prune": lambda o: kept(o.a.values().abs() > 0.5, entries(o.a)),
    "band": lambda o: kept((m := entries(o.a)).cols <= m.rows, m),
    "filter": lambda o: kept(o.flags, o.triplets),
    "top_k_by_row": lambda o: top_k_by_row(o, 3),
    "values_at": lambda o: torch.mul(*look_up(o.b_entries, o.triplets)),
    "partition": partition,
    "select_rows": lambda o: select_rows(o.a, o.few),
    "select_cols": lambda o: flipped(select_rows(o.csc.t(), o.few)),
    "subgraph": subgraph,
    "sample_neighbours": lambda o: sample_neighbours(o, o.lower, 10),
    "renumber": renumber,
    "spmv": lambda o: o.a @ o.v,
    "spmv_of_transpose": (
        lambda o: o.a.t() @ o.v,
        lambda o: torch.zeros_like(o.v).index_add_(0, (m := entries(o.a)).cols, m.values * o.v[m.rows]),
    ),
    "spmv_of_csc": (
        lambda o: o.csc @ o.v,
        lambda o: torch.zeros_like(o.v).index_add_(0, (m := entries(o.csc.t())).cols, m.values * o.v[m.rows]),
    ),
    "spmv_by_rows": (lambda o: o.coo @ o.v, lambda o: o.coo.to_sparse_csr() @ o.v),
    "spmv_prepare": lambda o: o.a @ o.v,
    "spmv_over": lambda o: by_row(o.lower, (o.lower.values() + o.v[o.lower.col_indices()])[:, None], "min"),
    "spmv_masked": lambda o: o.a @ o.v * o.row_flags,
    "spmspv": spmspv,
    "spmm": lambda o: o.a @ o.features,
    "spmm_max": (
        lambda o: torch.sparse.mm(o.lower, o.features, "amax"),
        lambda o: by_row(o.lower, o.lower.values()[:, None] * o.features[o.lower.col_indices()], "max"),
    ),
    "spmm_mean": lambda o: o.lower @ o.features / o.lower.crow_indices().diff()[:, None],
    "sddmm": lambda o: torch.sparse.sampled_addmm(o.a, o.features, o.features.t(), beta=0),
    "matmul": lambda o: o.thin @ o.thin,
    "matmul_inside": lambda o: inside(entries(o.thin @ o.thin), o.ordered),
    "matmul_inside_ten": lambda o: product_inside(o.a, o.ten),
    "matmul_outside": lambda o: outside(entries(o.thin @ o.thin), o.ordered),
    "gemm": lambda o: o.table @ o.weights,
    "gemm_gram": lambda o: o.table.t() @ o.table,
    "gemv": lambda o: o.table @ o.one_row,
    "gevm": lambda o: o.v @ o.features,
    "solve_dense": lambda o: torch.linalg.solve(o.weights, o.one_row),
    "analyse_triangle": lambda o: levels(o).argsort(stable=True),
    "incomplete_lu": lambda o: factors_of_lower(o.lower),
    "levels": levels,
    "group_by_level": lambda o: o.depths.argsort(stable=True),
    "solve_triangular": lambda o: torch.triangular_solve(o.v[:, None], o.lower, upper=False).solution,
    "union_find": least_members,
    "traverse": distances,
    "concat": lambda o: torch.cat((o.x, o.y)),
    "concat_tagged": lambda o: (torch.cat((o.x, o.y)), (o.arange(2) > 0)[:, None].expand(2, o.len).contiguous()),
    "iota": lambda o: o.arange(o.len),
    "truncate": lambda o: o.x[: o.len // 2] * 2,
    "reshape": lambda o: o.x.view(-1, 24) * 2,
    "flatten": lambda o: o.table.view(-1) * 2,
    "first_rows": lambda o: o.table[: len(o.table) // 2] * 2,
    "broadcast_rows": lambda o: o.v.repeat(12, 1),
    "with_row": lambda o: o.table.select_scatter(o.one_row, 0, 7),
    "cast": lambda o: o.x.double(),
    "sort": lambda o: o.x.sort(),
    "sort_pairs": lambda o: sort_pairs(o.shuffle, o.x),
    "sort_pairs_on_bits": lambda o: sort_pairs(o.ids, o.x),
    "top_k": lambda o: o.x.topk(100),
    "search_sorted": lambda o: torch.searchsorted(o.left, o.shuffle, out_int32=True),
    "unique": lambda o: first_seen(o, o.ids),
    "histogram": (
        lambda o: o.ids.bincount(minlength=o.order),
        lambda o: torch.zeros_like(o.depths).index_add_(0, o.ids, o.ids.new_ones(1).expand(o.len)),
    ),
    "scatter_sum": (lambda o: o.v.index_add(0, o.ids, o.x), lambda o: o.v.scatter_add(0, o.ids64, o.x)),
    "scatter_max": lambda o: scattered(o.v, o.ids64, o.x, "amax"),
    "scan": lambda o: o.depths.cumsum(0, dtype=torch.int32),
    "scan_flags": lambda o: o.flags.cumsum(0, dtype=torch.int32),
    "compact": COMPACT,
    "compact_at": COMPACT,
    "reserve": COMPACT,
    "mark_unique": lambda o: starts(o.runs),
    "mark_nonzero": lambda o: o.x.abs() > 0.5,
    "mark_intersections": lambda o: torch.cat(
        ((o.runs[1:] == o.runs[:-1]) & (o.tags[1:] > o.tags[:-1]), o.tags.new_zeros(1))
    ),
    "merge": lambda o: sum_by(torch.cat((o.left, o.right)).unique(return_inverse=True), o.half_x.repeat(2)),
    "merge_runs": SUM_RUNS,
    "merge_runs_at": SUM_RUNS,
    "reduce_runs": SUM_RUNS,
    "reduce_runs_at": SUM_RUNS,
    "reduce_by_key": BY_KEY,
    "reduce_by_key_on_bits": BY_KEY,
    "reduce_max": lambda o: o.x.max(),
    "gather": (lambda o: o.x.index_select(0, o.shuffle), lambda o: o.x[o.shuffle64]),
    "gather_along": lambda o: o.table.gather(1, o.picks),
    "gather_2d": lambda o: o.features[o.ids64, o.ids64 & 15],
    "scatter_rows": lambda o: o.features.index_add(0, o.row_keys, o.features.index_select(0, o.row_keys)),
    "gather_nd": (lambda o: o.features.index_select(0, o.row_keys), lambda o: o.features[o.row_keys]),
    "fill": lambda o: o.x.new_full((o.len,), 2),
    "eye": lambda o: torch.eye(int(o.len**0.5), device=o.device),
    "sparse_eye": lambda o: Entries(places := o.arange(o.len), places, torch.ones_like(o.x)),
    "arange": lambda o: o.arange(o.len),
    "linspace": lambda o: torch.linspace(0, 1, o.len, device=o.device),
    "rand": lambda o: torch.rand_like(o.x),
    "randn": lambda o: torch.randn_like(o.x),
    "randint": lambda o: torch.randint_like(o.ids, 1000),
    "multinomial": lambda o: o.v.multinomial(o.order, replacement=True),
    "multinomial_distinct": lambda o: o.x.multinomial(1000),
    "axpy": lambda o: torch.add(o.y, o.x, alpha=2),
    "select": lambda o: torch.where(o.x > o.y, o.x, 0),
    "at": (lambda o: o.v.index_select(0, o.ids), lambda o: o.v[o.ids64]),
    "sqrt": lambda o: o.x.sqrt(),
    "exp": lambda o: o.x.exp(),
    "log": lambda o: o.x.log(),
    "sin": lambda o: o.x.sin(),
    "tanh": lambda o: o.x.tanh(),
    "pow": lambda o: o.x**o.y,
    "total": lambda o: o.x.sum(),
    "dot": lambda o: o.x @ o.y,
    "norm": lambda o: torch.linalg.vector_norm(o.x),
    "argmax": lambda o: o.x.argmax(),
    "count": (lambda o: o.flags.count_nonzero(), lambda o: o.flags.sum()),
    "sum_by_row": lambda o: o.table.sum(1),
    "sum_by_col": lambda o: o.table.sum(0),
    "argmax_by_row": lambda o: o.table.argmax(1),
    "unit_rows": lambda o: o.table / torch.linalg.vector_norm(o.table, dim=1, keepdim=True),
    "repeat": lambda o: passes(lambda x: torch.add(o.y, x, alpha=0.5), o.x),
    "repeat_unless": lambda o: o.x if o.x.sum() < 0 else passes(lambda x: x * o.y, o.x),
    "branch": lambda o: o.x + o.y if o.x.sum() > 0 else o.x - o.y,
}
