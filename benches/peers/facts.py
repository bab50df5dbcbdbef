"""The sizes and checksums that benches/common/save.rs writes beside a workload's arrays."""

from pathlib import Path

FACTS_FILE = "facts.tsv"


def read_facts(folder: Path) -> dict[str, int]:
    lines = (folder / FACTS_FILE).read_text("utf-8").splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}
