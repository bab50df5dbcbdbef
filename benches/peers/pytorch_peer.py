"""PyTorch, told which operands are sorted, and given its output wherever it takes one."""

import operator
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from harness import Case, Trial, Workload, require, serve

DEVICE = "cuda"


def upload(workload: Workload, name: str) -> Tensor:
    return torch.from_numpy(workload.array(name)).to(DEVICE)


def checksum(words: Tensor) -> int:
    return int((words * torch.arange(1, 2 * len(words), 2, device=DEVICE)).sum())


def coo(workload: Workload, name: str) -> Tensor:
    indices = torch.stack([upload(workload, f"{name}.rows"), upload(workload, f"{name}.cols")]).long()
    is_sorted = bool(((indices[0] * workload.facts["order"] + indices[1]).diff() > 0).all())
    values = upload(workload, f"{name}.values")
    return torch.sparse_coo_tensor(indices, values, workload.shape, is_coalesced=is_sorted, check_invariants=False)


def csr(workload: Workload, name: str) -> Tensor:
    offsets, cols, values = (upload(workload, f"{name}.{part}") for part in ("offsets", "cols", "values"))
    return torch.sparse_csr_tensor(offsets, cols, values, workload.shape, check_invariants=False)


def expect_matrix(workload: Workload, name: str, matrix: Tensor) -> None:
    if matrix.layout == torch.sparse_csr:
        rows, cols = torch.repeat_interleave(matrix.crow_indices().diff().long()), matrix.col_indices()
    else:
        rows, cols = matrix.indices()
    # PyTorch may keep one operand's whole pattern in a product, with zeros. It is not charged for removing them.
    stored = matrix.values() != 0
    parts = {"rows": rows, "cols": cols, "values": matrix.values().view(torch.int32)}
    workload.expect({f"{name}.len": int(stored.sum())})
    workload.expect({f"{name}.{part}": checksum(words[stored]) for part, words in parts.items()})


def merge(
    load: Callable[[Workload, str], Tensor], combine: Callable[[Tensor, Tensor], Tensor], result: str, folder: str
) -> Trial[Tensor]:
    workload = Workload(folder)
    return partial(combine, load(workload, "a"), load(workload, "b")), partial(expect_matrix, workload, result)


def spmv(folder: str) -> Trial[Tensor]:
    workload = Workload(folder)
    matrix, x, expected = csr(workload, "matrix"), upload(workload, "x"), upload(workload, "matrix.times-x")
    y = torch.zeros_like(x)
    return partial(torch.mv, matrix, x, out=y), lambda found: require(torch.equal(found, expected), "wrong product")


def row_sums(folder: str) -> Trial[Tensor]:
    workload = Workload(folder)
    values, offsets = upload(workload, "matrix.values"), upload(workload, "matrix.offsets")
    return (
        partial(torch.segment_reduce, values, "sum", offsets=offsets, unsafe=True),
        lambda found: workload.expect({"sums": checksum(found.view(torch.int32))}),
    )


def gather(select: Callable[..., Tensor], folder: str) -> Trial[Tensor]:
    workload = Workload(folder)
    source, indices = upload(workload, "source"), upload(workload, "indices")
    return (
        partial(select, source, 0, indices, out=torch.zeros(len(indices), device=DEVICE)),
        lambda found: workload.expect({"gathered": checksum(found.view(torch.int32))}),
    )


def generate(fill: Callable[[Tensor], Tensor], mean: float, variance: float, length: str) -> Trial[Tensor]:
    def verify(draws: Tensor) -> None:
        tolerance = 10 / len(draws) ** 0.5
        require(abs(float(draws.mean()) - mean) < tolerance, "wrong mean")
        require(abs(float(draws.var()) - variance) < tolerance, "wrong variance")

    return partial(fill, torch.zeros(int(length), device=DEVICE)), verify


def multinomial(folder: str, *, replacement: bool) -> Trial[Tensor]:
    workload = Workload(folder)
    rows, draws = workload.facts["rows"], workload.facts["draws"]
    weights = upload(workload, "weights").view(rows, -1)

    def verify(drawn: Tensor) -> None:
        require(drawn.shape == (rows, draws), "wrong shape")
        require(replacement or (drawn.sort().values.diff() > 0).all(), "a category was drawn twice")
        # The mean weight of a draw is Σw² / Σw, and nearly so without replacement when the draws are few.
        expected = weights.square().sum() / weights.sum()
        require(abs(float(weights.gather(1, drawn).mean() / expected) - 1) < 0.02, "the draws ignore the weights")

    return partial(torch.multinomial, weights, draws, replacement), verify


CASES: dict[str, Case] = {
    "coo-add": partial(merge, coo, lambda a, b: (a + b).coalesce(), "sum"),
    "coo-mul": partial(merge, coo, lambda a, b: (a * b).coalesce(), "product"),
    "csr-add": partial(merge, csr, operator.add, "sum"),
    "csr-mul": partial(merge, csr, operator.mul, "product"),
    "spmv": spmv,
    "row-sums": row_sums,
    "gather": partial(gather, torch.gather),
    "index-select": partial(gather, torch.index_select),
    "rand": partial(generate, Tensor.uniform_, 1 / 2, 1 / 12),
    "randn": partial(generate, Tensor.normal_, 0, 1),
    "multinomial": partial(multinomial, replacement=True),
    "multinomial-distinct": partial(multinomial, replacement=False),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    serve(CASES, finish=torch.cuda.current_stream().synchronize)
