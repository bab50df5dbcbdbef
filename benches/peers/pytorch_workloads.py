"""The whole workloads in PyTorch, with int64 keys and dense ops in place of its sparse tensors.

The largest inputs are made here, as the examples' models make them. The checksums of the results prove them equal.
"""

import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from harness import Case, Trial, Workload, require, serve
from pytorch_peer import DEVICE, checksum, upload

# Takes the place of each value in the result, the values, and the result's length.
SumByPlace = Callable[[Tensor, Tensor, int], Tensor]
# Takes the place of each triplet and the number of places, and returns a function from values to their sums.
Analysis = Callable[[Tensor, int], Callable[[Tensor], Tensor]]
# Takes the weights, the rows to change and their gradients, and returns what takes one step.
Stepper = Callable[[Tensor, Tensor, Tensor], Callable[[], object]]

# As in examples/gradient_sum/step.rs.
RATE, EPSILON = 0.01, 1e-10


def count_to(end: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.arange(end, dtype=dtype, device=DEVICE)


def noise(stream: int, indices: Tensor) -> Tensor:
    """The twin of examples/common/noise.rs."""

    def mix(bits: Tensor) -> Tensor:
        return (bits ^ bits >> 16) * 0x045D9F3B & 0xFFFFFFFF

    bits = mix(mix(mix(indices.new_tensor(stream + 1)) + indices & 0xFFFFFFFF))
    return bits ^ bits >> 16


def edges(workload: Workload, name: str) -> tuple[Tensor, Tensor, Tensor]:
    rows, cols, values = (upload(workload, f"{name}.{part}") for part in ("rows", "cols", "values"))
    return rows.long(), cols.long(), values


def coalesce(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    distinct, places = torch.unique(keys, return_inverse=True)
    return distinct, values.new_zeros(len(distinct)).index_add_(0, places, values)


def sum_with_atomics(places: Tensor, rows: Tensor, count: int) -> Tensor:
    sums = rows.new_zeros((count, rows.shape[1]), dtype=torch.float32)
    return sums.index_add_(0, places, rows.float()).bfloat16()


def sum_as_embedding(places: Tensor, rows: Tensor, count: int) -> Tensor:
    """An embedding's backward pass, which on a GPU sums in f32 and splits long runs."""
    return torch.ops.aten.embedding_dense_backward(rows, places, count, -1, False)


def gradient(sum_rows: SumByPlace, folder: str) -> Trial[tuple[Tensor, Tensor]]:
    """Reduce all tables at once. Their inputs are already end to end, and joining them is not timed."""
    workload = Workload(folder)
    tables, workers, width, id_bits = (workload.facts[name] for name in ("tables", "workers", "width", "id-bits"))
    ids = upload(workload, "ids").view(tables, -1)
    first_keys = count_to(tables, torch.int32)[:, None] << id_bits
    size = ids.shape[1] * width
    rows = torch.cat([(noise(1, count_to(size) + table * size) % 255 - 127).bfloat16() for table in range(tables)])

    def work() -> tuple[Tensor, Tensor]:
        keys, places = torch.unique((ids + first_keys).view(-1), return_inverse=True)
        return keys, sum_rows(places, rows.view(-1, width), len(keys)).mul_(1 / workers)

    def verify(result: tuple[Tensor, Tensor]) -> None:
        keys, means = result
        for table in range(tables):
            own = keys >> id_bits == table
            bits = means[own].view(torch.int16).view(-1).int() & 0xFFFF
            workload.expect({f"{table}.ids": checksum(keys[own] % 2**id_bits), f"{table}.means": checksum(bits)})

    return work, verify


def with_optimiser(weights: Tensor, rows: Tensor, gradients: Tensor) -> Callable[[], object]:
    """Step as an embedding with sparse gradients does."""
    optimiser = torch.optim.Adagrad([weights], lr=RATE, eps=EPSILON)
    weights.grad = torch.sparse_coo_tensor(rows[None], gradients, weights.shape, check_invariants=False)
    return partial(optimiser.step)


def with_indexing(weights: Tensor, rows: Tensor, gradients: Tensor) -> Callable[[], object]:
    squares = torch.zeros_like(weights)

    def step() -> None:
        distinct, places = torch.unique(rows, return_inverse=True)
        sums = gradients.new_zeros((len(distinct), weights.shape[1])).index_add_(0, places, gradients)
        after = squares.index_select(0, distinct).addcmul_(sums, sums)
        squares.index_copy_(0, distinct, after)
        weights.index_add_(0, distinct, sums.div_(after.sqrt_().add_(EPSILON)), alpha=-RATE)

    return step


def adagrad(stepper: Stepper, folder: str) -> Trial[object]:
    """Time one step, in place. Every step has the same gradients, so each weight goes steadily against its own."""
    workload = Workload(folder)
    rows = upload(workload, "rows").long()
    gradients = upload(workload, "gradients").view(len(rows), -1)
    weights = gradients.new_zeros((workload.facts["order"], gradients.shape[1]))

    def verify(_: object) -> None:
        directions = torch.zeros_like(weights).index_add_(0, rows, gradients).sign_()
        require(torch.allclose(weights, -weights.max() * directions, rtol=1e-3, atol=0), "wrong weights")
        require(float(weights.max()) > 0.99 * RATE, "no step was taken")

    return stepper(weights, rows, gradients), verify


def streaming(folder: str) -> Trial[tuple[Tensor, Tensor]]:
    """Look the batch up in the sorted base and splice it in, so that the base is not sorted again."""
    workload = Workload(folder)
    order, degree, indices = workload.facts["order"], workload.facts["degree"], count_to(workload.facts["edges"])
    decay, threshold = (float(workload.array(name)[0]) for name in ("decay", "threshold"))
    stride, bits = order // degree, noise(1, indices)
    keys = indices // degree * order + indices % degree * stride + noise(0, indices) % stride
    weights = (1024 + bits % 1024).float() / (2048 << bits // 1024 % 6).float()
    (rows, cols, added), (deleted_rows, deleted_cols, _) = edges(workload, "additions"), edges(workload, "deletions")

    def find(among: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Return the place of each wanted key, or -1, and the place where it would be inserted."""
        places = torch.searchsorted(among, wanted)
        return torch.where(among[places.clamp(max=len(among) - 1)] == wanted, places, -1), places

    def work() -> tuple[Tensor, Tensor]:
        batch_keys, batch_weights = coalesce(torch.add(cols, rows, alpha=order), added)
        deleted = torch.add(deleted_cols, deleted_rows, alpha=order)
        # One spare weight at the end takes the writes to -1, which spares waiting for counts.
        decayed = weights.new_empty(len(weights) + 1)
        torch.mul(weights, decay, out=decayed[:-1])
        found, places = find(keys, batch_keys)
        decayed[found] += batch_weights
        decayed.index_fill_(0, find(keys, deleted)[0], 0)
        is_new = torch.cat([(found < 0) & (batch_weights > threshold), found.new_zeros(1, dtype=torch.bool)])
        new = is_new.index_fill_(0, find(batch_keys, deleted)[0], False).nonzero().view(-1)

        kept = (decayed[:-1] > threshold).nonzero().view(-1)
        slots = torch.searchsorted(kept, places[new]) + count_to(len(new))
        is_old = torch.ones(len(kept) + len(new), dtype=torch.bool, device=DEVICE).index_fill_(0, slots, False)
        sources = kept[is_old.cumsum(0, dtype=torch.int32).sub_(1)]
        return (
            keys[sources].index_copy_(0, slots, batch_keys[new]),
            decayed[sources].index_copy_(0, slots, batch_weights[new]),
        )

    def verify(result: tuple[Tensor, Tensor]) -> None:
        parts = {"lines": result[0] // order, "cols": result[0] % order, "values": result[1].view(torch.int32)}
        workload.expect({f"updated.{part}": checksum(words) for part, words in parts.items()})

    return work, verify


def normalise(nodes: int, rows: Tensor, cols: Tensor, weights: Tensor) -> Tensor:
    lines = count_to(nodes + 1)
    keys = [torch.add(cols, rows, alpha=nodes), torch.add(rows, cols, alpha=nodes), lines[:-1] * (nodes + 1)]
    distinct, values = coalesce(torch.cat(keys), torch.cat([weights, weights, weights.new_ones(nodes)]))
    rows, cols = distinct // nodes, distinct % nodes
    factors = values.new_zeros(nodes).index_add_(0, rows, values).rsqrt_()
    values.mul_(factors[rows]).mul_(factors[cols])
    offsets = torch.searchsorted(rows, lines)
    return torch.sparse_csr_tensor(offsets, cols, values, (nodes, nodes), check_invariants=False)


def graph_prep(folder: str) -> Trial[list[Tensor]]:
    """Serve every request in turn, and finish each before the next starts."""
    workload = Workload(folder)
    numbers = range(workload.facts["requests"])
    requests = [(workload.facts[f"{number}.nodes"], *edges(workload, f"{number}.edges")) for number in numbers]
    stream = torch.cuda.current_stream()

    def work() -> list[Tensor]:
        results = []
        for request in requests:
            results.append(normalise(*request))
            stream.synchronize()
        return results

    def verify(results: list[Tensor]) -> None:
        for number, matrix in enumerate(results):
            parts = {"lines": matrix.crow_indices(), "cols": matrix.col_indices()}
            workload.expect({f"{number}.result.{part}": checksum(words) for part, words in parts.items()})
            expected = upload(workload, f"{number}.result.values")
            require(torch.allclose(matrix.values(), expected, rtol=1e-5, atol=0), "wrong values")

    return work, verify


def by_index_add(places: Tensor, count: int) -> Callable[[Tensor], Tensor]:
    narrow = places.int()
    return lambda values: values.new_zeros(count).index_add_(0, narrow, values)


def by_scatter_add(places: Tensor, count: int) -> Callable[[Tensor], Tensor]:
    return lambda values: values.new_zeros(count).scatter_add_(0, places, values)


def by_product(places: Tensor, count: int) -> Callable[[Tensor], Tensor]:
    """Multiply by a matrix of ones, which picks each entry's triplets."""
    in_order, order = places.sort(stable=True)
    offsets = torch.searchsorted(in_order, count_to(count + 1), out_int32=True)
    ones = torch.ones(len(places), dtype=torch.float64, device=DEVICE)
    picker = torch.sparse_csr_tensor(offsets, order.int(), ones, (count, len(places)), check_invariants=False)
    return partial(torch.mv, picker, out=ones.new_zeros(count))


def fem(analyse: Analysis, folder: str) -> Trial[Tensor]:
    """Time one step. The analysis is done beforehand, and the result is only the values."""
    workload = Workload(folder)
    side = workload.facts["side"]
    elements, corners, points = count_to(side**3)[:, None], count_to(8), side + 1
    x, y, z = elements % side + corners % 2, elements // side % side + corners // 2 % 2, elements // side**2
    nodes = ((z + corners // 4) * points + y) * points + x
    keys, places = torch.unique((nodes[:, :, None] * points**3 + nodes[:, None, :]).view(-1), return_inverse=True)
    workload.expect({"matrix.lines": checksum(keys // points**3), "matrix.cols": checksum(keys % points**3)})

    twelfths = [(4, 0, -1, -1)[(own ^ other).bit_count()] for own in range(8) for other in range(8)]
    values = ((1 + noise(0, elements) % 1000) * elements.new_tensor(twelfths)).view(-1).double() / 12
    return (
        partial(analyse(places, len(keys)), values),
        lambda sums: workload.expect({"matrix.twelfths": checksum((12 * sums).round().long())}),
    )


CASES: dict[str, Case] = {
    "gradient-atomics": partial(gradient, sum_with_atomics),
    "gradient-embedding": partial(gradient, sum_as_embedding),
    "adagrad-optim": partial(adagrad, with_optimiser),
    "adagrad-indexed": partial(adagrad, with_indexing),
    "streaming": streaming,
    "graph-prep": graph_prep,
    "fem-index-add": partial(fem, by_index_add),
    "fem-scatter-add": partial(fem, by_scatter_add),
    "fem-product": partial(fem, by_product),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    serve(CASES, finish=torch.cuda.current_stream().synchronize)
