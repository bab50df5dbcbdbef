"""PyTorch on products, which it hands to cuSPARSE, and on selections, which it has only the parts for."""

import itertools
import warnings
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from harness import Case, Trial, Workload, require, serve
from pytorch_peer import DEVICE, checksum, csr, upload

CsrParts = tuple[Tensor, Tensor, Tensor]


class Adjacency:
    """A CSR matrix as its arrays, with its degrees."""

    def __init__(self, workload: Workload) -> None:
        self.order = workload.facts["order"]
        self.offsets, self.cols = upload(workload, "matrix.offsets"), upload(workload, "matrix.cols")
        self.degrees = self.offsets.diff()

    def entries_of(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the offsets of a matrix of these rows, and where each of its entries is in this one."""
        lengths = self.degrees.index_select(0, rows)
        offsets = torch.zeros(len(rows) + 1, dtype=torch.int32, device=DEVICE)
        torch.cumsum(lengths, 0, dtype=torch.int32, out=offsets[1:])
        shifts, total = self.offsets.index_select(0, rows).sub_(offsets[:-1]), int(offsets[-1])
        entries = torch.arange(total, dtype=torch.int32, device=DEVICE)
        return offsets, entries.add_(shifts.repeat_interleave(lengths, output_size=total))


def select(folder: str, *, induced: bool) -> Trial[CsrParts]:
    workload = Workload(folder)
    graph = workload.beside("rmat20")
    edges, values, vertices = Adjacency(graph), upload(graph, "matrix.values"), upload(workload, "vertices")
    numbers, long_vertices = torch.arange(len(vertices), dtype=torch.int32, device=DEVICE), vertices.long()

    def rows() -> CsrParts:
        offsets, entries = edges.entries_of(vertices)
        return offsets, edges.cols.index_select(0, entries), values.index_select(0, entries)

    def subgraph() -> CsrParts:
        places = torch.full((edges.order,), -1, dtype=torch.int32, device=DEVICE).scatter_(0, long_vertices, numbers)
        offsets, entries = edges.entries_of(vertices)
        cols = places.index_select(0, edges.cols.index_select(0, entries))
        kept = (cols >= 0).nonzero().view(-1)
        return torch.searchsorted(kept, offsets.long()), cols[kept], values.index_select(0, entries[kept])

    def verify(found: CsrParts) -> None:
        for part, words in zip(("offsets", "cols", "values"), found, strict=True):
            expected = upload(workload, f"selected.{part}")
            require(torch.equal(words.to(expected.dtype), expected), f"wrong {part}")

    return subgraph if induced else rows, verify


def sample(folder: str) -> Trial[tuple[Tensor, ...]]:
    """Renumber in ascending order, which `unique` gives. Putting the seeds first would cost more."""
    workload = Workload(folder)
    graph = workload.beside("rmat20")
    edges, draws = Adjacency(graph), workload.facts["draws"]
    batches = itertools.cycle(upload(workload, "seeds").view(workload.facts["batches"], -1).unbind())
    features = torch.rand(edges.order, workload.facts["width"], device=DEVICE)

    def hop(vertices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vertices met, and the places among them of each vertex's draws."""
        entries = torch.randint(2**31 - 1, (len(vertices), draws), dtype=torch.int32, device=DEVICE)
        entries.remainder_(edges.degrees.index_select(0, vertices)[:, None])
        entries.add_(edges.offsets.index_select(0, vertices)[:, None])
        ends = edges.cols.index_select(0, entries.view(-1))
        met, places = torch.unique(torch.cat([vertices, ends]), return_inverse=True)
        return met, places[len(vertices) :].view(-1, draws)

    def work() -> tuple[Tensor, ...]:
        batch = next(batches)
        inner, near = hop(batch)
        outer, far = hop(inner)
        hidden = embedding_bag(far, features.index_select(0, outer), mode="mean")
        return embedding_bag(near, hidden, mode="mean"), batch, near, inner, far, outer

    def verify(found: tuple[Tensor, ...]) -> None:
        means, batch, near, inner, far, outer = found
        keys = upload(graph, "matrix.rows").long() * edges.order + edges.cols
        for starts, ends in ((batch, inner[near]), (inner, outer[far])):
            drawn = starts.long()[:, None] * edges.order + ends
            require(torch.equal(keys[torch.searchsorted(keys, drawn)], drawn), "a draw is not a neighbour")
        expected = features[outer[far].long()].mean(1)[near].mean(1)
        require(torch.allclose(means, expected, atol=1e-5), "wrong means")

    return work, verify


def square(folder: str) -> Trial[Tensor]:
    workload = Workload(folder)
    matrix = csr(workload, "matrix")

    def verify(found: Tensor) -> None:
        workload.expect({"square.len": len(found.values())})
        parts = found.crow_indices(), found.col_indices(), found.values().double()
        product = torch.mv(
            torch.sparse_csr_tensor(*parts, workload.shape, check_invariants=False), upload(workload, "x")
        )
        require(torch.equal(product, upload(workload, "square.times-x")), "wrong product")

    return partial(torch.matmul, matrix, matrix), verify


def square_mib(folder: str) -> float:
    """Return the peak beyond the operand. The buffers of cuSPARSE come from PyTorch's allocator, and so count."""
    work, _ = square(folder)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return float(torch.cuda.max_memory_allocated() - before) / 2**20


def expect_product(workload: Workload, values: Tensor) -> None:
    workload.expect({"product": checksum(values.reshape(-1).view(torch.int32))})


def spmm(folder: str, *, in_place: bool) -> Trial[Tensor]:
    workload = Workload(folder)
    matrix = csr(workload.beside("rmat20"), "matrix")
    x = upload(workload, "x").view(matrix.shape[1], -1)
    out = torch.zeros_like(x)
    work = partial(torch.addmm, out, matrix, x, beta=0, out=out) if in_place else partial(torch.matmul, matrix, x)
    return work, partial(expect_product, workload)


def sddmm(folder: str, *, in_place: bool) -> Trial[Tensor]:
    workload = Workload(folder)
    pattern = csr(workload.beside("rmat20"), "matrix")
    x, y = (upload(workload, name).view(pattern.shape[0], -1) for name in ("x", "y"))
    work = partial(torch.sparse.sampled_addmm, pattern, x, y.T, beta=0)
    return partial(work, out=pattern) if in_place else work, lambda found: expect_product(workload, found.values())


CASES: dict[str, Case] = {
    "rows": partial(select, induced=False),
    "subgraph": partial(select, induced=True),
    "sample": sample,
    "square": square,
    "spmm": partial(spmm, in_place=False),
    "spmm-in-place": partial(spmm, in_place=True),
    "sddmm": partial(sddmm, in_place=False),
    "sddmm-in-place": partial(sddmm, in_place=True),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    serve(CASES, finish=torch.cuda.current_stream().synchronize, gauges={"square-mib": square_mib})
