"""CuPy on CSR matrices with 32-bit indices that it knows to be sorted."""

import contextlib
import inspect
from functools import partial

import cupy
import numpy as np
from cupyx import cusparse
from cupyx.scipy import sparse
from cupyx.scipy.sparse import linalg

from harness import Array, Case, Trial, Workload, require, serve


def upload(host: Array) -> Array:
    # Unlike cupy.asarray, this pins no staging buffer as large as the array.
    device = cupy.empty(host.shape, host.dtype)
    device.set(host)
    return device


def checksum(words: Array) -> int:
    return int((words * cupy.arange(1, 2 * words.size, 2, dtype=np.int64)).sum())


def csr(workload: Workload, name: str) -> Array:
    parts = tuple(upload(workload.array(f"{name}.{part}")) for part in ("values", "cols", "offsets"))
    matrix = sparse.csr_matrix(parts, shape=workload.shape)
    matrix.has_canonical_format = True
    return matrix


def add(folder: str) -> Trial[Array]:
    workload = Workload(folder)
    a, b = csr(workload, "a"), csr(workload, "b")
    return lambda: a + b, lambda result: workload.expect_csr("sum", result, checksum)


def mul(folder: str) -> Trial[Array]:
    workload = Workload(folder)
    a, b = csr(workload, "a"), csr(workload, "b")
    return lambda: a.multiply(b), lambda result: workload.expect_csr("product", result, checksum)


def to_csc(folder: str) -> Trial[Array]:
    workload = Workload(folder)

    def verify(csc: Array) -> None:
        # The grid is symmetric, so both formats hold the same arrays.
        for part, found in {"offsets": csc.indptr, "cols": csc.indices, "values": csc.data}.items():
            require(np.array_equal(found.get(), workload.array(f"matrix.{part}")), f"wrong {part}")

    return csr(workload, "matrix").tocsc, verify


def spmv(folder: str) -> Trial[Array]:
    workload = Workload(folder)
    matrix, x = csr(workload, "matrix"), upload(workload.array("x"))
    y = cupy.zeros(x.shape, x.dtype)
    return (
        lambda: cusparse.spmv(matrix, x, y),
        lambda found: require(np.array_equal(found.get(), workload.array("matrix.times-x")), "wrong product"),
    )


def row_sums(folder: str) -> Trial[Array]:
    """Multiply by ones, which is what CuPy's own sum does, without making them each time."""
    workload = Workload(folder)
    matrix = csr(workload, "matrix")
    ones, sums = cupy.ones(matrix.shape[1], matrix.dtype), cupy.zeros(matrix.shape[0], matrix.dtype)
    return (
        lambda: cusparse.spmv(matrix, ones, sums),
        lambda found: workload.expect({"sums": checksum(found.view(np.int32))}),
    )


def solve(name: str, folder: str) -> Trial[Array]:
    """Analyse a lower triangle and solve once: what spsolve_triangular calls, without its checks."""
    workload = Workload(folder)
    lower, b = csr(workload, name), upload(workload.array(f"{name}.times-x"))
    return (
        lambda: cusparse.spsm(lower, b, lower=True),
        lambda found: require(np.allclose(found.get(), workload.array("x"), rtol=1e-10, atol=0), "wrong solution"),
    )


def gmres(folder: str) -> Trial[Array]:
    matrix = csr(Workload(folder), "matrix")
    b = cupy.ones(matrix.shape[0])
    # CuPy 14 renamed this setting.
    tolerance = "rtol" if "rtol" in inspect.signature(linalg.gmres).parameters else "tol"
    return (
        lambda: linalg.gmres(matrix, b, restart=30, **{tolerance: 1e-8})[0],
        lambda x: require(cupy.linalg.norm(b - matrix @ x) <= 1.001e-8 * cupy.linalg.norm(b), "wrong solution"),
    )


def ilu0(folder: str) -> Trial[Array]:
    """Call cuSPARSE's csrilu02, which analyses the lower triangle and factors in place."""
    matrix = csr(Workload(folder), "matrix")
    factors, x = matrix.copy(), cupy.ones(matrix.shape[0])

    def work() -> Array:
        cupy.copyto(factors.data, matrix.data)
        cusparse.csrilu02(factors)
        return factors

    def verify(found: Array) -> None:
        # In the wind, each neighbour before a row takes 1.3 * 0.7 over its own pivot from that row's.
        rows = cupy.searchsorted(matrix.indptr, cupy.arange(matrix.nnz), side="right") - 1
        before = sparse.csr_matrix(((matrix.indices < rows) * 1.3 * 0.7, matrix.indices, matrix.indptr), matrix.shape)
        pivots = found.data[matrix.indices == rows]
        require(cupy.allclose(pivots, 6 - before @ (x / pivots), rtol=1e-12, atol=0), "wrong pivots")

    return work, verify


def select(folder: str, *, induced: bool) -> Trial[Array]:
    workload = Workload(folder)
    matrix, vertices = csr(workload.beside("rmat20"), "matrix"), upload(workload.array("vertices"))

    def verify(found: Array) -> None:
        # CuPy is not charged for putting a row in order.
        found.sort_indices()
        for part, words in {"offsets": found.indptr, "cols": found.indices, "values": found.data}.items():
            require(np.array_equal(words.get(), workload.array(f"selected.{part}")), f"wrong {part}")

    return (lambda: matrix[vertices][:, vertices]) if induced else (lambda: matrix[vertices]), verify


def square(folder: str) -> Trial[Array]:
    workload = Workload(folder)
    matrix = csr(workload, "matrix")

    def verify(found: Array) -> None:
        workload.expect({"square.len": found.nnz})
        exact = sparse.csr_matrix((found.data.astype(np.float64), found.indices, found.indptr), shape=workload.shape)
        exact.has_canonical_format = True
        product = cusparse.spmv(exact, upload(workload.array("x")))
        require(np.array_equal(product.get(), workload.array("square.times-x")), "wrong product")

    return lambda: matrix @ matrix, verify


def square_mib(folder: str) -> float:
    """Return the peak beyond the operand: all that a new pool takes for one product."""
    work, _ = square(folder)
    cupy.get_default_memory_pool().free_all_blocks()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        work()
    cupy.cuda.runtime.deviceSynchronize()
    peak = float(pool.total_bytes())
    pool.free_all_blocks()
    return peak / 2**20


def spmm(folder: str) -> Trial[Array]:
    """Keep the dense matrices column-major, as CuPy wants them."""
    workload = Workload(folder)
    matrix = csr(workload.beside("rmat20"), "matrix")
    x = cupy.asfortranarray(upload(workload.array("x")).reshape(matrix.shape[1], -1))
    out = cupy.zeros(x.shape, x.dtype, order="F")
    return (
        lambda: cusparse.spmm(matrix, x, out),
        lambda found: workload.expect({"product": checksum(cupy.ascontiguousarray(found).ravel().view(np.int32))}),
    )


def compile_kernels() -> None:
    """Have CuPy compile now, while the other peers start, what it would compile on first use."""
    indices = upload(np.arange(4097, dtype=np.int32))
    identity = sparse.csr_matrix((upload(np.ones(4096, np.float32)), indices[:-1], indices), shape=(4096, 4096))
    checksum(indices)
    (identity + identity).multiply(identity)
    identity[indices[:64]][:, indices[:64]]


if __name__ == "__main__":
    # Whatever fails here fails again in the case that needs it, and is reported there.
    with contextlib.suppress(Exception):
        compile_kernels()
    cases: dict[str, Case] = {
        "add": add,
        "mul": mul,
        "to-csc": to_csc,
        "spmv": spmv,
        "row-sums": row_sums,
        "solve": partial(solve, "lower"),
        "solve-whole": partial(solve, "matrix"),
        "gmres": gmres,
        "ilu0": ilu0,
        "rows": partial(select, induced=False),
        "subgraph": partial(select, induced=True),
        "square": square,
        "spmm": spmm,
    }
    serve(cases, finish=cupy.cuda.runtime.deviceSynchronize, gauges={"square-mib": square_mib})
