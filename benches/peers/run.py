#!/usr/bin/env python3
"""Time sparsedag's peers on the workloads that its benchmark saved, and append their rows to the results.

A peer that is not installed, fails or gives a wrong result is named on standard error and left out.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from facts import FACTS_FILE, read_facts
from programs import HERE, CudaProgram, PeerError, Program, Toolchain
from rows import COPY, ROWS, Peer, Row
from worker import Worker


@dataclass(frozen=True)
class Job:
    """One line of the results, yet to be measured."""

    id: str
    peer: Peer
    argument: str
    units: int = 1


def jobs_of(row: Row, data: Path) -> Iterator[Job]:
    """Yield the row's jobs, or none if its workload was not saved."""
    if isinstance(row.workload, int):
        argument, facts = str(row.workload), {"len": row.workload}
    elif (data / row.workload / FACTS_FILE).exists():
        argument, facts = str(data / row.workload), read_facts(data / row.workload)
    else:
        print(f"missing: {row.id}: there is no workload in {data / row.workload}", file=sys.stderr)
        return
    yield from (Job(row.id, peer, argument, row.units) for peer in row.peers)
    if row.least_bytes:
        yield Job(row.id, COPY, str(row.least_bytes(facts)))


def run_jobs(worker: Worker, jobs: list[Job], results: TextIO) -> None:
    """Write a line for each job that succeeds. Rows that ask the same of a peer share one measurement."""
    timings: dict[tuple[str, str], tuple[float, float]] = {}
    for job in jobs:
        requests = [(case, job.argument) for case in job.peer.cases]
        for request in requests:
            try:
                timings[request] = timings.get(request) or worker.time(*request)
            except PeerError as error:
                print(f"{error.label}: {job.id} {job.peer.who} ({request[0]}): {error}", file=sys.stderr)
        if measured := [timings[request] for request in requests if request in timings]:
            median, p99 = (time / job.units for time in min(measured))
            print(f"{job.id}\t{job.peer.who}\t{median:.2f}\t{p99:.2f}", file=results, flush=True)


def run(rows: list[Row], data: Path, results: TextIO, toolchain: Toolchain) -> None:
    """Compile and start all programs at once; then, on a quiet machine, let them measure in turn."""
    jobs: dict[Program, list[Job]] = defaultdict(list)
    for job in (job for row in rows for job in jobs_of(row, data)):
        jobs[job.peer.program].append(job)

    def start(program: Program) -> Worker | None:
        try:
            return Worker(program.prepare(toolchain))
        except PeerError as error:
            names = ", ".join(sorted({job.peer.who for job in jobs[program]}))
            sys.stderr.write(f"{error.label}: {names}: {error}\n")
            return None

    with ThreadPoolExecutor(max_workers=len(jobs) + 1) as pool:
        workers = list(pool.map(start, jobs))
    for worker, its_jobs in zip(workers, jobs.values(), strict=True):
        if worker:
            run_jobs(worker, its_jobs, results)
            worker.stop()


def build(rows: list[Row], toolchain: Toolchain) -> bool:
    """Fill the cache with the rows' CUDA programs, and say whether all of them compiled."""

    def compiles(program: Program) -> bool:
        try:
            program.prepare(toolchain)
        except PeerError as error:
            sys.stderr.write(f"{error.label}: {error}\n")
            return False
        return True

    programs = {peer.program for row in rows for peer in [*row.peers, COPY] if isinstance(peer.program, CudaProgram)}
    with ThreadPoolExecutor() as pool:
        return all(list(pool.map(compiles, programs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="only ids that contain one of these, comma-separated")
    parser.add_argument("--data", type=Path, help="the folder of saved workloads")
    parser.add_argument("--out", type=Path, help="the results to append to")
    parser.add_argument("--build", action="store_true", help="only compile the CUDA peers into the cache")
    parser.add_argument("--cache", type=Path, default=HERE / "build", help="the folder of compiled CUDA peers")
    parser.add_argument("--arch", default="native", help="nvcc's -arch (default: %(default)s)")
    args = parser.parse_args()

    rows = [row for row in ROWS if any(part in row.id for part in args.filter.split(","))]
    toolchain = Toolchain(args.arch, args.cache.resolve())
    if args.build:
        sys.exit(0 if build(rows, toolchain) else 1)
    if args.data is None or args.out is None:
        parser.error("--data and --out are required, unless --build is given")
    with args.out.open("a", encoding="utf-8") as results:
        run(rows, args.data, results, toolchain)


if __name__ == "__main__":
    main()
