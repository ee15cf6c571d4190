"""every_option.py PROGRAM [OPTION...]: builds the default schedule with each value changed to each that is offered."""

import re
import subprocess
import sys
from pathlib import Path

ACTION = re.compile(r"(\S.*?) \S+ +# (.*)")


def ptoc(*words: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(["ptoc", *sys.argv[1:], *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def build(lines: list[str]) -> subprocess.CompletedProcess[str]:
    Path("changed.txt").write_text("\n".join(lines))
    return ptoc("--emit=tile", "--schedule=changed.txt")


lines = ptoc("--emit=schedule").stdout.splitlines()
default, again = ptoc("--emit=tile"), build(lines)
assert (again.stdout, again.stderr) == (default.stdout, default.stderr), again.stderr

warnings = 0
for number, line in enumerate(lines):
    if not (match := ACTION.match(line)):
        continue
    kernels = set()
    for value in match[2].split(", "):
        entry = f"{match[1]} {value}"
        done = build([*lines[:number], entry, *lines[number + 1 :]])
        if f"changed.txt:{number + 1}:1: warning: '{entry}' " in done.stderr:
            warnings += 1
            continue
        # A share of UB is only an upper bound, which small tiles meet as they are.
        assert "ub-percent" in entry or done.stdout not in kernels, f"line {number + 1}: {entry} changes nothing"
        kernels.add(done.stdout)
assert warnings
