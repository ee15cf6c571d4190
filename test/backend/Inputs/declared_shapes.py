"""Checks that in a C++ file TADD has tiles of one type, TROWSUM tiles of one height, and TMRGSORT its own result."""

import re
import sys
from pathlib import Path

types, seen = {}, set()
for line in Path(sys.argv[1]).read_text().splitlines():
    if declared := re.match(r" *Ub\w+<(.*?)> (\w+)", line):
        types[declared[2]] = tuple(declared[1].split(", "))
    if call := re.match(r" *(TADD|TROWSUM)\((.*)\);", line):
        operands = [types[name] for name in call[2].split(", ")]
        assert len(set(operands)) == 1 if call[1] == "TADD" else operands[0][1] == operands[1][1], line
        seen.add(call[1])
    if merge := re.match(r" *(\w+), merged_counts\w*, (.*)", line):
        assert not re.search(rf"\b{merge[1]}\b", merge[2]), line
        seen.add("TMRGSORT")
assert seen == {"TADD", "TROWSUM", "TMRGSORT"}
