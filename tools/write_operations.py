#!/usr/bin/env python3
"""Writes the tables of docs/operations.md from the prelude, which also declares the functions that are written in C."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "operations.md"
MARKER = "<!-- The rest of this page is written by tools/write_operations.py. -->\n"
PUBLIC_FUNCTION = re.compile(r"fn ([^_].*?\))")


def groups_of(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each heading of a file of the prelude, with a table row for each public function under it."""
    heading, rows, before = "", list[str](), ""
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.startswith("## "):
            if rows:
                yield heading, rows
            heading, rows = line[3:], []
        elif function := PUBLIC_FUNCTION.match(line):
            if not heading:
                sys.exit(f"{path}:{number}: {function[1]} needs a '## ' heading above it")
            if not re.fullmatch(r"# .+\.", before):
                sys.exit(f"{path}:{number}: {function[1]} needs a description: a comment on the line above it")
            description = before[2:].replace("|", r"\|")
            rows.append(f"| `{function[1]}` | {description} |")
        before = line
    if rows:
        yield heading, rows


def tables(prelude: Path) -> str:
    paths = sorted(prelude.glob("*.pto"), key=lambda path: (path.stem != "core", path))
    groups = [group for path in paths for group in groups_of(path)]
    anchors = (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading, _ in groups)
    index = "\n".join(f"- [{heading}](#{anchor})" for (heading, _), anchor in zip(groups, anchors, strict=True))
    sections = ("\n".join([f"### {heading}\n\n| Function | Gives |\n|---|---|", *rows]) for heading, rows in groups)
    return "\n\n".join([index, *sections])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is out of date")
    parser.add_argument("--prelude", type=Path, default=ROOT / "frontend/pto/prelude", help="the folder to read")
    arguments = parser.parse_args()
    old = PAGE.read_text()
    head, marker, _ = old.partition(MARKER)
    if not marker:
        sys.exit(f"{PAGE} has lost the line {MARKER.strip()}")
    new = f"{head}{MARKER}\n{tables(arguments.prelude)}\n"
    if not arguments.check:
        PAGE.write_text(new)
    elif new != old:
        sys.exit(f"{PAGE} is out of date; run tools/write_operations.py")


if __name__ == "__main__":
    main()
