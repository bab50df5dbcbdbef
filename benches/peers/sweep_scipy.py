"""The sweep's ops in NumPy and SciPy. Where an op has several natural forms, the fastest counts."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from harness import Array, Workload
from sweep_digest import Entries, digest


class Operands:
    """Those of benches/rows/sweep/operands.rs. Indices are 64-bit where that spares NumPy a conversion."""

    def __init__(self, workload: Workload) -> None:
        def load(name: str) -> Array:
            return np.array(workload.array(name))

        def csr(name: str) -> Array:
            parts = tuple(load(f"{name}.{part}") for part in ("values", "cols", "offsets"))
            matrix = sparse.csr_array(parts, shape=self.shape)
            matrix.has_canonical_format = True
            return matrix

        self.len, self.order, self.shape = workload.facts["len"], workload.facts["order"], workload.shape
        self.rng = np.random.default_rng(1)
        self.a, self.b, self.thin, self.ten, self.lower = map(csr, ["a", "b", "thin", "ten", "lower"])
        self.x, self.y, self.v, self.left, self.right = map(load, ["x", "y", "v", "left", "right"])
        self.ids32, self.shuffle32, self.depths = map(load, ["ids", "shuffle", "depths"])
        self.ids, self.shuffle, self.few = (load(name).astype(np.intp) for name in ["ids", "shuffle", "few"])
        self.features = load("features").reshape(self.order, -1)
        self.loose = sparse.coo_array((self.x, (load("loose.rows"), load("loose.cols"))), shape=self.shape)
        self.coo, self.csc, self.minus_a, self.minus_b = self.a.tocoo(), self.a.tocsc(), -self.a, -self.b
        self.a_pattern, self.b_pattern = self.a.astype(bool), self.b.astype(bool)
        self.flags, self.row_flags = self.y > 0.5, self.v < 0.125
        self.half_x, self.few_x = self.x[: len(self.left)], self.x[: len(self.few)]
        self.sparse_x = sparse.csr_array((self.few_x, self.few.astype(np.int32), [0, len(self.few)]), (1, self.order))
        both = np.concatenate((self.left, self.right))
        merged = np.argsort(both, kind="stable")
        self.runs, self.tags = both[merged], merged >= len(self.left)
        self.run_places = np.cumsum(starts(self.runs)) - 1
        self.table, self.picks = self.x.reshape(-1, 24), (self.shuffle % 24).reshape(-1, 24)
        self.weights, self.one_row = self.table[:24] + 24 * np.eye(24, dtype=np.float32), self.y[:24]
        self.holes = self.table * self.flags.reshape(-1, 24)
        self.narrow, self.row_keys = sparse.csr_array(self.holes), self.ids[: len(self.table)]
        self.pattern, self.sources = analyse(self.loose)
        self.slots = np.unique(keys(self.loose), return_inverse=True)[1]


def finish() -> None:
    """There is no device to wait for."""


def digests(result: Array) -> list[tuple[float, float, float]]:
    if sparse.issparse(result):
        coo = result.tocoo()
        result = Entries(coo.row, coo.col, coo.data)
    elif type(result) is tuple:
        return [part for item in result for part in digests(item)]
    elif not isinstance(result, Entries):
        result = Entries(0, np.arange(np.size(result)), np.ravel(result))
    rows, cols = np.asarray(result.rows, np.int64), np.asarray(result.cols, np.int64)
    return [digest(Entries(rows, cols, result.values.astype(np.float64)), np)]


def like(a: Array, values: Array) -> Array:
    return sparse.csr_array((values, a.indices, a.indptr), shape=a.shape)


def rows(a: Array) -> Array:
    return np.repeat(np.arange(a.shape[0]), np.diff(a.indptr))


def keys(coo: Array) -> Array:
    return coo.row.astype(np.int64) << 32 | coo.col


def starts(ascending: Array) -> Array:
    return np.concatenate(([True], ascending[1:] != ascending[:-1]))


def taken(order: Array, *arrays: Array) -> tuple[Array, ...]:
    return tuple(array.take(order) for array in arrays)


def entries_at(order: Array, coo: Array) -> Entries:
    return Entries(*taken(order, coo.row, coo.col, coo.data))


def in_place(change: Callable[..., object], target: Array, *arguments: Array) -> Array:
    change(target, *arguments)
    return target


def checked_sorted(coo: Array) -> Array:
    packed = keys(coo)
    return coo if (packed[1:] > packed[:-1]).all() else None


def analyse(coo: Array) -> tuple[Entries, Array]:
    packed = keys(coo)
    order = np.argsort(packed, kind="stable")
    firsts = np.flatnonzero(starts(packed[order]))
    row, col = taken(order[firsts], coo.row, coo.col)
    return Entries(row, col, np.append(firsts[1:], len(order))), order


def top_k_by_row(a: Array, k: int) -> Entries:
    row = rows(a)
    order = np.argsort(row * 2.0 - a.data)
    kept = order[np.arange(a.nnz) - a.indptr[row] < k]
    return Entries(*taken(kept, row, a.indices, a.data))


def partition(coo: Array) -> tuple[Entries, Array]:
    parts = np.minimum(coo.row // (coo.shape[0] // 4), 3).astype(np.uint8)
    return entries_at(np.argsort(parts, kind="stable"), coo), np.bincount(parts).cumsum()[:-1]


def sample_neighbours(o: Operands, a: Array, count: int) -> Entries:
    first, end = a.indptr[o.few, None], a.indptr[o.few + 1, None]
    drawn = (first + o.rng.random((len(o.few), count)) * (end - first)).astype(np.intp).ravel()
    return Entries(np.arange(len(o.few)).repeat(count), *taken(drawn, a.indices, a.data))


def factors_of_lower(lower: Array) -> Array:
    """SciPy has no ILU(0). That of a lower triangle only divides each column by its diagonal, which ends each row."""
    diagonal = lower.indptr[1:] - 1
    pivots = lower.data.take(diagonal)
    return like(lower, in_place(np.put, lower.data / pivots.take(lower.indices), diagonal, pivots))


def first_seen(ids: Array, limit: int) -> Array:
    first = in_place(np.minimum.at, np.full(limit, len(ids)), ids, np.arange(len(ids)))
    return ids[np.sort(first[first < len(ids)])]


def renumber(coo: Array, seeds: Array) -> tuple[Entries, Array]:
    met, places = first_seen(np.concatenate((seeds, coo.col)), coo.shape[1]), np.empty(coo.shape[1], np.int32)
    places[met] = np.arange(len(met))
    return Entries(coo.row, places.take(coo.col), coo.data), met


def spmv_masked(a: Array, x: Array, flags: Array) -> Array:
    product, wanted = np.zeros_like(x), np.flatnonzero(flags)
    product[wanted] = a[wanted] @ x
    return product


def product_inside(a: Array, mask: Array) -> Entries:
    """Multiply only the rows that the mask has entries in."""
    used = np.flatnonzero(np.diff(mask.indptr))
    product = (a[used] @ a).multiply(mask[used]).tocoo()
    return Entries(used[product.row], product.col, product.data)


def levels(lower: Array) -> Array:
    """SciPy has no such routine. Each round takes the rows that wait for no other."""
    followers, waiting = lower.tocsc(), np.diff(lower.indptr) - 1
    result, ready, level = np.empty(len(waiting), np.int32), np.flatnonzero(waiting == 0), 0
    while len(ready):
        result[ready], level = level, level + 1
        waiting -= np.bincount(followers[:, ready].indices, minlength=len(waiting))
        ready = np.flatnonzero(waiting == 0)
    return result


def least_members(edges: Array) -> Array:
    count, labels = csgraph.connected_components(edges, directed=False)
    return in_place(np.minimum.at, np.full(count, len(labels)), labels, np.arange(len(labels)))[labels]


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    best = np.argpartition(x, -k)[-k:]
    best = best[np.argsort(-x[best])]
    return x[best], best


def sum_runs(ascending: Array, values: Array) -> tuple[Array, Array]:
    firsts = np.flatnonzero(starts(ascending))
    return ascending[firsts], np.add.reduceat(values, firsts)


def count_runs(ascending: Array, values: Array, places: Array = None) -> tuple[Array, Array]:
    firsts = starts(ascending)
    return ascending.compress(firsts), np.bincount(firsts.cumsum() - 1 if places is None else places, values)


def sum_rows_by_key(row_keys: Array, table: Array) -> tuple[Array, Array]:
    distinct, slots = np.unique(row_keys, return_inverse=True)
    return distinct, sparse.csc_array((np.ones(len(slots), np.float32), slots, np.arange(len(slots) + 1))) @ table


def sort_pairs(key: Array, values: Array, kind: Array = None) -> tuple[Array, ...]:
    return taken(np.argsort(key, kind=kind), key, values)


def merge(o: Operands) -> tuple[Array, ...]:
    return sort_pairs(np.concatenate((o.left, o.right)), np.concatenate((o.half_x, o.half_x)), "stable")


def passes(step: Callable[[Array], Array], x: Array) -> Array:
    for _ in range(5):
        x = step(x)
    return x


Form = Callable[[Operands], Array]
SUM_RUNS: tuple[Form, ...] = (lambda o: sum_runs(o.runs, o.x), lambda o: count_runs(o.runs, o.x))
SUM_RUNS_AT: tuple[Form, ...] = (*SUM_RUNS, lambda o: count_runs(o.runs, o.x, o.run_places))
COMPACT: tuple[Form, ...] = (lambda o: o.x[o.flags], lambda o: o.x.compress(o.flags))
BY_KEY: tuple[Form, ...] = (lambda o: sum_rows_by_key(o.row_keys, o.table),)

OPS: dict[str, Form | tuple[Form, ...]] = {
    "add": lambda o: o.a + o.b,
    "add_unsorted": lambda o: o.loose + o.coo,
    "add_scaled": lambda o: 2 * o.a + 3 * o.b,
    "sub": lambda o: o.a - o.b,
    "mul": lambda o: o.a.multiply(o.b),
    "div": lambda o: o.a.multiply(like(o.b, 1 / o.b.data)),
    "min": lambda o: o.minus_a.minimum(o.minus_b),
    "max": lambda o: o.a.maximum(o.b),
    "upsert": lambda o: o.a - o.a.multiply(o.b_pattern) + o.b,
    "sum_of_matrices": lambda o: o.a + o.thin + o.b,
    "masked_inside": lambda o: o.a.multiply(o.b_pattern),
    "masked_outside": lambda o: o.a - o.a.multiply(o.b_pattern),
    "count_union": lambda o: np.diff((o.a_pattern + o.b_pattern).indptr),
    "count_intersection": lambda o: np.diff(o.a_pattern.multiply(o.b_pattern).indptr),
    "empty": lambda o: o.a + sparse.csr_array(o.shape, dtype=np.float32),
    "concat_entries": lambda o: Entries(
        *map(np.concatenate, zip((*o.loose.coords, o.x), (*o.coo.coords, o.coo.data), strict=True))
    ),
    "coalesce": lambda o: o.loose.tocsr().tocoo(copy=False),
    "sorted": lambda o: checked_sorted(o.coo),
    "analyse": lambda o: analyse(o.loose),
    "assemble": lambda o: Entries(o.pattern.rows, o.pattern.cols, np.bincount(o.slots, o.x)),
    "to_triplets": lambda o: o.csc.tocoo(copy=False),
    "to_coo": lambda o: o.a.tocoo(copy=False),
    "to_csr": (
        lambda o: o.coo.tocsr(),
        lambda o: sparse.csr_array(
            (o.coo.data, o.coo.col, o.coo.row.searchsorted(np.arange(o.order + 1, dtype=np.int32)).astype(np.int32)),
            o.shape,
        ),
    ),
    "to_csr_unsorted": lambda o: o.loose.tocsr(),
    "to_csc": lambda o: o.a.tocsc(),
    "transpose": lambda o: o.coo.tocsc().T.tocoo(copy=False),
    "transpose_to_csr": lambda o: o.a.T.tocsr(),
    "to_dense": lambda o: o.narrow.toarray(),
    "to_sparse": lambda o: sparse.coo_array(o.holes),
    "triplets": lambda o: sparse.coo_array((o.y, (o.loose.col, o.loose.row)), shape=o.shape),
    "with_values": lambda o: like(o.a, o.a.data + 1),
    "with_shape": lambda o: sparse.coo_array((o.coo.data, o.coo.coords), shape=(2 * o.order, 2 * o.order)),
    "resize": lambda o: o.a[: o.order // 2, : o.order // 2],
    "diagonal": lambda o: o.a.diagonal(),
    "diagonal_matrix": lambda o: sparse.coo_array((o.x, (np.arange(o.len, dtype=np.int32),) * 2), (o.len, o.len)),
    "coordinates": lambda o: ((packed := keys(o.loose)) >> 32, packed.astype(np.int32)),
    "coo": lambda o: checked_sorted(o.coo),
    "scale": lambda o: like(o.a, o.a.data * 3),
    "map": lambda o: like(o.a, np.sqrt(o.a.data)),
    "scale_rows": lambda o: like(o.a, o.a.data * o.v.repeat(np.diff(o.a.indptr))),
    "scale_cols": lambda o: like(o.a, o.a.data * o.v.take(o.a.indices)),
    "row_sums": (lambda o: o.a.sum(axis=1), lambda o: o.a @ np.ones(o.order, np.float32)),
    "col_sums": (lambda o: o.a.sum(axis=0), lambda o: np.bincount(o.a.indices, o.a.data, o.order)),
    "row_minima": lambda o: np.minimum.reduceat(o.lower.data, o.lower.indptr[:-1]),
    "row_maxima": lambda o: np.maximum.reduceat(o.lower.data, o.lower.indptr[:-1]),
    "row_lengths": lambda o: np.diff(o.a.indptr),
    "row_lengths_at": lambda o: o.a.indptr[1:].take(o.ids) - o.a.indptr.take(o.ids),
    "prune": lambda o: in_place(
        sparse.csr_array.eliminate_zeros,
        sparse.csr_array((o.a.data * (abs(o.a.data) > 0.5), o.a.indices.copy(), o.a.indptr.copy()), o.shape),
    ),
    "band": lambda o: sparse.tril(o.a, format="csr"),
    "filter": lambda o: entries_at(np.flatnonzero(o.flags), o.loose),
    "top_k_by_row": lambda o: top_k_by_row(o.a, 3),
    "values_at": lambda o: o.b[o.loose.row, o.loose.col],
    "partition": lambda o: partition(o.loose),
    "select_rows": lambda o: o.a[o.few],
    "select_cols": lambda o: o.csc[:, o.few],
    "subgraph": lambda o: o.a[o.few][:, o.few],
    "sample_neighbours": lambda o: sample_neighbours(o, o.lower, 10),
    "renumber": lambda o: renumber(o.loose, o.few),
    "spmv": lambda o: o.a @ o.v,
    "spmv_of_transpose": lambda o: o.a.T @ o.v,
    "spmv_of_csc": lambda o: o.csc @ o.v,
    "spmv_by_rows": lambda o: o.coo @ o.v,
    "spmv_prepare": lambda o: o.a @ o.v,
    "spmv_over": lambda o: np.minimum.reduceat(o.lower.data + o.v.take(o.lower.indices), o.lower.indptr[:-1]),
    "spmv_masked": (lambda o: spmv_masked(o.a, o.v, o.row_flags), lambda o: o.a @ o.v * o.row_flags),
    "spmspv": (
        lambda o: ((y := (o.sparse_x @ o.a).sorted_indices()).indices, y.data),
        lambda o: ((found := np.flatnonzero(y := o.few_x @ o.a[o.few])), y[found]),
    ),
    "spmm": lambda o: o.a @ o.features,
    "spmm_max": lambda o: np.maximum.reduceat(
        o.lower.data[:, None] * o.features.take(o.lower.indices, 0), o.lower.indptr[:-1]
    ),
    "spmm_mean": lambda o: o.lower @ o.features / np.diff(o.lower.indptr).astype(np.float32)[:, None],
    "sddmm": lambda o: like(o.a, np.einsum("ij,ij->i", o.features.take(rows(o.a), 0), o.features.take(o.a.indices, 0))),
    "matmul": lambda o: o.thin @ o.thin,
    "matmul_inside": lambda o: (o.thin @ o.thin).multiply(o.a_pattern),
    "matmul_inside_ten": lambda o: product_inside(o.a, o.ten),
    "matmul_outside": lambda o: (product := o.thin @ o.thin) - product.multiply(o.a_pattern),
    "gemm": lambda o: o.table @ o.weights,
    "gemm_gram": lambda o: o.table.T @ o.table,
    "gemv": lambda o: o.table @ o.one_row,
    "gevm": lambda o: o.v @ o.features,
    "solve_dense": lambda o: np.linalg.solve(o.weights, o.one_row),
    "analyse_triangle": lambda o: np.argsort(levels(o.lower), kind="stable"),
    "incomplete_lu": lambda o: factors_of_lower(o.lower),
    "levels": lambda o: levels(o.lower),
    "group_by_level": lambda o: np.argsort(o.depths, kind="stable"),
    "solve_triangular": lambda o: linalg.spsolve_triangular(o.lower, o.v),
    "union_find": lambda o: least_members(o.thin),
    "traverse": lambda o: csgraph.dijkstra(o.a, indices=0),
    "concat": lambda o: np.concatenate((o.x, o.y)),
    "concat_tagged": lambda o: (
        np.concatenate((o.x, o.y)),
        np.concatenate((np.zeros(o.len, bool), np.ones(o.len, bool))),
    ),
    "iota": lambda o: np.arange(o.len, dtype=np.int32),
    "truncate": lambda o: o.x[: o.len // 2] * 2,
    "reshape": lambda o: o.x.reshape(-1, 24) * 2,
    "flatten": lambda o: o.table.ravel() * 2,
    "first_rows": lambda o: o.table[: len(o.table) // 2] * 2,
    "broadcast_rows": lambda o: np.tile(o.v, (12, 1)),
    "with_row": lambda o: in_place(np.ndarray.__setitem__, o.table.copy(), 7, o.one_row),
    "cast": lambda o: o.x.astype(np.float64),
    "sort": lambda o: (o.x.take(order := np.argsort(o.x)), order),
    "sort_pairs": lambda o: sort_pairs(o.shuffle32, o.x),
    "sort_pairs_on_bits": (
        lambda o: sort_pairs(o.ids32, o.x, "stable"),
        lambda o: taken(np.sort(o.ids << 32 | np.arange(o.len)) & 0xFFFFFFFF, o.ids32, o.x),
    ),
    "top_k": lambda o: top_k(o.x, 100),
    "search_sorted": lambda o: o.left.searchsorted(o.shuffle32),
    "unique": lambda o: first_seen(o.ids, o.order),
    "histogram": lambda o: np.bincount(o.ids, minlength=o.order),
    "scatter_sum": (
        lambda o: in_place(np.add.at, o.v.copy(), o.ids, o.x),
        lambda o: o.v + np.bincount(o.ids, o.x, o.order),
    ),
    "scatter_max": lambda o: in_place(np.maximum.at, o.v.copy(), o.ids, o.x),
    "scan": lambda o: o.depths.cumsum(dtype=np.int32),
    "scan_flags": lambda o: o.flags.cumsum(dtype=np.int32),
    "compact": COMPACT,
    "compact_at": COMPACT,
    "reserve": COMPACT,
    "mark_unique": lambda o: starts(o.runs),
    "mark_nonzero": lambda o: abs(o.x) > 0.5,
    "mark_intersections": lambda o: np.append((o.runs[1:] == o.runs[:-1]) & (o.tags[1:] > o.tags[:-1]), False),
    "merge": (lambda o: sum_runs(*merge(o)), lambda o: count_runs(*merge(o))),
    "merge_runs": SUM_RUNS,
    "merge_runs_at": SUM_RUNS_AT,
    "reduce_runs": SUM_RUNS,
    "reduce_runs_at": SUM_RUNS_AT,
    "reduce_by_key": BY_KEY,
    "reduce_by_key_on_bits": BY_KEY,
    "reduce_max": lambda o: o.x.max(),
    "gather": lambda o: o.x.take(o.shuffle),
    "gather_along": lambda o: np.take_along_axis(o.table, o.picks, 1),
    "gather_2d": lambda o: o.features[o.ids, o.ids & 15],
    "scatter_rows": lambda o: in_place(np.add.at, o.features.copy(), o.row_keys, o.features.take(o.row_keys, 0)),
    "gather_nd": lambda o: o.features.take(o.row_keys, 0),
    "fill": lambda o: np.full(o.len, 2, np.float32),
    "eye": lambda o: np.eye(int(o.len**0.5), dtype=np.float32),
    "sparse_eye": lambda o: sparse.eye_array(o.len, dtype=np.float32, format="coo"),
    "arange": lambda o: np.arange(o.len, dtype=np.int32),
    "linspace": lambda o: np.linspace(0, 1, o.len, dtype=np.float32),
    "rand": lambda o: o.rng.random(o.len, np.float32),
    "randn": lambda o: o.rng.standard_normal(o.len, np.float32),
    "randint": lambda o: o.rng.integers(0, 1000, o.len, np.int32),
    "multinomial": lambda o: o.rng.choice(o.order, o.order, p=o.v / o.v.sum(dtype=np.float64)),
    "multinomial_distinct": lambda o: o.rng.choice(o.len, 1000, replace=False, p=o.x / o.x.sum(dtype=np.float64)),
    "axpy": lambda o: 2 * o.x + o.y,
    "select": (lambda o: np.where(o.x > o.y, o.x, 0), lambda o: o.x * (o.x > o.y)),
    "at": lambda o: o.v.take(o.ids),
    "sqrt": lambda o: np.sqrt(o.x),
    "exp": lambda o: np.exp(o.x),
    "log": lambda o: np.log(o.x),
    "sin": lambda o: np.sin(o.x),
    "tanh": lambda o: np.tanh(o.x),
    "pow": lambda o: o.x**o.y,
    "total": lambda o: o.x.sum(),
    "dot": lambda o: o.x @ o.y,
    "norm": lambda o: np.linalg.norm(o.x),
    "argmax": lambda o: o.x.argmax(),
    "count": lambda o: np.count_nonzero(o.flags),
    "sum_by_row": (lambda o: o.table.sum(1), lambda o: np.einsum("ij->i", o.table)),
    "sum_by_col": (lambda o: o.table.sum(0), lambda o: np.einsum("ij->j", o.table)),
    "argmax_by_row": lambda o: o.table.argmax(1),
    "unit_rows": lambda o: o.table / np.sqrt(np.einsum("ij,ij->i", o.table, o.table))[:, None],
    "repeat": lambda o: passes(lambda x: 0.5 * x + o.y, o.x),
    "repeat_unless": lambda o: o.x if o.x.sum() < 0 else passes(lambda x: x * o.y, o.x),
    "branch": lambda o: o.x + o.y if o.x.sum() > 0 else o.x - o.y,
}
