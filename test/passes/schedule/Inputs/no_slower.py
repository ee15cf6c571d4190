"""no_slower.py PROGRAM DIM=SIZE...: neither --fuse nor fixing the dim costs over 5% of modelled time."""

import json
import subprocess
import sys

program, *sizes = sys.argv[1:]


def time_us(*options):
    printed = subprocess.check_output(["ptoc", "bench", program, "--target", "sim", "--json", *options])
    return json.loads(printed)["points"][0]["time_us"]


for size in sizes:
    chained, fused, fixed = (
        time_us("--no-fuse", "--at", size),
        time_us("--fuse", "--at", size),
        time_us("--fuse", "-D", size),
    )
    assert fused <= 1.05 * chained and fixed <= 1.05 * fused, (size, chained, fused, fixed)
