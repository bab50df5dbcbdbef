"""Comparing a peer's result with the digest of sparsedag's. benches/rows/sweep/digest.rs is its twin."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from harness import Array, require

# These draw other numbers than sparsedag does, so only how many there are and their size can match.
RANDOM = {"rand", "randn", "randint", "multinomial", "multinomial_distinct", "sample_neighbours"}
# On a GPU, PyTorch also stores zeros where only one operand has an entry.
PADDED = {"mul", "div", "masked_inside"}


class Entries(NamedTuple):
    """A matrix's entries, in any order."""

    rows: Array
    cols: Array
    values: Array


def digest(entries: Entries, xp: Any) -> tuple[float, float, float]:  # noqa: ANN401
    """`xp` is NumPy or PyTorch. The positions must be 64-bit integers, and the values 64-bit floats."""
    low = 2**32 - 1
    mixed = ((entries.rows * 1_000_003 + entries.cols + 1) & low) * 0x2C1B3C6D & low
    weights = xp.asarray((mixed ^ mixed >> 15) * 0x297A2D39 & low, dtype=xp.float64) / 2**32 - 0.5
    values = xp.where(xp.isinf(entries.values), 0.0, entries.values)
    return len(values), float((values * values).sum()) ** 0.5, float((values * weights).sum())


def compare(name: str, found: Sequence[Sequence[float]], expected: Sequence[Sequence[float]]) -> None:
    """Allow for sums in single precision. That still shows one wrong element among ten million."""
    for (count, norm, weighted), (our_count, our_norm, our_weighted) in zip(found, expected, strict=True):
        require(count == our_count or name in PADDED, f"it has {count} values, and sparsedag {our_count:.0f}")
        tolerance = our_norm * (4 / count**0.5 if name in RANDOM else 5e-5)
        require(abs(norm - our_norm) <= tolerance, f"its norm is {norm}, and sparsedag's {our_norm}")
        require(name in RANDOM or abs(weighted - our_weighted) <= tolerance, "its values differ from sparsedag's")
