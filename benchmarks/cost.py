"""How close the cost function comes to the cycle model on generated programs."""

import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from generated import Program, generate
from harness import Ptoc, table

PROGRAMS = 200


def error_of(ptoc: Ptoc, program: Program) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = program.write(Path(folder))
        words = [ptoc.path, str(path), "--fuse", "--explain", "--emit", "cpp", "-o", str(path.with_suffix(".cpp"))]
        told = subprocess.run(words, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
        (estimate,) = re.findall(r"^estimated time.*: ([0-9.]+) us", told, re.MULTILINE)
        return float(estimate) / float(ptoc.bench(path, {}, "--fuse")["time_us"]) - 1


def cost(ptoc: Ptoc, count: int = PROGRAMS) -> str:
    families: dict[str, list[float]] = defaultdict(list)
    for program in map(generate, range(count)):
        families[program.family].append(error_of(ptoc, program))
    families["all"] = [error for errors in families.values() for error in errors]
    rows = [
        [name, f"{median(map(abs, errors)):.1%}", f"{min(errors):+.0%} to {max(errors):+.0%}"]
        for name, errors in families.items()
    ]
    return table(["Family", "Median error", "Range of errors"], rows)
