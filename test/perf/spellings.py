# RUN: %{python} %s
"""The spellings of each computation in Inputs/spellings.txt are equally fast on the model."""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from harness import Ptoc

ptoc = Ptoc("ptoc")
uneven = []
with tempfile.TemporaryDirectory() as folder:
    for group in (Path(__file__).parent / "Inputs" / "spellings.txt").read_text().split("\n== ")[1:]:
        head, *spellings = group.split("\n-- ")
        name, _, contract = head.partition("\n")
        times = {}
        for spelling in spellings:
            label, _, body = spelling.partition("\n")
            source = Path(folder, f"{label}.pto")
            source.write_text(f"{contract}\n{body}\n")
            times[label] = round(ptoc.bench(source, {}, "--fuse")["time_us"], 1)
        print(name, times)
        assert len(times) > 1, f"{name} has nothing to compare"
        if max(times.values()) > 1.15 * min(times.values()):
            uneven.append(name)
assert not uneven, f"spellings differ by more than 15% in {uneven}"
