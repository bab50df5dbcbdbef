"""PyTorch on loops: a step is eager or replayed as a CUDA graph, and the host tests whether to go on."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from harness import Case, Trial, Workload, require, serve
from pytorch_algebra import captured
from pytorch_peer import DEVICE, csr, upload

MOST_PASSES = 10_000
DAMPING, RANK_TOLERANCE, RESIDUAL_TOLERANCE = 0.85, 1e-6, 1e-8


def looped(step: Callable[[], Tensor], is_done: Callable[[float], bool], *, capture: bool) -> Callable[[], int]:
    """Return what repeats a step until the scalar that it gives is done, and counts the passes."""
    latest: list[Tensor] = []

    def keep() -> None:
        latest[:] = [step()]

    # A replay writes to the tensor that was kept during the capture.
    run = captured(keep) if capture else keep

    def loop() -> int:
        for passes in range(1, MOST_PASSES):
            run()
            if is_done(latest[0].item()):
                return passes
        raise ValueError("it did not converge")

    return loop


def counting(argument: str, *, capture: bool, tested: bool) -> Trial[float]:
    """Without the test, the host counts the passes and never waits for one."""
    passes, count = int(argument), torch.zeros((), device=DEVICE)
    step = partial(count.add_, 1)
    loop = looped(step, lambda found: found >= passes, capture=capture)
    run = captured(step) if capture else step

    def work() -> float:
        count.zero_()
        if tested:
            loop()
        else:
            for _ in range(passes):
                run()
        return float(count)

    return work, lambda found: require(found == passes, "wrong count")


def pagerank(folder: str, *, capture: bool) -> Trial[int]:
    workload = Workload(folder)
    matrix = csr(workload.beside(workload.name.removeprefix("pagerank-")), "matrix")
    order, degrees = matrix.shape[0], matrix.crow_indices().diff().float()
    shares = torch.where(degrees > 0, DAMPING / degrees, 0.0)
    # The part of a vertex's rank that restarts bring to each other one.
    restarts = torch.where(degrees > 0, (1 - DAMPING) / order, 1 / order)
    ranks, arriving = torch.zeros_like(degrees), torch.zeros_like(degrees)

    def step() -> Tensor:
        torch.mv(matrix, ranks * shares, out=arriving).add_(torch.dot(ranks, restarts))
        change = torch.dist(arriving, ranks, 1)
        ranks.copy_(arriving)
        return change

    loop = looped(step, lambda change: change < RANK_TOLERANCE, capture=capture)

    def work() -> int:
        ranks.fill_(1 / order)
        return loop()

    def verify(passes: int) -> None:
        require((ranks - upload(workload, "ranks")).abs().sum() < 1e-5, "wrong ranks")
        require(abs(passes - workload.facts["passes"]) <= 1, f"it took {passes} passes")

    return work, verify


def conjugate_gradient(folder: str, *, capture: bool) -> Trial[int]:
    matrix = csr(Workload(folder), "matrix")
    b = torch.ones(matrix.shape[0], dtype=torch.float64, device=DEVICE)
    x, r, p, ap = (b.clone() for _ in range(4))
    squares, goal = torch.dot(b, b), RESIDUAL_TOLERANCE**2 * len(b)

    def step() -> Tensor:
        alpha = squares / torch.dot(p, torch.mv(matrix, p, out=ap))
        x.addcmul_(alpha, p)
        r.addcmul_(alpha, ap, value=-1)
        next_squares = torch.dot(r, r)
        torch.addcmul(r, next_squares / squares, p, out=p)
        return squares.copy_(next_squares)

    loop = looped(step, lambda found: found <= goal, capture=capture)

    def work() -> int:
        x.zero_()
        r.copy_(b)
        p.copy_(b)
        torch.dot(b, b, out=squares)
        return loop()

    def verify(_passes: int) -> None:
        require((b - torch.mv(matrix, x)).norm() <= 1.001 * RESIDUAL_TOLERANCE * b.norm(), "wrong solution")

    return work, verify


STEPPED: dict[str, Callable[..., Trial[Any]]] = {
    "count": partial(counting, tested=True),
    "count-untested": partial(counting, tested=False),
    "pagerank": pagerank,
    "cg": conjugate_gradient,
}
CASES: dict[str, Case] = {
    **{name: partial(case, capture=False) for name, case in STEPPED.items()},
    **{f"{name}-captured": partial(case, capture=True) for name, case in STEPPED.items()},
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    serve(CASES, finish=torch.cuda.current_stream().synchronize)
