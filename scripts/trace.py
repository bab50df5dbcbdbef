#!/usr/bin/env python3
"""Draw a profiled run's Chrome trace as an SVG picture, with one lane for each stream."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

WIDTH, LEFT, RIGHT, TOP, LANE_HEIGHT, LETTER_WIDTH = 960, 76, 940, 16, 34, 6.2
INK, FAINT, RULE = "#1f2328", "#656d76", "#d8dee4"
FILLS = ["#b6d7ff", "#ffd8b5", "#b4ebc0", "#e3ccff", "#fae69e", "#ffcfd6", "#b3ecec", "#d5dbe1"]


@dataclass(frozen=True)
class Span:
    """One node's time on one stream, in µs."""

    op: str
    stream: int
    start: float
    duration: float


def read_spans(path: Path) -> list[Span]:
    """Read the slices, naming each by its op alone."""
    events = json.loads(path.read_bytes())["traceEvents"]
    return [Span(e["name"].rsplit("#", 1)[0], e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]


def draw(spans: list[Span]) -> Iterator[str]:
    """Yield the picture's elements."""
    lanes, end = 1 + max(span.stream for span in spans), max(span.start + span.duration for span in spans)
    bottom, scale = TOP + lanes * LANE_HEIGHT, (RIGHT - LEFT) / end
    fills = {op: FILLS[i % len(FILLS)] for i, op in enumerate(dict.fromkeys(span.op for span in spans))}
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif">'
    yield f'<rect width="100%" height="100%" fill="white"/><g font-size="11" fill="{INK}">'

    step = next(digit * 10**power for power in range(9) for digit in (1, 2, 5) if digit * 10**power * 10 > end)
    for time in range(0, int(end) + 1, step):
        x = LEFT + time * scale
        yield f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{RULE}"/>'
        yield f'<text x="{x:.1f}" y="{bottom + 16}" text-anchor="middle" fill="{FAINT}">{time} µs</text>'
    for stream in range(lanes):
        yield f'<text x="12" y="{TOP + stream * LANE_HEIGHT + 21}" fill="{FAINT}">stream {stream}</text>'
    for span in spans:
        x, y, width = LEFT + span.start * scale, TOP + span.stream * LANE_HEIGHT + 4, span.duration * scale
        box = f'x="{x:.1f}" y="{y}" width="{width:.1f}" height="{LANE_HEIGHT - 8}" rx="2"'
        yield f'<rect {box} fill="{fills[span.op]}" stroke="white"><title>{escape(span.op)}</title></rect>'
        if width > len(span.op) * LETTER_WIDTH:
            yield f'<text x="{x + width / 2:.1f}" y="{y + 17}" text-anchor="middle">{escape(span.op)}</text>'
    yield "</g></svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="what Profile::to_chrome_trace wrote")
    parser.add_argument("picture", type=Path, help="the SVG file to write")
    args = parser.parse_args()
    args.picture.write_text("\n".join(draw(read_spans(args.trace))) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
