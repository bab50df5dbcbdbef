"""PyTorch on dense algebra, eager or replayed as a CUDA graph, and given its outputs wherever it takes them."""

import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from harness import Case, Trial, Workload, require, serve
from pytorch_peer import DEVICE, csr, upload


def captured(step: Callable[[], object]) -> Callable[[], object]:
    """Turn a step that works in place into one CUDA graph. It runs once on the way."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    # The graph has only the addresses of the step's tensors, so this keeps them alive.
    def replay(_step: object = step) -> None:
        graph.replay()

    return replay


def expect_close(found: Tensor | float, expected: Tensor | float, tolerance: float) -> None:
    difference = torch.as_tensor(found - expected).abs().max()
    require(difference <= tolerance * torch.as_tensor(expected).abs().max(), "wrong result")


def expression(length: str) -> Trial[Tensor]:
    x, y, z = (torch.rand(int(length), device=DEVICE) + 0.5 for _ in range(3))

    def work() -> Tensor:
        torch.mul(x, 2, out=z).add_(y, alpha=3)
        return torch.dot(z, z)

    return work, lambda found: expect_close(found, (2 * x + 3 * y).double().square().sum(), 1e-4)


def dot(length: str) -> Trial[Tensor]:
    x, y = (torch.rand(int(length), device=DEVICE) + 0.5 for _ in range(2))
    return partial(torch.dot, x, y), lambda found: expect_close(found, (x.double() * y).sum(), 1e-4)


def conjugate_gradient_step(folder: str, *, capture: bool) -> Trial[float]:
    workload = Workload(folder)
    matrix, b = csr(workload, "matrix"), upload(workload, "x")
    x, r, p, ap = (torch.empty_like(b) for _ in range(4))
    squares, norm = torch.dot(b, b), torch.zeros((), dtype=b.dtype, device=DEVICE)

    def step() -> None:
        alpha = squares / torch.dot(b, torch.mv(matrix, b, out=ap))
        torch.addcmul(b, alpha, b, out=x)
        torch.addcmul(b, alpha, ap, value=-1, out=r)
        next_squares = torch.dot(r, r)
        torch.addcmul(r, next_squares / squares, b, out=p)
        torch.sqrt(next_squares, out=norm)

    run = captured(step) if capture else step

    def work() -> float:
        run()
        return float(norm)

    product = upload(workload, "matrix.times-x")
    return work, lambda found: expect_close(found, (b - squares / torch.dot(b, product) * product).norm(), 1e-12)


def sort(length: str) -> Trial[Tensor]:
    x = torch.rand(int(length), device=DEVICE)
    return lambda: torch.sort(x)[1], lambda order: require((x[order].diff() >= 0).all(), "wrong result")


def top_k(folder: str) -> Trial[Tensor]:
    values = upload(Workload(folder), "values")
    expected = values.sort(descending=True).values[:100]
    return lambda: torch.topk(values, 100).values, lambda found: require(torch.equal(found, expected), "wrong values")


def scatter(folder: str, *, repeatable: bool) -> Trial[Tensor]:
    workload = Workload(folder)
    indices, values = upload(workload, "indices").long(), upload(workload, "values")
    base = torch.zeros(workload.facts["slots"], device=DEVICE)
    expected = base.double().index_add(0, indices, values.double())
    # Accumulating by `index_put` sorts, and so gives the same bits each time.
    sorting = partial(base.index_put, (indices,), values, accumulate=True)
    atomic = partial(base.index_add, 0, indices, values)
    return sorting if repeatable else atomic, lambda found: expect_close(found, expected, 1e-5)


def dense(
    function: Callable[[Tensor], Tensor], length: str, *, cols: int = 0, dtype: torch.dtype = torch.float32
) -> Trial[Tensor]:
    """Time a function of one array of values around 1, which has rows of `cols` if that is given."""
    x = torch.rand((int(length) // cols, cols) if cols else (int(length),), device=DEVICE, dtype=dtype) + 0.5
    return partial(function, x), lambda found: expect_close(found, function(x.double()), 1e-4)


def linear(rows: str, *, relu: bool) -> Trial[Tensor]:
    """Multiply by 256 x 256 weights in true f32, which is PyTorch's default."""
    x, weights = torch.rand(int(rows), 256, device=DEVICE), torch.rand(256, 256, device=DEVICE)
    bias, out = torch.rand(256, device=DEVICE) - 64, torch.empty_like(x)
    exact = x.double() @ weights.double()
    if relu:
        fused = partial(torch._addmm_activation, bias, x, weights, out=out)
        return fused, lambda found: expect_close(found, (exact + bias).relu(), 1e-4)
    return partial(torch.mm, x, weights, out=out), lambda found: expect_close(found, exact, 1e-5)


def basis(elements: str, *, transposed: bool) -> Trial[Tensor]:
    rows = torch.rand(30, int(elements) // 30, device=DEVICE, dtype=torch.float64)
    matrix = rows.t() if transposed else rows
    x = torch.rand(matrix.shape[1], device=DEVICE, dtype=torch.float64)
    product = partial(torch.mv, matrix, x, out=x.new_empty(matrix.shape[0]))
    return product, lambda found: expect_close(found, (matrix * x).sum(1), 1e-12)


CASES: dict[str, Case] = {
    "exp": partial(dense, torch.exp),
    "tanh": partial(dense, torch.tanh),
    "sin": partial(dense, torch.sin),
    "pow": partial(dense, lambda x: x.pow(x)),
    "argmax": partial(dense, torch.argmax),
    "sum-by-row": partial(dense, lambda m: m.sum(1), cols=96),
    "sum-by-col": partial(dense, lambda m: m.sum(0), cols=96),
    "unit-rows": partial(dense, lambda m: m / m.norm(dim=1, keepdim=True), cols=96),
    "softmax-rows": partial(dense, lambda m: m.softmax(1), cols=96),
    "row-norms": partial(dense, lambda m: m.norm(dim=1), cols=1_000_000, dtype=torch.float64),
    "linear": partial(linear, relu=False),
    "linear-relu": partial(linear, relu=True),
    "basis-times-vector": partial(basis, transposed=False),
    "vector-times-basis": partial(basis, transposed=True),
    "expression": expression,
    "dot": dot,
    "cg-step": partial(conjugate_gradient_step, capture=False),
    "cg-step-captured": partial(conjugate_gradient_step, capture=True),
    "sort": sort,
    "topk": top_k,
    "scatter": partial(scatter, repeatable=True),
    "scatter-atomics": partial(scatter, repeatable=False),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    serve(CASES, finish=torch.cuda.current_stream().synchronize)
