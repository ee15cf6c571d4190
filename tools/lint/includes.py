"""Checks that includes run one way: no cycle between folders, and none against the order of the top-level folders."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# What the files under each folder may include, besides that folder. The longest name that fits a file applies.
MAY_INCLUDE = {
    "include": [],
    "ir": ["include"],
    "runtime": ["include"],
    "frontend": ["include", "ir"],
    "passes": ["include", "ir", "runtime"],
    "backend": ["include", "ir", "runtime"],
    "tools/lib": ["include", "ir", "runtime", "frontend", "passes", "backend"],
    "tools": ["include", "ir", "runtime", "frontend", "passes", "backend"],
}
SEARCH_PATH = [".", "include", "runtime/pto/include"]
SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".def", ".inc", ".l", ".y"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


@dataclass(frozen=True)
class Include:
    source: Path
    line: int
    header: Path

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.header}"


def find_includes(root: Path) -> Iterator[Include]:
    """Those that name a file of the project. Paths are relative to the root."""
    for top in MAY_INCLUDE:
        if "/" in top:
            continue
        for path in sorted(path for path in (root / top).rglob("*") if path.suffix in SUFFIXES):
            folders = [path.parent, *(root / folder for folder in SEARCH_PATH)]
            for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
                match = INCLUDE.match(line)
                found = [folder / match[1] for folder in folders if (folder / match[1]).is_file()] if match else []
                if found:
                    yield Include(path.relative_to(root), number, Path(os.path.relpath(found[0], root)))


def order_errors(includes: list[Include]) -> Iterator[str]:
    for include in includes:
        layer = max((name for name in MAY_INCLUDE if include.source.is_relative_to(name)), key=len)
        allowed = [*MAY_INCLUDE[layer], layer]
        if not any(include.header.is_relative_to(name) for name in allowed):
            yield f"{include}, but {layer} may include only {', '.join(allowed)}"


def parting_folders(include: Include) -> tuple[Path, Path]:
    """The two folders where the paths part, so that a folder answers for its subfolders: a/b/c and a/d give a/b and
    a/d. The files that lie directly in a folder count apart from its subfolders: a and a/d give a and a/d."""
    source, header = include.source.parent, include.header.parent
    depth = len(Path(os.path.commonpath([source, header])).parts) + 1
    return Path(*source.parts[:depth]), Path(*header.parts[:depth])


def cycle_errors(includes: list[Include]) -> Iterator[str]:
    edges: dict[tuple[Path, Path], Include] = {}
    for include in includes:
        if include.source.parent != include.header.parent:
            edges.setdefault(parting_folders(include), include)
    while True:
        sorter: TopologicalSorter[Path] = TopologicalSorter()
        for source, header in edges:
            sorter.add(header, source)
        try:
            sorter.prepare()
            return
        except CycleError as error:
            ring = error.args[1][:-1]
        first = ring.index(min(ring))
        cycle = ring[first:] + ring[: first + 1]
        steps = "".join(f"\n  {edges.pop(edge)}" for edge in pairwise(cycle))
        yield f"a cycle between folders: {' -> '.join(map(str, cycle))}{steps}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parents[2])
    root = parser.parse_args().root
    includes = list(find_includes(root))
    errors = [*order_errors(includes), *cycle_errors(includes)] if includes else [f"{root} has no sources to check"]
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
