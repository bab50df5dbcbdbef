#!/usr/bin/env python3
"""Present benchmark results as an SVG chart or as a Markdown table."""

import argparse
import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

# The chart's columns and rows, in pixels.
WIDTH, MARGIN = 960, 20
OURS_RIGHT, PEER_RIGHT, PEER_NAME_LEFT = 262, 348, 356
PLOT_LEFT, PLOT_RIGHT = 520, 876
TOP, ROW_HEIGHT = 104, 24
INK, FAINT, RULE, STRIPE, FASTER, SLOWER = "#1f2328", "#656d76", "#d8dee4", "#f6f8fa", "#1f6feb", "#d1570d"


@dataclass
class Row:
    """All that was measured under one id. Lower is better, in whatever unit the id has."""

    id: str
    ours: float | None = None
    p99: float | None = None
    copy: float | None = None
    peers: dict[str, float] = field(default_factory=dict)

    @property
    def best_peer(self) -> str | None:
        """The name of the fastest peer."""
        return min(self.peers, key=self.peers.__getitem__, default=None)

    def lead_of(self, value: float | None) -> float | None:
        """Return how many times faster `value` is than the best peer."""
        best = min(self.peers.values(), default=None)
        return best / value if best and value else None


def read_rows(paths: list[Path]) -> list[Row]:
    """Group the results by id, in order of first appearance."""
    rows: dict[str, Row] = {}
    for path in paths:
        for line in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines(), delimiter="\t"):
            row, value = rows.setdefault(line["id"], Row(line["id"])), float(line["value"])
            match line["who"]:
                case "sparsedag":
                    row.ours, row.p99 = value, float(line["p99"]) if line["p99"] else None
                case "copy":
                    row.copy = value
                case peer:
                    row.peers[peer] = value
    return list(rows.values())


def number(value: float | None, unit: str = "") -> str:
    """Format to three significant digits, or to a whole number if that has more."""
    if value is None:
        return ""
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + unit


def table(rows: list[Row]) -> Iterator[str]:
    """Yield the lines of a Markdown table of all rows."""
    yield "| id | sparsedag | p99 | best peer | peer | peer ÷ sparsedag | copy limit |"
    yield "|---|--:|--:|--:|---|--:|--:|"
    for row in rows:
        peer = row.best_peer or ""
        cells = [row.id, number(row.ours), number(row.p99), number(row.peers.get(peer)), peer]
        cells += [number(row.lead_of(row.ours), "×"), number(row.copy)]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def text(x: float, y: float, content: str, anchor: str = "start", fill: str = INK, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4}" text-anchor="{anchor}" fill="{fill}" {style}>{escape(content)}</text>'


def bar(start: float, end: float, y: float, height: float, fill: str) -> str:
    """Draw a rectangle between two x coordinates, centred on `y`."""
    left, width = min(start, end), abs(end - start)
    return f'<rect x="{left:.1f}" y="{y - height / 2}" width="{width:.1f}" height="{height}" fill="{fill}"/>'


def diamond(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 5}l5 5l-5 5l-5 -5z" fill="white" stroke="{INK}" stroke-width="1.3"/>'


def heading() -> Iterator[str]:
    """Yield the title, the legend and the column names."""
    yield text(MARGIN, 26, "sparsedag beside the best peer of each row", style='font-size="17" font-weight="600"')
    yield text(MARGIN, 50, "Median wall time. Bars show how many times faster, on a logarithmic scale.", fill=FAINT)
    yield diamond(PLOT_LEFT + 105, 50)
    yield text(PLOT_LEFT + 117, 50, "limit: a device copy of the least bytes needed", fill=FAINT)
    yield text(OURS_RIGHT, TOP - 14, "sparsedag", "end", FAINT)
    yield text(PEER_RIGHT, TOP - 14, "best peer", "end", FAINT)


def chart(rows: list[Row]) -> Iterator[str]:
    """Yield the elements of an SVG chart of the times in which sparsedag has a peer."""
    leads = [(row, lead) for row in rows if not row.id.endswith("-mib") and (lead := row.lead_of(row.ours))]
    octaves = [math.log2(value) for row, lead in leads for value in (lead, row.lead_of(row.copy)) if value]
    low, high = math.floor(min([-1, *octaves])), math.ceil(max([1, *octaves]))
    bottom = TOP + len(leads) * ROW_HEIGHT

    def x_of(lead: float) -> float:
        return PLOT_LEFT + (math.log2(lead) - low) / (high - low) * (PLOT_RIGHT - PLOT_LEFT)

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + MARGIN}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield from heading()
    for index in range(0, len(leads), 2):
        yield bar(MARGIN / 2, WIDTH - MARGIN / 2, TOP + (index + 0.5) * ROW_HEIGHT, ROW_HEIGHT, STRIPE)
    # Every second octave, so that the labels stay apart.
    for tick in (2.0**octave for octave in range(low, high + 1) if octave % 2 == 0):
        yield f'<path d="M{x_of(tick):.1f} {TOP}V{bottom}" stroke="{FAINT if tick == 1 else RULE}"/>'
        yield text(x_of(tick), TOP - 14, number(tick, "×"), "middle", FAINT)

    for index, (row, lead) in enumerate(leads):
        y, peer, colour = TOP + (index + 0.5) * ROW_HEIGHT, row.best_peer or "", FASTER if lead >= 1 else SLOWER
        yield text(MARGIN, y, row.id)
        yield text(OURS_RIGHT, y, number(row.ours, " µs"), "end")
        yield text(PEER_RIGHT, y, number(row.peers[peer], " µs"), "end")
        yield text(PEER_NAME_LEFT, y, peer, fill=FAINT)
        yield bar(x_of(1), x_of(lead), y, 12, colour)
        if limit := row.lead_of(row.copy):
            yield diamond(x_of(limit), y)
        yield text(WIDTH - MARGIN, y, number(lead, "×"), "end", colour, 'font-weight="600"')
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the benchmark's results.tsv")
    parser.add_argument("svg", type=Path, nargs="?", help="the chart to write")
    parser.add_argument("--also", type=Path, action="append", default=[], help="more results, in the same form")
    parser.add_argument("--table", action="store_true", help="print a Markdown table")
    args = parser.parse_args()
    if not (args.svg or args.table):
        parser.error("name a chart to write, or ask for --table")

    try:
        rows = read_rows([args.results, *args.also])
    except (OSError, KeyError, TypeError, ValueError) as error:
        parser.error(f"cannot read the columns id, who, value and p99 from the results: {error}")
    if args.svg:
        args.svg.write_text("\n".join(chart(rows)) + "\n", encoding="utf-8")
    if args.table:
        print("\n".join(table(rows)))


if __name__ == "__main__":
    main()
