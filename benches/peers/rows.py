"""The benchmark's rows: the workload of each, its peers, and the bytes that any solution has to move."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from programs import CudaProgram, Program, PythonProgram

CUB_MERGE_ADD = CudaProgram("cub_merge_add.cu")
CUB_SORT_ADD = CudaProgram("cub_sort_add.cu")
CUB_PRIMITIVES = CudaProgram("cub_primitives.cu")
CUSPARSE = CudaProgram("cusparse_add.cu", libraries=("libcusparse.so.12",))
DEVICE_COPY = CudaProgram("device_copy.cu")
PYTORCH = PythonProgram("pytorch_peer.py", package="torch")
PYTORCH_ALGEBRA = PythonProgram("pytorch_algebra.py", package="torch")
PYTORCH_WORKLOADS = PythonProgram("pytorch_workloads.py", package="torch")
PYTORCH_PRODUCTS = PythonProgram("pytorch_products.py", package="torch")
PYTORCH_LOOPS = PythonProgram("pytorch_loops.py", package="torch")
CUPY = PythonProgram("cupy_peer.py", package="cupy")
SCIPY = PythonProgram("scipy_peer.py", package="scipy")

Facts = Mapping[str, int]
ByteCount = Callable[[Facts], int]


@dataclass(frozen=True)
class Peer:
    """A name in the results, and the cases that are its ways to do the work. The fastest one counts."""

    who: str
    program: Program
    cases: list[str]


@dataclass(frozen=True)
class Row:
    """A row of the results. A generator has no workload but the length of its output."""

    id: str
    workload: str | int
    peers: list[Peer]
    least_bytes: ByteCount | None
    # The units of work in one timing of a peer. The results give the time for one.
    units: int = 1


COPY = Peer("copy", DEVICE_COPY, ["copy"])


def coo_bytes(*matrices: str) -> ByteCount:
    """Count the bytes of f32 matrices in COO."""
    return lambda facts: sum(12 * facts[f"{name}.len"] for name in matrices)


def csr_bytes(*matrices: str, value_size: int = 4, vectors: int = 0) -> ByteCount:
    """Count the bytes of matrices in CSR, and of dense vectors of the same order."""

    def count(facts: Facts) -> int:
        entries = sum(facts[f"{name}.len"] for name in matrices)
        return (4 + value_size) * entries + (4 * len(matrices) + value_size * vectors) * facts["order"]

    return count


def array_bytes(per_element: int) -> ByteCount:
    """Count the bytes of a pass over arrays of one length."""
    return lambda facts: per_element * facts["len"]


def multinomial_bytes(facts: Facts) -> int:
    """Count the bytes of the weights and of 32-bit draws."""
    return 4 * facts["rows"] * (facts["categories"] + facts["draws"])


def row_sums_bytes(facts: Facts) -> int:
    """Count the bytes of the values, the offsets and the sums."""
    return 4 * facts["matrix.len"] + 8 * facts["order"]


def cub(*cases: str) -> Peer:
    return Peer("cub", CUB_PRIMITIVES, list(cases))


def cupy(*cases: str) -> Peer:
    return Peer("cupy", CUPY, list(cases))


def pytorch(*cases: str) -> Peer:
    return Peer("pytorch", PYTORCH, list(cases))


def algebra(case: str) -> list[Peer]:
    return [Peer("pytorch", PYTORCH_ALGEBRA, [case])]


def products(*cases: str) -> Peer:
    return Peer("pytorch", PYTORCH_PRODUCTS, list(cases))


def loops(case: str) -> list[Peer]:
    return [
        Peer("pytorch", PYTORCH_LOOPS, [case]),
        Peer("pytorch-captured", PYTORCH_LOOPS, [f"{case}-captured"]),
    ]


CSR_ADD = [Peer("cusparse", CUSPARSE, ["add"]), cupy("add"), Peer("pytorch-csr", PYTORCH, ["csr-add"])]
CSR_MUL = [cupy("mul"), Peer("pytorch-csr", PYTORCH, ["csr-mul"])]
SORTED_ADD = [
    Peer("cub-merge", CUB_MERGE_ADD, ["direct"]),
    Peer("cub-merge-graph", CUB_MERGE_ADD, ["graph"]),
    Peer("pytorch-coo", PYTORCH, ["coo-add"]),
    *CSR_ADD,
]
UNSORTED_ADD = [
    Peer("cub-sort", CUB_SORT_ADD, ["direct"]),
    Peer("cub-sort-graph", CUB_SORT_ADD, ["graph"]),
    Peer("pytorch-coo", PYTORCH, ["coo-add"]),
]
MUL = [Peer("pytorch-coo", PYTORCH, ["coo-mul"]), *CSR_MUL]
HOST_ADD = [Peer("scipy", SCIPY, ["add"])]
GRADIENT = [Peer("pytorch", PYTORCH_WORKLOADS, ["gradient-atomics", "gradient-embedding"])]
# Atomic sums do not give the same bits twice, so they do less than the row asks.
FEM = [
    Peer("pytorch", PYTORCH_WORKLOADS, ["fem-product"]),
    Peer("pytorch-atomics", PYTORCH_WORKLOADS, ["fem-index-add", "fem-scatter-add"]),
]
SCATTER = [Peer("pytorch", PYTORCH_ALGEBRA, ["scatter"]), Peer("pytorch-atomics", PYTORCH_ALGEBRA, ["scatter-atomics"])]
SQUARES = [f"spgemm-{name}" for name in ("uniform-1e3", "uniform-7e5", "uniform-1e6", "grid", "rmat14", "rmat16")]
SPMM = [products("spmm", "spmm-in-place"), cupy("spmm")]
# A host that knows the number of passes need not wait for any of them.
COUNTING = [*loops("count"), Peer("pytorch-untested", PYTORCH_LOOPS, ["count-untested", "count-untested-captured"])]
COO_SUM = coo_bytes("a", "b", "sum")

ROWS = [
    *(Row(f"add-{n}", f"uniform-{n}", SORTED_ADD, COO_SUM) for n in ("1e3", "1e5", "1e6", "1e7", "5e7")),
    Row("add-skew-1e7", "skewed-1e7", SORTED_ADD, COO_SUM),
    Row("mul-1e7", "uniform-1e7", MUL, coo_bytes("a", "b", "product")),
    *(Row(f"add-unsorted-{n}", f"shuffled-{n}", UNSORTED_ADD, COO_SUM) for n in ("1e3", "1e5", "1e7")),
    Row("add-unsorted-skew-1e7", "shuffled-skewed-1e7", UNSORTED_ADD, COO_SUM),
    Row("pipeline-unsorted-1e7", "shuffled-1e7", UNSORTED_ADD, COO_SUM),
    Row("mul-1e7-by-1e3", "uniform-1e7-by-1e3", MUL, None),
    Row("sort64-2e7", "sort64-2e7", [cub("sort64")], array_bytes(2 * (8 + 4))),
    Row("sort32-1e8", "sort32-1e8", [cub("sort32")], array_bytes(2 * (4 + 4))),
    Row("scan-1e8", "scan-1e8", [cub("scan")], array_bytes(2 * 4)),
    *(Row(name, "uniform-1e3", HOST_ADD, None) for name in ("host-add-1e3", "one-call-from-host-1e3")),
    Row("host-add-1e5-time", "uniform-1e5", HOST_ADD, None),
    Row("read-1e7", "text-1e7", [Peer("scipy", SCIPY, ["read"])], None),
    Row("csr-add-1e7", "uniform-1e7", CSR_ADD, csr_bytes("a", "b", "sum")),
    Row("csr-add-skew-1e7", "skewed-1e7", CSR_ADD, csr_bytes("a", "b", "sum")),
    Row("csr-mul-1e7", "uniform-1e7", CSR_MUL, csr_bytes("a", "b", "product")),
    Row("csr-to-csc-grid", "grid", [cupy("to-csc")], csr_bytes("matrix", "matrix", value_size=8)),
    Row("spmv-grid", "grid", [cupy("spmv"), pytorch("spmv")], csr_bytes("matrix", value_size=8, vectors=2)),
    Row("levels-solve-grid", "grid", [cupy("solve")], csr_bytes("lower", value_size=8, vectors=2)),
    Row("spmv-rmat20", "rmat20", [cupy("spmv"), pytorch("spmv")], csr_bytes("matrix", vectors=2)),
    Row("row-sums-by-33", "rows-of-33", [cupy("row-sums"), pytorch("row-sums")], row_sums_bytes),
    Row("levels-solve-arrow", "arrow", [cupy("solve-whole")], csr_bytes("matrix", vectors=2)),
    Row("gather-1e8", "gather-1e8", [pytorch("gather", "index-select")], array_bytes(8 + 4 + 4)),
    Row("rand-1e8", 10**8, [pytorch("rand")], array_bytes(4)),
    Row("randn-1e8", 10**8, [pytorch("randn")], array_bytes(4)),
    Row("multinomial", "multinomial", [pytorch("multinomial")], multinomial_bytes),
    Row("multinomial-distinct", "multinomial", [pytorch("multinomial-distinct")], multinomial_bytes),
    Row("expression-1e8", 10**8, [Peer("pytorch", PYTORCH_ALGEBRA, ["expression"])], array_bytes(3 * 4)),
    Row("dot-1e8", 10**8, [Peer("pytorch", PYTORCH_ALGEBRA, ["dot"])], array_bytes(2 * 4)),
    *(Row(f"{name}-2e7", 20_700_000, algebra(name), array_bytes(2 * 4)) for name in ("exp", "tanh", "sin", "pow")),
    Row("argmax-2e7", 20_700_000, algebra("argmax"), array_bytes(4)),
    *(Row(f"{name}-96", 86_400_000, algebra(name), array_bytes(4)) for name in ("sum-by-row", "sum-by-col")),
    *(Row(f"{name}-96", 86_400_000, algebra(name), array_bytes(2 * 4)) for name in ("unit-rows", "softmax-rows")),
    Row("row-norms-30x1e6", 30_000_000, algebra("row-norms"), array_bytes(8)),
    Row("cg-step-grid32", "grid32", [Peer("pytorch", PYTORCH_ALGEBRA, ["cg-step", "cg-step-captured"])], None),
    Row("sort-2e7", 20_700_000, algebra("sort"), array_bytes(3 * 4)),
    Row("topk-1e7", "indexed-1e7", [Peer("pytorch", PYTORCH_ALGEBRA, ["topk"])], array_bytes(4)),
    Row("scatter-1e7", "indexed-1e7", SCATTER, array_bytes(4 + 4)),
    *(Row(name, name, [products("rows"), cupy("rows")], None) for name in ("rows-rmat20", "rows-rmat20-10")),
    *(
        Row(name, name, [products("subgraph"), cupy("subgraph")], None)
        for name in ("subgraph-rmat20", "subgraph-rmat20-7e4")
    ),
    Row("sample-rmat20", "sample-rmat20", [products("sample")], None),
    *(Row(name, name, [products("square"), cupy("square")], None) for name in SQUARES),
    *(Row(f"{name}-mib", name, [products("square-mib"), cupy("square-mib")], None) for name in SQUARES),
    *(Row(name, name, SPMM, None) for name in ("spmm-rmat20-64", "spmm-rmat20-48")),
    Row("sddmm-rmat20-64", "sddmm-rmat20-64", [products("sddmm", "sddmm-in-place")], None),
    Row("loop-pass", 1000, COUNTING, None, 1000),
    *(Row(name, name, loops("pagerank"), None) for name in ("pagerank-rmat14", "pagerank-rmat20")),
    *(Row(f"cg-{name}", name, loops("cg"), None) for name in ("grid32", "grid48", "grid64")),
    Row("cg-grid128", "grid", loops("cg"), None),
    *(Row(f"{name}-1e5x256", 10**5, algebra(name), None) for name in ("linear", "linear-relu")),
    *(Row(name, 30_000_000, algebra(name), array_bytes(8)) for name in ("basis-times-vector", "vector-times-basis")),
    Row("gmres-wind64", "wind64", [cupy("gmres")], None),
    Row("ilu0-wind128", "wind128", [cupy("ilu0")], None),
    *(Row(name, name, GRADIENT, None) for name in ("workload-gradient", "workload-gradient-hot")),
    Row("adagrad-1e4", "adagrad-1e4", [Peer("pytorch", PYTORCH_WORKLOADS, ["adagrad-optim", "adagrad-indexed"])], None),
    Row("workload-streaming", "workload-streaming", [Peer("pytorch", PYTORCH_WORKLOADS, ["streaming"])], None),
    Row("workload-graph-prep", "workload-graph-prep", [Peer("pytorch", PYTORCH_WORKLOADS, ["graph-prep"])], None, 8),
    Row("workload-fem", "workload-fem", FEM, None),
]
