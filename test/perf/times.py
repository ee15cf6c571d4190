# RUN: %{python} %s
"""The modelled time of each example stays within 3% of Inputs/times.csv. With --update, it writes that file."""

import csv
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from harness import EXAMPLES, Ptoc, examples, sizes_text

TABLE = Path(__file__).parent / "Inputs" / "times.csv"
ptoc = Ptoc("ptoc")


def time_us(row):
    sizes = dict(each.split("=") for each in row["sizes"].split())
    return ptoc.bench(EXAMPLES / row["example"], sizes, row["flag"])["time_us"]


def sweep_ends(path):
    points = sorted(ptoc.run("bench", path, {}, "--fuse")["points"], key=lambda point: point["roofline_us"])
    return dict.fromkeys(sizes_text(point["dims"], " ") for point in (points[0], points[-1]))


if "--update" in sys.argv:
    with TABLE.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["example", "sizes", "flag", "time_us"], lineterminator="\n")
        writer.writeheader()
        for path in examples():
            for sizes in sweep_ends(path):
                for flag in "--fuse", "--no-fuse":
                    row = {"example": path.relative_to(EXAMPLES), "sizes": sizes, "flag": flag}
                    writer.writerow(row | {"time_us": round(time_us(row), 2)})
else:
    rows = list(csv.DictReader(TABLE.read_text().splitlines()))
    assert {EXAMPLES / row["example"] for row in rows} == set(examples()), "an example has no pinned time"
    moved = [f"{row}: now {now}" for row in rows if abs((now := time_us(row)) / float(row["time_us"]) - 1) > 0.03]
    assert not moved, "\n".join(["these times have moved; if that is meant, run this with --update", *moved])
