# RUN: %{python} %s %t.pto
"""Past each limit a program is refused, with the reason."""

import subprocess
import sys
from pathlib import Path

HEAD = "input x: f32[4]\noutput y: f32[4]\n"
DOUBLING = "fn f0(a) = a + 1\n" + "".join(f"fn f{i + 1}(a) = f{i}(f{i}(a))\n" for i in range(60))
PROGRAMS = [
    ("#" * (4 << 20) + "\ny = x", "4 MiB"),
    ("y = " + "(" * 201 + "x" + ")" * 201, "200"),
    ("y = " + "-" * 100000 + "x", "deep"),
    ("".join(f"for i{i} in range(2) {{\n" for i in range(9)) + "}\n" * 9 + "y = x", "8"),
    (DOUBLING + "y = f60(x)", "250000"),
    ("fn f(a) = f(a)\ny = f(x)", "cannot recurse"),
    ("input r: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]\ny = x", "more than the limit of 8"),
    ("dim K = 2 ** 41\ny = x", "2^40"),
    ("dim K = 2 ** 40 * 2 ** 40\ny = x", "2^62"),
    ("input r: f32[2 ** 30, 2 ** 30]\ny = x", "2^56"),
]

for body, reason in PROGRAMS:
    Path(sys.argv[1]).write_text(HEAD + body)
    done = subprocess.run(["ptoc", "check", sys.argv[1]], capture_output=True, text=True)
    assert done.returncode == 1 and reason in done.stderr.partition("error:")[2].splitlines()[0], done.stderr[:300]
