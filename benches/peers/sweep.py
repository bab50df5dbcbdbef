#!/usr/bin/env python3
"""Time every op of sparsedag beside a peer, check that their results agree, and print the ratios, worst first.

A ratio is sparsedag's time over the peer's. An op that fails or disagrees is named, and the others still run.
"""

import argparse
import csv
import importlib
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import ModuleType
from typing import NamedTuple

from harness import Workload
from sweep_digest import compare

SIZES = ["small", "middling", "large"]
# The limits match benches/rows/sweep/mod.rs.
SPAN_S = 0.01
LEAST_LAPS = 4


class Row(NamedTuple):
    """An op's times at one size, in microseconds."""

    op: str
    size: str
    plan: float
    call: float
    peer: float

    @property
    def ratio(self) -> float:
        return max(self.plan, self.call) / self.peer


def least_time(work: Callable[[], object], finish: Callable[[], object]) -> float:
    laps: list[float] = []
    deadline = time.perf_counter() + SPAN_S
    while len(laps) < LEAST_LAPS or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = work()
        finish()
        laps.append(1e6 * (time.perf_counter() - start))
        del result
    return min(laps)


def time_peer(peer: ModuleType, op: str, operands: object, workload: Workload) -> float:
    """Return the time of the peer's fastest form. A wrong form is an error, and a refused one is passed over."""
    forms, expected = peer.OPS[op], workload.array(f"digest-{op}").reshape(-1, 3).tolist()
    times, refusals = [], []
    for form in forms if isinstance(forms, tuple) else (forms,):
        try:
            result = form(operands)
        except (RuntimeError, TypeError) as error:
            refusals.append(error)
            continue
        compare(op, peer.digests(result), expected)
        del result
        times.append(least_time(partial(form, operands), peer.finish))
    if not times:
        raise refusals[0]
    return min(times)


def time_ours(command: list[str], data: Path) -> tuple[dict[tuple[str, str], float], bool]:
    """Run the benchmark, which names its own failures. Return its times by id and form, and whether it had none."""
    results = data / "results.tsv"
    done = subprocess.run([*command, "--data", data, "--out", results], stdout=subprocess.PIPE, text=True, check=False)
    print(done.stdout.partition("\n")[0])
    with results.open(encoding="utf-8") as file:
        times = {(row["id"], row["who"]): float(row["value"]) for row in csv.DictReader(file, delimiter="\t")}
    return times, done.returncode == 0


def rows_of(size: str, data: Path, ours: dict[tuple[str, str], float], peer_name: str | None) -> Iterator[Row | None]:
    """Yield a row for each op that sparsedag ran at this size, or `None` where the peer failed."""
    prefix = f"sweep-{size}-"
    ops = [name.removeprefix(prefix) for name, form in ours if name.startswith(prefix) and form == "plan"]
    if not ops:
        return
    workload = Workload(str(data / f"sweep-{size}"))
    peer = importlib.import_module(f"sweep_{peer_name or ('pytorch' if workload.facts['on_gpu'] else 'scipy')}")
    operands = peer.Operands(workload)
    for op in ops:
        try:
            theirs = time_peer(peer, op, operands, workload)
        except Exception as error:
            print(f"failed: the peer's {op}, {size}: {type(error).__name__}: {error}".splitlines()[0], file=sys.stderr)
            yield None
        else:
            yield Row(op, size, ours[prefix + op, "plan"], ours[prefix + op, "call"], theirs)


def report(rows: list[Row], shown: int) -> None:
    print(f"{'op':24}{'size':10}{'plan µs':>11}{'call µs':>11}{'peer µs':>11}{'ratio':>8}")
    for row in sorted(rows, key=lambda row: -row.ratio)[:shown]:
        print(f"{row.op:24}{row.size:10}{row.plan:11.1f}{row.call:11.1f}{row.peer:11.1f}{row.ratio:8.2f}")
    print(f"\n{'size':10}{'rows':>6}{'mean, plan':>12}{'mean, call':>12}{'worst':>8}{'over 1.1':>10}")
    for size in [*SIZES, "all"]:
        if some := [row for row in rows if size in (row.size, "all")]:
            plan = geometric_mean(row.plan / row.peer for row in some)
            call = geometric_mean(row.call / row.peer for row in some)
            ratios = [row.ratio for row in some]
            behind = sum(ratio > 1.1 for ratio in ratios)
            print(f"{size:10}{len(some):6}{plan:12.2f}{call:12.2f}{max(ratios):8.2f}{behind:10}")
    print("The means are geometric. A row's ratio is that of its slower form.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="only ops that start with one of these, comma-separated")
    parser.add_argument("--rows", required=True, help="the benchmark's program")
    parser.add_argument("--sizes", default=",".join(SIZES), help="comma-separated (default: %(default)s)")
    parser.add_argument("--cpu", action="store_true", help="use the CPU backend even if there is a GPU")
    parser.add_argument(
        "--peer", choices=["scipy", "pytorch"], help="default: SciPy for the CPU, and PyTorch for a GPU"
    )
    parser.add_argument("--worst", type=int, default=25, help="how many rows to show (default: %(default)s)")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # PyTorch warns that its sparse formats are in beta.

    sizes = args.sizes.split(",")
    ids = ",".join(f"sweep-{size}-{op}" for size in sizes for op in args.filter.split(","))
    with tempfile.TemporaryDirectory() as data:
        ours, succeeded = time_ours([args.rows, ids, *["--cpu"] * args.cpu], Path(data))
        rows = [row for size in sizes for row in rows_of(size, Path(data), ours, args.peer)]
    if not rows:
        sys.exit("no op ran")
    report([row for row in rows if row], args.worst)
    sys.exit(0 if succeeded and all(rows) else 1)


if __name__ == "__main__":
    main()
