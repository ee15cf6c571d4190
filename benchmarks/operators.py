"""ptoc's kernels on the cycle model, against the measured times of CANN's operators that do the same work."""

import csv
from typing import NamedTuple

from harness import ROOT, Ptoc, sizes_text

FOLDER = ROOT / "benchmarks" / "operators"


class Operator(NamedTuple):
    kind: str
    work: str
    measured_us: float
    modelled_us: float


def time_operator(ptoc: Ptoc, row: dict[str, str]) -> Operator:
    """It is built as a serving engine would build it: only the tokens, M, are dynamic."""
    sizes = {name: int(size) for name, size in (pair.split("=") for pair in row["sizes"].split(";"))}
    fixed = [word for name, size in sizes.items() if name != "M" for word in ("-D", f"{name}={size}")]
    point = ptoc.bench(FOLDER / f"{row['program']}.pto", {"M": sizes["M"]}, "--fuse", "--chip", row["chip"], *fixed)
    work = f"`{row['program']}` on {row['chip']}, {sizes_text(sizes)}"
    return Operator(row["kind"], work, float(row["measured_us"]), point["device_us"])


def time_operators(ptoc: Ptoc) -> list[Operator]:
    lines = [line for line in (FOLDER / "measured.csv").read_text().splitlines() if not line.startswith("#")]
    return [time_operator(ptoc, row) for row in csv.DictReader(lines)]
