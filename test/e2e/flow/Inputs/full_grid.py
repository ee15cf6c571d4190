"""full_grid.py PROGRAM [OPTION...]: times every combination of the offered values, and holds `tune` to the best."""

import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path


def ptoc(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["ptoc", *words, *sys.argv[1:], "--target=sim"], capture_output=True, text=True)


def time_us(actions: tuple[str, ...]) -> float:
    Path("grid.txt").write_text("\n".join(["ptoc schedule 2", *actions]))
    done = ptoc("bench", "--schedule=grid.txt", "--json")
    return float("inf") if done.returncode else float(json.loads(done.stdout)["points"][0]["time_us"])


offered = re.findall(r"^(\S.*?) \S+ +# (.*)$", ptoc("--emit=schedule").stdout, re.MULTILINE)
grid = list(product(*([f"{head} {value}" for value in values.split(", ")] for head, values in offered)))
best = min(map(time_us, grid))
(tuned,) = json.loads(ptoc("tune", "--no-validate", "--budget=600", "--json").stdout)["points"]
print(f"{len(grid)} schedules: {best} us at best; tuned from {tuned['default_us']} to {tuned['tuned_us']} us")
assert len(grid) > 1 and tuned["tuned_us"] <= 1.005 * best
