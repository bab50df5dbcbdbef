"""Turns cargo's JSON messages into lines of "place in the bundle, tab, executable"."""

import json
import sys

FOLDERS = {"lib": "deps", "test": "deps", "example": "examples", "bench": "benches"}
# Any other test target reads the sources, which a bundle lacks.
TESTS = {"suite", "ranks"}


def main() -> None:
    for message in map(json.loads, sys.stdin):
        if not message.get("executable"):
            continue
        kind, name = message["target"]["kind"][0], message["target"]["name"]
        if kind == "test" and name not in TESTS:
            continue
        root = "mpi/" if message["manifest_path"].endswith("/sparsedag-mpi/Cargo.toml") else ""
        print(f"{root}{FOLDERS[kind]}/{name}", message["executable"], sep="\t")


if __name__ == "__main__":
    main()
